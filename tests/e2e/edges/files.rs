//! What the file tools take, and how many files a call hides.

use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{Capped, padded};

const MIB: usize = 1 << 20;

#[test]
fn a_file_to_patch() {
    let Capped(owner, http) = &Capped::new();
    let patch = |old: &str, new: &str| json!({ "path": "f", "old_string": old, "new_string": new });
    owner.write("f", padded("old\n", 16 * MIB));
    http.text("file_patch", patch("old", "new"));
    assert_has(http.error("file_patch", patch("new", "more")), "over 16 MiB");
    assert!(owner.read("f") == padded("new\n", 16 * MIB));
    owner.write("f", padded("old\n", 16 * MIB + 1));
    assert_has(http.error("file_patch", patch("old", "o")), "over 16 MiB");
}

#[test]
fn lines_that_a_search_shows() {
    let Capped(owner, http) = &Capped::new();
    owner.write("long", format!("{}\n{}\n", padded("hit", 2000), padded("hit", 2001)));
    let found = http.text("file_search", json!({ "pattern": "hit", "path": "long" }));
    assert_has(&found, &format!(":1:{}\n", padded("hit", 2000)));
    assert_has(&found, ":2:[a line of 2001 bytes is left out");

    owner.write(
        "many",
        format!("hit\n{}", String::from_iter((1..=101).map(|line| format!("after {line}.\n")))),
    );
    for context in [100, 101] {
        let found = http.text("file_search", json!({ "pattern": "hit", "path": "many", "context": context }));
        assert_has(&found, "after 100.");
        assert_lacks(&found, "after 101.");
    }
}

#[test]
fn a_line_that_a_search_reads() {
    let Capped(owner, http) = &Capped::new();
    let search = |bytes: usize| {
        owner.write("f", padded("hit", bytes - 1) + "\n");
        let result = &http.call("file_search", json!({ "pattern": "hit" }))["result"];
        json!([result["total"], result["not_searched"]])
    };
    assert_eq!([search(16 * MIB), search(16 * MIB + 1)], [json!([1, 0]), json!([0, 1])]);
}

#[test]
fn hidden_files() {
    let Capped(owner, _) = &Capped::new();
    let add = |number| owner.write(format!(".env.{number}"), "KEY=value\n");
    (0..1024).for_each(add);
    assert_eq!(owner.jailed("cat .env.* | grep -c stand-in").ok(), "1024");
    add(1024);
    assert_has(owner.jailed("cat .env.*").fails(125), "over 1024 files hold secrets");
    owner.shell("rm .env.0").ok();
    assert_eq!(owner.jailed("cat .env.* | grep -c stand-in").ok(), "1024");
}
