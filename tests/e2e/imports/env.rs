//! Importing a `.env` file again, and another project's.

use habitat_tests::{Owner, assert_has};
use serde_json::{Value, json};

use super::{column, import, items, unlocked};

fn value(owner: &Owner, id: i64) -> String {
    owner.anima(&["vault", "get", &id.to_string()]).ok()
}

#[test]
fn a_changed_value_updates_its_item_and_the_old_one_is_in_its_history() {
    for library in ["agent", "user"] {
        let owner = unlocked();
        let again = |key: &str, more: &[&str]| {
            owner.write(".env", format!("API_KEY={key}\nPORT=3000\n"));
            import(&owner, &[&[".env", "--library", library], more].concat())
        };
        again("first-value", &[]);
        owner.anima(&["vault", "edit", "1", "--host", "api.example.test", "--tag", "mine"]).ok();
        owner.anima_with_input(&["vault", "edit", "1", "--field", "notes"], "the owner's").ok();
        assert_eq!(column(&again("second-value", &["--dry-run"])["updated"], "title"), ["API_KEY"]);
        assert_eq!(value(&owner, 1), "first-value");

        let report = again("second-value", &[]);
        assert_eq!((&report["added"], &report["updated"][0]["id"]), (&json!([]), &json!(1)));
        assert_eq!(column(&report["skipped"], "title"), ["PORT"]);
        assert_eq!(
            (value(&owner, 1), &items(&owner)[0]["hosts"]),
            ("second-value".to_owned(), &json!(["api.example.test"]))
        );
        assert_eq!(owner.anima(&["vault", "get", "1", "notes"]).ok(), "the owner's");
        assert_has(again("short", &[])["skipped"].to_string(), "cannot take its new value");
        again("first-value", &[]);
        assert_eq!((value(&owner, 1), items(&owner).len()), ("first-value".to_owned(), 2));
        owner.anima(&["vault", "restore", "1", "0"]).ok();
        assert_eq!(value(&owner, 1), "second-value");
    }
}

#[test]
fn another_project_and_another_file_get_items_of_their_own() {
    let owner = Owner::new();
    let files =
        ["project/.env", "project/.env.production", "project/api/.env", "other/.env", "more/project/.env"];
    let import_all = |round: &str| {
        for (number, file) in files.iter().enumerate() {
            let (project, name) = file.split_at(if number == 4 { 12 } else { file.find('/').unwrap() });
            owner.write(format!("../{file}"), format!("API_KEY={round}-{number}\n"));
            owner.shell(&format!("cd ../{project} && git init -q && anima vault import .{name}")).ok();
        }
        assert_eq!(items(&owner).len(), files.len());
        (0..5).for_each(|number| assert_eq!(value(&owner, number + 1), format!("{round}-{number}")));
    };
    import_all("first");
    import_all("second");
}

#[test]
fn a_setting_that_becomes_a_secret_is_masked_and_a_database_follows_its_url() {
    let owner = Owner::new();
    for (cache, host) in [("redis://cache", "a"), ("redis://:long-and-random-4f9a@cache", "b")] {
        let database = format!("postgres://app:example-pass@{host}.example.test/app");
        owner.write(".env", format!("CACHE_URL={cache}\nDATABASE_URL={database}\n"));
        import(&owner, &[".env"]);
        let items = items(&owner);
        assert_eq!((items.len(), &items[0]["plain"]), (2, &json!(host == "a")));
        assert_eq!(items[1]["hosts"], json!([format!("{host}.example.test:5432")]));
    }
}

#[test]
fn an_import_over_http_replaces_only_the_version_that_it_has_seen() {
    let owner = Owner::new();
    let http = owner.http(&["--scope", "vault"]);
    let send = |password: &str, replaces: Value| {
        let agent = [
            json!({ "title": "new", "secrets": { "password": "x" } }),
            json!({ "title": "key", "secrets": { "password": password } }),
        ];
        http.post("vault/import", json!({ "agent": agent, "replaces": [null, replaces] }))
    };
    send("first", json!(null)).ok();
    assert_eq!(send("second", json!({ "id": 2, "version": 1 })).ok()["items"][1], 2);
    assert_has(send("third", json!({ "id": 2, "version": 1 })).fails(409), "nothing was imported");
    assert_eq!((items(&owner).len(), value(&owner, 2)), (3, "second".to_owned()));
    let earlier =
        http.post("vault/reveal", json!({ "library": "agent", "titles": ["key"], "revisions": true })).ok();
    assert_eq!(earlier["items"][0]["secrets"]["password"], "first");
}
