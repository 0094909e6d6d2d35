use habitat_api::limits::IMAGE_BYTES;
use serde_json::json;

use super::Fixture;
use crate::files::read::LINE_BYTES;

#[test]
fn lines_are_numbered_and_paged() {
    let fixture = Fixture::new(&[("a", "\u{feff}one\r\ntwo\n\nfour"), ("empty", "")]);
    assert_eq!(fixture.ok("read", json!({"path": "a"})), "1|one\n2|two\n3|\n4|four\n");
    let page = fixture.ok("read", json!({"path": "a", "offset": 2, "limit": 1}));
    assert_eq!(page, "2|two\n[more follows; go on with offset=3]\n");
    assert!(fixture.ok("read", json!({"path": "a", "offset": u64::MAX})).contains("ends at line 4"));
    assert!(fixture.ok("read", json!({"path": "empty"})).contains("empty"));
}

#[test]
fn a_page_ends_between_lines() {
    let line = "é".repeat(400);
    let fixture = Fixture::new(&[("a", &format!("{line}\n").repeat(300))]);
    let expected: Vec<_> = (1..=300).map(|number| format!("{number}|{line}")).collect();
    assert!(fixture.all_pages("read", json!({"path": "a"})) == expected);
}

#[test]
fn a_long_line_is_whole_or_absent() {
    let longest = "x".repeat(LINE_BYTES);
    let fixture = Fixture::new(&[("a", &format!("{longest}\n{longest}y\nend\n"))]);
    assert!(fixture.ok("read", json!({"path": "a"})).starts_with(&format!("1|{longest}\n[more")));
    let rest = fixture.ok("read", json!({"path": "a", "offset": 2}));
    assert!(rest.starts_with("2|[a line of 1048578 bytes is left out") && rest.ends_with("\n3|end\n"));
}

#[test]
fn an_image_is_returned_up_to_the_limit() {
    let fixture = Fixture::new(&[]);
    for (magic, mime_type) in [(&b"\x89PNG\r\n\x1a\n"[..], "image/png"), (b"\xff\xd8\xff", "image/jpeg")] {
        let mut bytes = magic.to_vec();
        bytes.resize(IMAGE_BYTES, 0);
        fixture.put("picture", &bytes);
        let image = fixture.call("read", json!({"path": "picture"})).1.image.unwrap();
        assert!(image.mime_type == mime_type && image.bytes == bytes);
        bytes.push(0);
        fixture.put("picture", &bytes);
        fixture.fails("read", json!({"path": "picture"}), "limit of 5 MiB");
    }
}

#[test]
fn what_is_not_text_is_named() {
    let fixture = Fixture::new(&[("program", "\x7fELF\0"), ("folder/a", "")]);
    fixture.fifo("pipe");
    fixture.link("loop", "loop");
    fixture.put("latin", b"caf\xe9\n");
    assert_eq!(fixture.ok("read", json!({"path": "latin"})), "1|caf\u{fffd}\n");
    let missing = format!("{}/absent: No such file or directory", fixture.workspace.display());
    for (path, expected) in [
        ("program", "binary data"),
        ("folder", "a folder"),
        ("pipe", "a FIFO"),
        ("loop", "Too many levels"),
        ("absent", &missing),
        ("program/a", "Not a directory"),
        ("a\0b", "NUL"),
    ] {
        fixture.fails("read", json!({"path": path}), expected);
    }
}
