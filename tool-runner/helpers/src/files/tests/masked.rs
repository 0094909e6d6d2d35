use serde_json::json;

use super::Fixture;

pub const SECRETS: [&str; 3] = [
    "k7Qw9ZpX2mVb8LcR4tYn",
    "3fJx8Hd2Vq6Bz1Nw5Ts0",
    "BEGIN\nMIIEvQIBADANBgkqhkiG9w0BAQEF\nAASCBKcwggSjAgEAAoIBAQC7VJTU\nEND",
];

/// `<0>` and the like stand for the secrets.
fn real(text: &str) -> String {
    (0..)
        .zip(SECRETS)
        .fold(text.to_owned(), |text, (index, value)| text.replace(&format!("<{index}>"), value))
}

/// `None` if it is refused, and the file is as it was.
#[track_caller]
fn after(before: &str, tool: &str, mut arguments: serde_json::Value) -> Option<String> {
    let fixture = Fixture::new(&[("file", &real(before))]);
    arguments["path"] = "file".into();
    let (text, outcome) = fixture.call(tool, arguments);
    if outcome.is_error {
        assert_eq!(
            (&outcome.result.0["error"], fixture.content("file")),
            (&json!("masked"), real(before)),
            "{text}"
        );
    }
    (!outcome.is_error).then(|| fixture.content("file"))
}

#[test]
fn a_write_keeps_the_value_of_each_masked_line_or_is_refused() {
    let sections = "[a]\nkey=<0>\n[b]\nkey=<1>\n";
    for (before, content, expected) in [
        ("a=1\nkey=<0>\n", "a=2\nkey=***\nb=3", Some("a=2\nkey=<0>\nb=3")),
        ("\u{feff}key=<0>\r\n", "if a:\n    key=***\n", Some("if a:\n    key=<0>\n")),
        ("key=<0>\nold=<1>\n", "key=***\n/*********/\n", Some("key=<0>\n/*********/\n")),
        ("***\nkey=<0>\n", "key=***\n***\n", Some("key=<0>\n***\n")),
        ("key=<0>\n", "key=env\n", Some("key=env\n")),
        ("key=none\n", "key=***\n", Some("key=***\n")),
        (sections, "[a]\nnew=1\nkey=***\n[b]\nkey=***\n", Some("[a]\nnew=1\nkey=<0>\n[b]\nkey=<1>\n")),
        ("<2>\n", "# key\nBEGIN\n***\n***\nEND\n", Some("# key\n<2>\n")),
        ("key=<0>\n", "renamed=***\n", None),
        ("key=<0>\n", "key=***\ncopy=***\n", None),
        (sections, "[b]\nkey=***\n[a]\nkey=***\n", None),
        (sections, "[b]\nkey=***\n", None),
        ("<2>\n", "***\n", None),
    ] {
        assert_eq!(after(before, "write", json!({ "content": content })), expected.map(real), "{content:?}");
    }
}

#[test]
fn a_patch_keeps_the_value_or_is_refused() {
    for (old, new, expected) in [
        ("a=1\nkey=***\n", "a=2\nkey=***\n", Some("a=2\r\nkey=<0>\r\n")),
        ("key=", "renamed=", Some("a=1\r\nrenamed=<0>\r\n")),
        ("key=***", "key=env", Some("a=1\r\nkey=env\r\n")),
        ("<0>", "env", Some("a=1\r\nkey=env\r\n")),
        ("key=***", "renamed=***", None),
        ("a=1", "copy=***", None),
        ("k", "c", None),
    ] {
        let arguments = json!({ "old_string": real(old), "new_string": new, "replace_all": true });
        assert_eq!(after("a=1\r\nkey=<0>\r\n", "patch", arguments), expected.map(real), "{old:?} to {new:?}");
    }
}
