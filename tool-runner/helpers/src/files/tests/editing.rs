use std::fs::{self, Permissions};
use std::io::read_to_string;
use std::os::unix::fs::PermissionsExt;

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use serde_json::json;

use super::Fixture;

fn chmod(fixture: &Fixture, name: &str, mode: u32) {
    fs::set_permissions(fixture.workspace.join(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_write_makes_parents_and_replaces_in_one_step() {
    let fixture = Fixture::new(&[]);
    fixture.ok("write", json!({"path": "a/b/c", "content": "old"}));
    let reader = fs::File::open(fixture.workspace.join("a/b/c")).unwrap();
    fixture.ok("write", json!({"path": "a/b/c", "content": "new"}));
    assert_eq!((read_to_string(reader).unwrap(), fixture.content("a/b/c")), ("old".into(), "new".into()));
    assert_eq!(fs::read_dir(fixture.workspace.join("a/b")).unwrap().count(), 1);
    fixture.fifo("pipe");
    for (path, expected) in
        [("a", "a folder"), ("new/", "a folder"), ("pipe", "FIFO"), ("a/b/c/d", "Not a dir")]
    {
        fixture.fails("write", json!({"path": path, "content": ""}), expected);
    }
}

#[test]
fn edits_keep_the_mode_and_go_through_links() {
    let fixture = Fixture::new(&[("script", "one")]);
    chmod(&fixture, "script", 0o750);
    fixture.link("alias", "script");
    fixture.link("dangling", "later/file");
    fixture.ok("write", json!({"path": "alias", "content": "two"}));
    fixture.ok("patch", json!({"path": "alias", "old_string": "two", "new_string": "three"}));
    fixture.ok("write", json!({"path": "dangling", "content": "made"}));
    assert_eq!((fixture.content("script"), fixture.content("later/file")), ("three".into(), "made".into()));
    assert_eq!(fixture.workspace.join("script").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn modes_are_respected() {
    // Root ignores file modes unless it drops its capabilities. This affects only the test's own thread.
    let held = capabilities(None).unwrap();
    set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held }).unwrap();
    let fixture = Fixture::new(&[("fixed", "old"), ("shut/open", "a longer text")]);
    chmod(&fixture, "fixed", 0o444);
    chmod(&fixture, "shut", 0o555);
    fixture.fails("write", json!({"path": "fixed", "content": "new"}), "/fixed: Permission denied");
    fixture.fails("write", json!({"path": "shut/new", "content": "new"}), "/shut/new: Permission denied");
    fixture.ok("write", json!({"path": "shut/open", "content": "new"}));
    assert_eq!((fixture.content("fixed"), fixture.content("shut/open")), ("old".into(), "new".into()));
    chmod(&fixture, "shut", 0o755);
}

#[test]
fn a_patch_keeps_line_ends_and_the_byte_order_mark() {
    for (before, old, new, after) in [
        ("\u{feff}a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\u{feff}x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\r\nb", "", "a\r\n"),
        ("a\nb\n", "a\r\n", "x\r\ny\r\n", "x\ny\nb\n"),
        ("k\r\nk\nk\r\n", "k", "1\n2", "1\r\n2\r\n1\n2\n1\r\n2\r\n"),
        ("\u{feff}a", "\u{feff}a", "b", "\u{feff}b"),
    ] {
        let fixture = Fixture::new(&[("a", before)]);
        fixture.ok("patch", json!({"path": "a", "old_string": old, "new_string": new, "replace_all": true}));
        assert_eq!(fixture.content("a"), after);
    }
}

#[test]
fn a_patch_that_is_unclear_changes_nothing() {
    let fixture = Fixture::new(&[("a", "x x x aaa")]);
    for (old, expected) in
        [("y", "0 times"), ("x", "3 times"), ("aa", "2 times"), ("", "empty"), ("z", "same")]
    {
        fixture.fails("patch", json!({"path": "a", "old_string": old, "new_string": "z"}), expected);
    }
    let huge = "z".repeat(6 << 20);
    fixture.fails(
        "patch",
        json!({"path": "a", "old_string": "x", "new_string": huge, "replace_all": true}),
        "16 MiB",
    );
    assert_eq!(fixture.content("a"), "x x x aaa");
}

#[test]
fn delete_takes_one_file_link_or_empty_folder() {
    let fixture = Fixture::new(&[("folder/a", ""), (".env", "A=1")]);
    fixture.link("alias", ".env");
    fixture.fails("delete", json!({"path": "folder"}), "Directory not empty");
    for path in ["alias", "folder/a", "folder"] {
        fixture.ok("delete", json!({"path": path}));
        fixture.fails("delete", json!({"path": path}), "No such file or directory");
    }
    fixture.fails("delete", json!({"path": "."}), "blocked");
    assert_eq!(fixture.content(".env"), "A=1");
}
