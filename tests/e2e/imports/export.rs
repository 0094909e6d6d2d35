//! `anima vault export`, and importing its output.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

use super::samples::{NAMES, sample};
use super::{assert_items, column, import, items, unlocked};

#[test]
fn an_export_imports_whole_into_another_home() {
    let (first, second) = (unlocked(), unlocked());
    for name in NAMES {
        first.write(name, sample(name));
        import(&first, &[name]);
    }
    let brokered = ["vault", "add", "api", "--host", "api.example.test", "--header", "x-key", "--env", "API"];
    first.anima_with_input(&brokered, "example-key").ok();
    first.add_secret("odd", " example\r\n例");
    first.anima_with_input(&["vault", "add", "codes", "--field", "totp"], "JBSWY3DPEHPK3PXP").ok();
    first.anima(&["vault", "export", "vault.json"]).ok();
    assert_eq!(first.shell("stat -c %a vault.json").ok(), "600");
    assert_has(first.read("vault.json"), "JBSWY3DPEHPK3PXP");
    assert_eq!(column(&import(&first, &["vault.json"])["added"], "title"), [""; 0]);

    second.write("vault.json", first.read("vault.json"));
    let report = import(&second, &["vault.json"]);
    assert_eq!((&report["skipped"], &report["adjusted"]), (&json!([]), &json!([])));
    assert_eq!(second.anima(&["vault", "export"]).stdout, first.read("vault.json"));
    let without_ids = |owner| {
        let mut items = items(owner);
        items.iter_mut().for_each(|item| item["id"] = Value::Null);
        items.sort_by_key(|item| item["library"].to_string());
        items
    };
    assert_eq!(without_ids(&second), without_ids(&first));
    let odd = Vec::from_iter(items(&second).into_iter().filter(|item| item["title"] == "odd"));
    assert_items(&second, &odd, &json!([{ "title": "odd", "password": " example\r\n例" }]));
}

#[test]
fn an_export_replaces_no_file_and_leaves_out_no_locked_item() {
    let owner = unlocked();
    owner.write("a.csv", "name,password\nmine,example-user\n");
    import(&owner, &["a.csv"]);
    owner.add_secret("theirs", "example-agent");
    assert_has(owner.anima(&["vault", "export", "a.csv"]).fails(1), "exists");
    owner.anima(&["vault", "lock"]).ok();
    assert_has(owner.anima(&["vault", "export", "vault.json"]).fails(1), "locked");
    assert_eq!(owner.shell("ls -A").ok(), "a.csv");
    let part = owner.anima(&["vault", "export", "--library", "agent"]).ok();
    assert_has(&part, "example-agent");
    assert_lacks(&part, "example-user");
}

#[test]
fn a_locked_library_keeps_the_other_ones_items_out_too() {
    let owner = Owner::new();
    let item = |library| json!({ "library": library, "title": library, "fields": { "password": "example" } });
    let export = json!({ "format": "habitat-vault", "version": 1, "items": [item("agent"), item("user")] });
    owner.write("vault.json", export.to_string());
    assert_has(owner.anima(&["vault", "import", "vault.json"]).fails(1), "nothing was imported");
    assert!(items(&owner).is_empty());
    import(&owner, &["vault.json", "--library", "agent"]);
    assert_eq!(column(&items(&owner).into(), "library"), ["agent", "agent"]);
}
