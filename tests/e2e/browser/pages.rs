//! Using pages, and what the browser is kept from.

use habitat_tests::network::Network;
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::{Browser, SHOP, ref_of};

#[test]
fn lists_keys_dialogs_tabs_and_history_work() {
    let network = Network::new();
    let browser = Browser::on(&network);
    let page = browser.open(&format!("{SHOP}/things"));
    assert_has(&page, "- heading \"Things\"\n");
    let click = |part| browser.ok("click", json!({ "ref": ref_of(&page, part) }));
    assert_has(click("option \"large\""), "size large");
    assert_has(click("checkbox \"Gift\""), "[checked]");
    for text in ["first", "né \"逸\""] {
        browser.ok("type", json!({ "ref": ref_of(&page, "Note"), "text": text }));
    }
    let pressed = browser.ok("press", json!({ "key": "x" }));
    [r#"value="né \"逸\"x""#, "key x"].iter().for_each(|part| assert_has(&pressed, part));
    let asked = click("Delete");
    ["accepted a dialog (confirm): Sure?", "confirmed"].iter().for_each(|part| assert_has(&asked, part));
    browser.ok("scroll", json!({}));
    browser.shows("scrolled");

    click("New tab");
    browser.shows("Sign in");
    browser.ok("back", json!({}));
    let page = browser.shows("Things");
    browser.ok("click", json!({ "ref": ref_of(&page, "Account") }));
    browser.shows("Who are you?");
    browser.ok("back", json!({}));
    browser.shows("Things");

    assert_has(browser.refuses("press", json!({ "key": "Control+c" })), "expected one character");
    assert_has(browser.refuses("click", json!({ "ref": "e9999" })), "take a new snapshot");
    assert_has(browser.http.try_call("browser_type", json!({ "ref": "e1" })).fails(400), "either");
    // Chromium makes no connection of its own.
    assert_lacks(browser.answers.take(), "denied");
}

#[test]
fn the_browser_has_its_profiles_network_and_offers_no_script_file_or_control_channel() {
    let network = Network::new();
    let browser = Browser::on(&network);
    // A `chromium` on the caller's PATH must not be used, because it would get the secrets.
    network.write(network.top.join("bin/chromium"), "#!/bin/sh\nexit 9\n");
    network.shell("chmod +x ../../../bin/chromium").ok();
    let page = browser.open(&format!("{SHOP}/things"));
    for url in [
        "javascript:alert(1)",
        "data:text/html,<p>a",
        "file:///etc/passwd",
        "view-source:https://shop.example.test",
        "chrome://version",
    ] {
        assert_has(browser.refuses("navigate", json!({ "url": url })), "starts with https://");
    }
    assert_lacks(browser.ok("click", json!({ "ref": ref_of(&page, "File") })), "root:");

    assert_has(network.shell("ps -ww -u $(id -u) -o args").ok(), "--remote-debugging-pipe");
    let seen = browser.http.shell("ps -e -o args; ls -A /tmp; cat /proc/net/unix");
    ["chromium", "profile"].iter().for_each(|part| assert_lacks(seen["text"].as_str().unwrap(), part));

    for _ in 0..2 {
        assert_has(
            browser.refuses("navigate", json!({ "url": "https://github.com/" })),
            "anima allow github.com",
        );
    }
    assert_has(
        browser.refuses("navigate", json!({ "url": "https://untrusted.example.test/site/login" })),
        "ERR_CERT",
    );
    assert_has(browser.refuses("press", json!({ "key": "t" })), "did not load");
    assert!(network.logged_field("request", "host").iter().all(|host| host == "shop.example.test"));
    network.anima(&["allow", "github.com"]).ok();
    assert_has(browser.open("https://github.com/site/things"), "Things");
}

#[test]
fn the_reduced_jail_has_no_browser() {
    let owner = Owner::new();
    owner.serve_without_user_namespaces();
    assert_has(owner.http(&[]).error("browser_snapshot", json!({})), "needs the full jail");
}
