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
    // Each is a project, and a file as it is named from there.
    let files = [
        ("project", ".env"),
        ("project", ".env.production"),
        ("project", "project/.env"),
        ("project", "a/config/.env"),
        ("project", "b/config/.env"),
        ("project", "../elsewhere/project/.env"),
        ("other", ".env"),
        ("more/project", ".env"),
    ];
    let import_all = |round: &str| {
        for (number, (project, file)) in (1..).zip(files) {
            let write = format!("mkdir -p $(dirname {file}); echo API_KEY={round}-{number} > {file}");
            owner
                .shell(&format!(
                    "mkdir -p ../{project}; cd ../{project}; git init -q; {write}; anima vault import {file}"
                ))
                .ok();
        }
        assert_eq!(items(&owner).len(), files.len());
        (1..=files.len() as i64).for_each(|id| assert_eq!(value(&owner, id), format!("{round}-{id}")));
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

#[test]
fn a_pipe_updates_nothing_and_neither_does_a_file_that_two_items_could_be_from() {
    let owner = Owner::new();
    for stage in ["staging", "production"] {
        owner.shell(&format!("anima vault import <(echo API_KEY=for-{stage}) --format env")).ok();
    }
    for id in ["1", "2"] {
        owner.anima(&["vault", "edit", id, "--tag", "project"]).ok();
    }
    owner.write(".env", "API_KEY=for-development\n");
    assert_has(import(&owner, &[".env"])["skipped"].to_string(), "item 1 or of item 2");
    assert_eq!([1, 2].map(|id| value(&owner, id)), ["for-staging", "for-production"]);
}

#[test]
fn a_token_that_replaces_a_dummy_is_brokered_and_a_stores_key_follows_its_server() {
    let owner = Owner::new();
    for (token, server) in
        [("changeme-please".to_owned(), "old"), (format!("ghp_{}", "a1B".repeat(12)), "new")]
    {
        let aws = format!("AWS_ACCESS_KEY_ID={server}\nAWS_SECRET_ACCESS_KEY=key-for-{server}\n");
        owner.write(
            ".env",
            format!("GITHUB_TOKEN={token}\n{aws}AWS_ENDPOINT_URL=https://{server}.example.test\n"),
        );
        import(&owner, &[".env"]);
        let items = items(&owner);
        assert_eq!(items[0]["delivery"], if server == "new" { "brokered" } else { "injected" });
        assert_eq!(
            (&items[2]["hosts"], &items[2]["username"]),
            (&json!([format!("{server}.example.test")]), &json!(server))
        );
    }
}
