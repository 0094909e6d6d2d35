//! What an item, a search, a page and an import may hold.

use habitat_api::limits::*;
use habitat_tests::assert_has;
use serde_json::{Value, json};

use super::{CAP, Capped, padded};

fn numbered(count: usize, one: impl Fn(usize) -> String) -> Value {
    (0..count).map(one).collect()
}

fn fields(count: usize, bytes: usize) -> Value {
    let field = |number| json!({ "name": format!("f{number}"), "value": padded("", bytes) });
    json!({ "custom_fields": Vec::from_iter((0..count).map(field)) })
}

#[test]
fn the_parts_of_an_item() {
    let Capped(owner, _) = &Capped::new();
    let http = owner.http(&["--subject-id", "1"]);
    let assert_edge = |key: &str, most: usize, words: &str, value: &dyn Fn(usize) -> Value| {
        let create = |count| {
            let mut item = json!({ "title": words, "secrets": { "password": "a-small-value" } });
            item[key] = value(count);
            http.post("vault/createPlain", item)
        };
        assert_has(create(most + 1).fails(400), words);
        create(most).ok();
    };
    assert_edge("title", 200, "200 characters", &|count| json!("é".repeat(count)));
    assert_edge("tags", 64, "64 tags", &|count| numbered(count, |n| format!("t{n}")));
    assert_edge("hosts", HOSTS_PER_ITEM, "64 hosts", &|count| {
        numbered(count, |n| format!("h{n}.example.test"))
    });
    assert_edge("uris", 64, "64 further addresses", &|count| {
        numbered(count, |n| format!("https://example.test/{n}"))
    });
    assert_edge("secrets", FIELDS_PER_ITEM, "256 fields", &|count| fields(count, 8));
    assert_edge("secrets", ITEM_BYTES, "1048576 bytes together", &|bytes| {
        let mut secrets = fields(31, ITEM_BYTES / 32);
        secrets["notes"] = json!(padded("", bytes - 31 * ITEM_BYTES / 32));
        secrets
    });
}

#[test]
fn the_parts_of_an_item_that_a_tool_makes() {
    let Capped(_, http) = &Capped::new();
    let create = |tags, secrets: Value| {
        let tags = numbered(tags, |n| format!("t{n}"));
        http.try_call("vault_create", json!({ "title": "made", "tags": tags, "secrets": secrets }))
    };
    assert_has(create(17, fields(16, 8)).fails(400), "16 tags");
    assert_has(create(16, fields(17, 8)).fails(400), "16 fields");
    assert_has(create(16, fields(16, 1024)).fails(400), "16 KiB");
    // The size is that of the sealed values, with their names.
    assert_eq!(create(16, fields(16, 1000)).ok()["is_error"], false);
}

#[test]
fn the_words_of_a_search() {
    let Capped(owner, http) = &Capped::new();
    owner.add_secret("word", "a-small-value");
    let search = |words| http.try_call("vault_search", json!({ "query": "word ".repeat(words) }));
    assert_eq!(search(16).ok()["result"]["items"][0]["title"], "word");
    assert_has(search(17).fails(400), "16 words");
}

#[test]
fn a_page_of_a_list() {
    let Capped(owner, _) = &Capped::new();
    owner.write(
        "a.env",
        String::from_iter((0..=PAGE_ITEMS).map(|number| format!("KEY{number}=a-small-value\n"))),
    );
    owner.anima(&["vault", "import", "a.env"]).ok();
    let http = owner.http(&["--subject-id", "1"]);
    let length =
        |query: &str| http.get(&format!("vault/list{query}")).ok()["items"].as_array().unwrap().len();
    assert_eq!([length(""), length("?limit=1000")], [100, 1000]);
    assert_has(http.get("vault/list?limit=1001").fails(400), "from 1 to 1000");
}

#[test]
fn a_file_to_import() {
    let Capped(owner, _) = &Capped::new();
    let import = |bytes| {
        owner.write("a.env", padded("API_KEY=a-small-value\n# ", bytes));
        owner.shell(&format!("{CAP}; anima vault import a.env --library agent"))
    };
    assert_has(import(IMPORT_BYTES + 1).fails(1), "64 MiB");
    assert_has(import(IMPORT_BYTES).ok(), "added 1");
}

#[test]
#[ignore = "reads 500,000 entries"]
fn the_entries_of_a_file_to_import() {
    let Capped(owner, _) = &Capped::new();
    let import = |entries| {
        // Entries without a value count, and are skipped.
        let empty = String::from_iter((1..entries).map(|number| format!("V{number}=\n")));
        owner.write("a.env", empty + "API_KEY=a-small-value\n");
        owner.shell(&format!("{CAP}; anima vault import a.env"))
    };
    assert_has(import(250_001).fails(1), "more than 250000 entries");
    assert_has(import(250_000).ok(), "added 1");
}
