//! What the real `keepassxc-cli` and `pass` make.

use habitat_tests::{Owner, assert_has};
use serde_json::json;

use super::{assert_items, column, import, items, unlocked};

/// The samples' seeds ask for eight digits.
#[track_caller]
fn assert_gives_a_code(owner: &Owner, title: &str) {
    let code = owner.anima(&["vault", "get", title, "totp"]).ok();
    assert!(code.len() == 8 && code.bytes().all(|byte| byte.is_ascii_digit()), "{code}");
}

#[test]
fn keepassxcs_export_imports() {
    let owner = unlocked();
    owner.shell(include_str!("make-keepassxc.sh")).ok();
    let report = import(&owner, &["keepassxc.csv"]);
    assert_eq!(report["source"], "KeePassXC CSV");
    assert_eq!(column(&report["skipped"], "reason"), ["it is in the recycle bin"]);
    assert_eq!(column(&report["adjusted"], "title"), ["Item 163"]);
    let expected = json!([
        { "title": "Codes" },
        { "title": "Item 163", "password": "0012345678901234567" },
        { "title": "Post", "username": "zoë", "password": " a \"quoted\", \\n pässwörd;例 ", "notes": "two\nlines" },
    ]);
    let items = items(&owner);
    assert_items(&owner, &items, &expected);
    assert_eq!(
        (&items[2]["tags"], &items[2]["url"]),
        (&json!(["Mail"]), &json!("https://mail.example.test"))
    );
    assert_gives_a_code(&owner, "Codes");
}

#[test]
fn a_keepass_database_imports_with_its_key_file_and_its_password() {
    let owner = unlocked();
    owner.shell(include_str!("make-keepassxc.sh")).ok();
    let add_password =
        "printf 'hunter2\\nhunter2\\n' | keepassxc-cli db-edit -q --no-password --key-file key -p";
    owner.shell(&format!("cp test.kdbx both.kdbx; {add_password} both.kdbx")).ok();
    let run = |arguments: &[&str], input| {
        owner.anima_with_input(&[&["vault", "import", "--json"], arguments].concat(), input)
    };
    assert_has(run(&["both.kdbx"], "").fails(1), "password as a line on stdin");
    assert_has(run(&["both.kdbx"], "hunter2\n").fails(1), "--key-file");
    assert_has(run(&["both.kdbx", "--key-file", "key"], "wrong\n").fails(1), "the password is wrong");
    owner.shell("head -c 100 both.kdbx > cut.kdbx").ok();
    assert_has(run(&["cut.kdbx", "--key-file", "key"], "hunter2\n").fails(1), "nothing was imported");
    assert!(items(&owner).is_empty());

    let report = run(&["both.kdbx", "--key-file", "key"], "hunter2\n").json();
    assert_eq!(column(&report["skipped"], "reason"), ["it is in the recycle bin"]);
    let expected = json!([
        { "title": "Codes", "recovery": "left out of the CSV" },
        { "title": "Item 163", "password": "0012345678901234567" },
        { "title": "Post", "username": "zoë", "password": " a \"quoted\", \\n pässwörd;例 ", "notes": "two\nlines" },
    ]);
    assert_items(&owner, &items(&owner), &expected);
    assert_eq!(items(&owner)[2]["tags"], json!(["Mail"]));
    assert_gives_a_code(&owner, "Codes");
    assert_eq!(run(&["test.kdbx", "--key-file", "key"], "").json()["added"], json!([]));
}

/// Stops the agent that gpg starts, also when the test fails.
struct Agent<'a>(&'a Owner);

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        self.0.shell("gpgconf --kill all");
    }
}

#[test]
fn a_pass_store_imports_whole_or_not_at_all_and_is_only_read() {
    let mut owner = unlocked();
    owner.set_env("GNUPGHOME", owner.home.join(".gnupg").display().to_string());
    let _agent = Agent(&owner);
    owner.shell(include_str!("make-pass.sh")).ok();
    let store = owner.home.join(".password-store").display().to_string();

    owner.write(format!("{store}/web/other.gpg"), "not encrypted");
    assert_has(owner.anima(&["vault", "import", &store]).fails(1), "cannot decrypt web/other: gpg: ");
    assert_has(owner.anima(&["vault", "import", "."]).fails(1), "no `pass` store");
    assert!(items(&owner).is_empty());
    owner.shell("rm ~/.password-store/web/other.gpg").ok();

    owner.write(format!("{store}/.x.gpg"), "");
    owner.write(format!("{store}/._both.gpg"), "a file manager's");
    let state = || owner.shell("find ~/.password-store -printf '%p %s %T@\n' | sort").ok();
    let before = state();
    let ran = owner.anima(&["vault", "import", "--json", &store]);
    assert_has(&ran.stderr, "reading 9 of 9");
    let report = ran.json();
    assert_eq!(state(), before);
    assert_eq!(
        column(&report["skipped"], "place"),
        [".x.gpg", "README", "web/loop", "._both", "huge", "picture"]
    );
    assert_eq!(column(&report["adjusted"], "place"), ["both"]);
    let key = "-----BEGIN EXAMPLE KEY-----\nuser: not a name\nAAAA\n-----END EXAMPLE KEY-----\n";
    let expected = json!([
        { "title": "both", "password": "example-1" },
        { "title": "generated", "password": owner.shell("pass show generated").ok() },
        { "title": "key", "password": key, "notes": "for the forge" },
        { "title": "note", "notes": "only text" },
        { "title": "web/codes" },
        { "title": "web/forge.example.test", "username": "dev", "password": " a \"b\": $c\\ 例 ", "notes": "pin: 007\nuser: other" },
    ]);
    let items = items(&owner);
    assert_items(&owner, &items, &expected);
    assert_eq!((&items[4]["fields"], &items[4]["tags"]), (&json!(["totp"]), &json!(["web"])));
    assert_eq!(items[5]["url"], "https://forge.example.test");
    assert_gives_a_code(&owner, "both");
    assert_gives_a_code(&owner, "web/codes");
}
