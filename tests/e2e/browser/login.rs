//! Typing secrets.

use std::thread;

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks, wait_for, wait_until};
use serde_json::{Value, json};

use super::{Browser, SHOP, ref_of};

const SEED: &str = "JBSWY3DPEHPK3PXPJBSWY3DP";
const PASSWORD: &str = "textbox \"Password\"";

fn shop() -> (Network, Browser) {
    let network = Network::new();
    let browser = Browser::on(&network);
    network.add_item("shop", "--url https://shop.example.test/login --host shop.example.test --username ada");
    network.anima_with_input(&["vault", "edit", "shop", "--field", "totp"], SEED).ok();
    (network, browser)
}

fn typing(page: &str, part: &str, field: &str) -> Value {
    json!({ "ref": ref_of(page, part), "secret": { "id": "shop", "field": field } })
}

#[test]
fn chromium_logs_in_with_a_password_and_a_code_that_nothing_shows() {
    let (network, browser) = shop();
    let page = browser.open(&format!("{SHOP}/login"));
    assert_has(browser.ok("type", typing(&page, "textbox \"User\"", "username")), "value=\"ada\"");
    assert_has(
        browser.refuses("type", typing(&page, "textbox \"User\"", "password")),
        "only into a password field",
    );
    let typed = browser.call("type", typing(&page, PASSWORD, "password"), false);
    assert_eq!(typed["result"]["typed"], "***");
    browser.ok("screenshot", json!({}));

    let show = json!({ "ref": ref_of(&page, "Show password") });
    browser.ok("click", show.clone());
    let shown = browser.shows("value=\"***\"");
    assert_has(browser.refuses("screenshot", json!({})), "shows a secret");
    // With one letter removed, masking would no longer recognise the password.
    browser.ok("click", json!({ "ref": ref_of(&shown, PASSWORD) }));
    assert_has(browser.refuses("press", json!({ "key": "Backspace" })), "holds a secret");
    browser.ok("click", show);
    browser.ok("screenshot", json!({}));

    browser.ok("click", json!({ "ref": ref_of(&page, "Sign in") }));
    let page = browser.shows("You gave ***");
    browser.refuses("screenshot", json!({}));
    browser.ok("type", typing(&page, "textbox \"Code\"", "totp"));
    browser.ok("press", json!({ "key": "Enter" }));
    let page = browser.shows("Welcome, ada");
    let code = &network.logged_field("login", "code")[0];
    assert_has(&page, "code=***");
    assert_has(&page, "\"Code ***\"");
    browser.refuses("screenshot", json!({}));
    assert_has(browser.open(&format!("{SHOP}/account")), "Welcome back");
    assert_has(
        browser.call("screenshot", json!({}), false)["result"]["image"]["data"].to_string(),
        "iVBORw0KGgo",
    );

    // Another conversation has another browser.
    let other = Browser { http: network.http(&[]), answers: Default::default() };
    assert_has(other.open(&format!("{SHOP}/account")), "Who are you?");

    network.stop();
    let (audit, answers) = (network.anima(&["audit", "export"]).ok(), browser.answers.take());
    assert_has(&audit, "Welcome, ada");
    for text in [audit, answers, network.log()] {
        [SECRET_TAIL, SEED].iter().for_each(|value| assert_lacks(&text, value));
        // Six digits turn up inside longer numbers and pictures.
        assert!(!text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == code));
    }
    assert_eq!(network.shell(&format!("grep -rl {SECRET_TAIL} ~")).status, 1);
    assert_has(network.anima(&["audit", "list", "--item", "shop"]).ok(), "browser_type");
}

#[test]
fn only_a_page_at_the_items_address_gets_a_secret_and_only_with_the_owners_consent() {
    let (network, browser) = shop();
    let wrong_pages = [
        ("https://sh0p.example.test/site/login", "at https://sh0p.example.test,"),
        ("https://badexample.test/site/posing", "at https://badexample.test,"),
        ("https://shop.example.test:8443/site/login", "at https://shop.example.test:8443,"),
        ("http://shop.example.test/site/login", "at http://shop.example.test,"),
        ("https://shop.example.test/site/framing?host=ads.example.test", "at https://ads.example.test,"),
        ("https://shop.example.test/site/framing?host=shop.example.test&sandbox", "at null,"),
        (
            "https://ads.example.test/site/framing?host=shop.example.test",
            "framed by https://ads.example.test,",
        ),
    ];
    for (url, cause) in wrong_pages {
        browser.open(url);
        let page = browser.shows(PASSWORD);
        for field in ["password", "totp"] {
            assert_has(browser.refuses("type", typing(&page, PASSWORD, field)), cause);
        }
    }
    // Control: the field works, and its page does report what is typed.
    browser.open(wrong_pages[4].0);
    let stale = browser.shows(PASSWORD);
    browser.ok("type", json!({ "ref": ref_of(&stale, PASSWORD), "text": "plain" }));
    wait_until("the page to tell", || network.logged_field("typed", "text") == ["plain"]);

    browser.open(&format!("{SHOP}/framing?host=shop.example.test"));
    let page = browser.shows(PASSWORD);
    assert_has(browser.refuses("type", typing(&stale, PASSWORD, "password")), "take a new snapshot");
    network.add_item("nowhere", "");
    let nowhere = json!({ "ref": ref_of(&page, PASSWORD), "secret": { "id": "nowhere" } });
    assert_has(browser.refuses("type", nowhere), "--url");

    let profiles = network.habitat.join("profiles.yaml");
    let usual = network.read(&profiles);
    network.write(&profiles, format!("{usual}    secrets: {{deny: [shop]}}\n"));
    assert_has(browser.refuses("type", typing(&page, PASSWORD, "password")), "no vault item");
    network.write(&profiles, format!("{usual}    secrets: {{ask: [shop]}}\n"));
    let (http, arguments) = (browser.http.clone(), typing(&page, PASSWORD, "password"));
    let call = thread::spawn(move || http.text("browser_type", arguments));
    let id = wait_for("a request", || network.anima(&["approvals", "--json"]).json()[0]["id"].as_i64());
    assert_lacks(network.received(), SECRET_TAIL);
    network.anima(&["approvals", "allow", &id.to_string()]).ok();
    assert_has(call.join().unwrap(), "typed: \"***\"");
    wait_until("the page to tell", || network.logged_field("typed", "text") == ["plain", SECRET]);
}
