use serde_json::json;

use super::Fixture;

fn project() -> Fixture {
    let fixture = Fixture::new(&[
        (".git/config", "a.b"),
        (".gitignore", "built.rs\n"),
        (".github/ci.yml", "a.b\r\n"),
        ("built.rs", "a.b"),
        ("program", "a.b\n\0"),
        ("src/lib.rs", "a.b\naxb\na.b again\n"),
        ("src/deep/notes.md", "axb"),
    ]);
    fixture.fifo("pipe");
    fixture
}

#[test]
fn content_is_found_in_each_mode() {
    let fixture = project();
    for (arguments, expected) in [
        (json!({"pattern": "a.b"}), ".github/ci.yml:1:a.b\nsrc/lib.rs:1:a.b\nsrc/lib.rs:3:a.b again\n"),
        (json!({"pattern": "a.b", "output_mode": "count"}), ".github/ci.yml:1\nsrc/lib.rs:2\n"),
        (json!({"pattern": "a.b", "output_mode": "files_only", "file_glob": "*.rs"}), "src/lib.rs\n"),
        (json!({"pattern": "^a.b$", "regex": true, "file_glob": "!src/**"}), ".github/ci.yml:1:a.b\n"),
        (json!({"pattern": "axb", "path": "src", "file_glob": "src/*.rs"}), "src/lib.rs:2:axb\n"),
        (json!({"pattern": "a.b", "path": "built.rs"}), "built.rs:1:a.b\n"),
        (json!({"pattern": "absent"}), "[no matches]\n"),
    ] {
        assert_eq!(fixture.ok("search", arguments.clone()), expected, "{arguments}");
    }
}

#[test]
fn files_are_found_by_glob_part_or_expression() {
    let fixture = project();
    for (pattern, regex, expected) in [
        ("*.rs", false, "src/lib.rs\n"),
        ("src/**/*.md", false, "src/deep/notes.md\n"),
        ("gram", false, "program\n"),
        ("deep/no", false, "src/deep/notes.md\n"),
        (r"\.(yml|md)$", true, ".github/ci.yml\nsrc/deep/notes.md\n"),
    ] {
        assert_eq!(
            fixture.ok("search", json!({"pattern": pattern, "regex": regex, "target": "files"})),
            expected
        );
    }
}

#[test]
fn bad_arguments_are_named() {
    let fixture = project();
    fixture.fails("search", json!({"pattern": "(", "regex": true}), "regex=false");
    fixture.fails("search", json!({"pattern": "a\nb"}), "line end");
    fixture.fails("search", json!({"pattern": "a", "file_glob": "{"}), "file_glob");
    fixture.fails("search", json!({"pattern": "a", "path": "absent"}), "No such file or directory");
    fixture.fails("search", json!({"pattern": "a", "path": "pipe"}), "FIFO");
}

#[test]
fn pages_add_up_to_the_whole_in_order() {
    let (fixture, line) = (Fixture::new(&[]), "hit ".repeat(200));
    let mut expected = Vec::new();
    for file in 10..50 {
        fixture.put(&format!("{}/{file}", file / 10), format!("{line}\n").repeat(file % 7));
        expected.extend((1..=file % 7).map(|number| format!("{}/{file}:{number}:{line}", file / 10)));
    }
    for limit in [7, u64::MAX] {
        assert!(fixture.all_pages("search", json!({"pattern": "hit", "limit": limit})) == expected);
    }
    assert_eq!(fixture.all_pages("search", json!({"pattern": "*", "target": "files", "limit": 9})).len(), 40);
    assert!(fixture.ok("search", json!({"pattern": "hit", "offset": u64::MAX})).contains("smaller offset"));
}

#[test]
fn context_surrounds_the_matches_of_a_page() {
    let fixture = Fixture::new(&[("a", "1\nhit\nhit\n4\n5\n6\nhit\n8\n9\n")]);
    let all = fixture.ok("search", json!({"pattern": "hit", "context": 1}));
    assert_eq!(all, "a-1-1\na:2:hit\na:3:hit\na-4-4\n--\na-6-6\na:7:hit\na-8-8\n");
    let second = fixture.ok("search", json!({"pattern": "hit", "context": 1, "offset": 1, "limit": 1}));
    assert_eq!(second, "a-2-hit\na:3:hit\na-4-4\n[1 of 3 results; go on with offset=2]\n");
}

#[test]
fn long_lines_are_never_cut() {
    let fixture = Fixture::new(&[("long", &"hit".repeat(1000)), ("vast", &"hit".repeat(6 << 20))]);
    let found = fixture.ok("search", json!({"pattern": "hit"}));
    assert!(
        found.starts_with("long:1:[a line of 3000 bytes is left out") && found.contains("not searched: 1")
    );
}
