//! An agent edits a file that holds a masked value.

use habitat_tests::assert_has;
use serde_json::json;

use super::{TOKEN, owner_with_a_used_token};

#[test]
fn the_value_survives_a_read_and_a_write_or_the_write_is_refused() {
    let owner = owner_with_a_used_token();
    let http = owner.http(&[]);
    owner.write("app.py", format!("retries = 1\ntoken = '{TOKEN}'\n"));
    let read = http.text("file_read", json!({ "path": "app.py", "raw": true }));
    assert_eq!(read, "retries = 1\ntoken = '***'");
    let write = |content: String| json!({ "path": "app.py", "content": content });
    let patch = |old: &str, new: &str| json!({ "path": "app.py", "old_string": old, "new_string": new });

    http.text("file_write", write(read.replace('1', "2")));
    assert_eq!(owner.read("app.py"), format!("retries = 2\ntoken = '{TOKEN}'"));
    http.text("file_patch", patch("2\ntoken = '***'", "3\ntoken = '***'"));
    for (tool, arguments) in [
        ("file_write", write(read.replace("token", "key"))),
        ("file_patch", patch("token = '***'", "key = '***'")),
        ("file_patch", patch("retries = 3", "copy = '***'")),
    ] {
        assert_has(http.error(tool, arguments), "holds a secret that reads as ***");
        assert_eq!(owner.read("app.py"), format!("retries = 3\ntoken = '{TOKEN}'"));
    }
    http.text("file_patch", patch("token =", "key ="));
    assert_eq!(owner.read("app.py"), format!("retries = 3\nkey = '{TOKEN}'"));

    // Stars are ordinary text in a file that holds no secret.
    owner.write("notes.md", "one");
    http.text("file_write", json!({ "path": "notes.md", "content": "***one***" }));
    http.text(
        "file_patch",
        json!({ "path": "notes.md", "old_string": "one***", "new_string": "one*** ***" }),
    );
    assert_eq!(owner.read("notes.md"), "***one*** ***");
}
