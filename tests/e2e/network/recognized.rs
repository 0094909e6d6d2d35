//! Values that are brokered without the owner's saying how.

use habitat_tests::network::Network;
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

const URL: &str = "postgres://shop:s3cret-pw@localhost:5433/shop";
const KEY_ID: &str = "AKIA0000000000000000";

fn token(prefix: &str) -> String {
    format!("{prefix}{}", "aB3x".repeat(10))
}

fn use_of(owner: &Owner, title: &str) -> Value {
    let item = owner.anima(&["vault", "show", title, "--json"]).json();
    json!([item["delivery"], item["hosts"]])
}

fn assert_brokered(owner: &Owner) {
    assert_eq!(use_of(owner, "DB"), json!(["postgres", ["localhost:5433"]]));
    assert_eq!(use_of(owner, "AWS_SECRET_ACCESS_KEY"), json!(["aws", ["*.amazonaws.com", "*.api.aws"]]));
    assert_eq!(use_of(owner, "MODEL"), json!(["brokered", ["api.anthropic.com"]]));
    assert_eq!(use_of(owner, "OTHER"), json!(["injected", []]));
    let script = r#"anima run --secret DB --secret AWS_SECRET_ACCESS_KEY --secret MODEL -- sh -c 'env | rev > seen
        echo $PGUSER $PGPORT $AWS_ACCESS_KEY_ID'"#;
    assert_eq!(owner.shell(script).ok(), format!("shop 5433 {KEY_ID}"));
    assert!(!owner.read("seen").contains("terc3s") && !owner.read("seen").contains("x3Bax3Ba"));
    assert_lacks(owner.anima(&["doctor"]).stdout, "need not");
}

fn write_variables(owner: &Owner) {
    let (model, key, other) = (token("sk-ant-api03-"), token(""), token("sk-"));
    let text = format!(
        "DB={URL}\nAWS_ACCESS_KEY_ID={KEY_ID}\nAWS_SECRET_ACCESS_KEY={key}\nMODEL={model}\nOTHER={other}\n"
    );
    owner.write(owner.home.join("shop.env"), text);
}

#[test]
fn add_brokers_what_it_recognizes() {
    let owner = Owner::new();
    for (title, value) in [("DB", URL.to_owned()), ("MODEL", token("sk-ant-api03-")), ("OTHER", token("sk-"))]
    {
        owner.add_secret(title, &value);
    }
    owner.anima_with_input(&["vault", "add", "AWS_SECRET_ACCESS_KEY", "--username", KEY_ID], token("")).ok();
    assert_brokered(&owner);
    // An item that names no variable gets the usual one as well as its title's.
    let script = r#"anima run --secret DB --secret MODEL -- sh -uc '[ "$DB $MODEL" = "$DATABASE_URL $ANTHROPIC_API_KEY" ]'"#;
    owner.shell(script).ok();
    owner.anima_with_input(&["vault", "edit", "DB"], URL.replace("localhost", "db.test")).ok();
    assert_eq!(use_of(&owner, "DB"), json!(["postgres", ["db.test:5433"]]));
    let refused =
        owner.anima_with_input(&["vault", "add", "x", "--preset", "postgres"], format!("{URL}?sslkey=k"));
    assert_has(refused.fails(1), "sslkey");
}

#[test]
fn import_does_too_and_adds_nothing_twice() {
    let owner = Owner::new();
    write_variables(&owner);
    owner.shell("anima vault import ~/shop.env").ok();
    assert_brokered(&owner);
    assert_has(owner.shell("anima vault import ~/shop.env").ok(), "added 0");
}

#[test]
fn an_injected_item_stays_so_until_the_owner_follows_doctor() {
    let owner = Owner::new();
    write_variables(&owner);
    owner.shell("anima vault import --inject ~/shop.env").ok();
    assert_eq!(use_of(&owner, "DB"), json!(["injected", []]));
    let checks = serde_json::from_str::<Vec<Value>>(&owner.anima(&["doctor", "--json"]).stdout).unwrap();
    let fixes =
        checks.iter().filter(|check| check["name"] == "injected").map(|check| check["fix"].as_str().unwrap());
    let commands = Vec::from_iter(fixes.map(|fix| fix.split('`').nth(1).unwrap().replace("KEY_ID", KEY_ID)));
    assert_eq!(commands.len(), 3, "{checks:#?}");
    owner.shell(&commands.join(" && ")).ok();
    assert_brokered(&owner);
}

#[test]
fn the_github_preset_follows_a_download_without_the_token() {
    let network = Network::new();
    network.add_item("github", "--preset github");
    let script = "TOKEN=$GH_TOKEN with_token --location-trusted 'https://github.com/redirect?to=https://codeload.github.com/private'
        resolves release-assets.githubusercontent.com; resolves github-cloud.s3.amazonaws.com; resolves gist.githubusercontent.com";
    assert_eq!(network.run("--secret github", script).ok(), "unauthorized\nyes\nyes\nno");
}
