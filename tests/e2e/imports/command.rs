//! What `anima vault import` promises for any format.

use habitat_api::limits::IMPORT_BYTES;
use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::samples::sample;
use super::{column, import, items, unlocked};

const HEADER: &str = "name,url,username,password\n";

#[test]
fn a_fault_in_the_last_row_imports_nothing_and_names_its_cause() {
    let owner = Owner::new();
    // More than are sent to the service at once.
    let rows = String::from_iter((0..1001).map(|n| format!("site{n},,me,hunter2\n")));
    let write = |last: &[u8]| owner.write("a.csv", [HEADER.as_bytes(), rows.as_bytes(), last].concat());
    for (last, cause) in [
        (&b"a,,me,1.23E+15"[..], "line 1003: a spreadsheet"),
        (b"a,,me,\"hunter2", "line 1003: a quote"),
        (b"a,,me,hunter2\xe4", "line 1003 is not UTF-8"),
    ] {
        write(last);
        let error = owner.anima(&["vault", "import", "a.csv", "--library", "agent"]).fails(1);
        assert_has(&error, cause);
        assert_lacks(&error, "hunter2");
    }
    assert!(items(&owner).is_empty());
    write(b"a,,me,last");
    let ran = owner.anima(&["vault", "import", "a.csv", "--library", "agent"]);
    assert_has(&ran.stderr, "1002 of 1002");
    assert_has(ran.ok(), "added 1002, skipped 0");
    assert_eq!(owner.anima(&["vault", "get", "a"]).ok(), "last");
}

#[test]
fn what_is_skipped_or_adjusted_is_listed_without_values() {
    let owner = unlocked();
    owner.write("a.csv", "Group,Title,Password\nRoot/Recycle Bin,Old,hunter2\nRoot,Blank,\nRoot,7,hunter2\n");
    let ran = owner.anima(&["vault", "import", "a.csv"]);
    assert_lacks(format!("{ran:?}"), "hunter2");
    let report = ran.ok();
    assert_has(&report, "skipped line 2 (Old): it is in the recycle bin");
    assert_has(&report, "skipped line 3 (Blank): it is empty");
    assert_has(&report, "adjusted line 4 (Item 7): its title");
    assert_has(&report, "KeePassXC CSV: added 1, skipped 2");
    assert_lacks(owner.anima(&["vault", "import", "a.csv"]).ok(), "adjusted");
}

#[test]
fn a_repeat_adds_only_what_is_new() {
    let owner = unlocked();
    let twins = format!("{HEADER}a,,me,one\na,,me,one\nb,,me,two\n");
    owner.write("a.csv", &twins);
    assert_eq!(column(&import(&owner, &["a.csv"])["added"], "title"), ["a", "a", "b"]);
    owner.anima_with_input(&["vault", "edit", "b"], "changed since").ok();
    let before = items(&owner);
    assert_eq!(column(&import(&owner, &["a.csv"])["skipped"], "place"), ["line 2", "line 3", "line 4"]);
    assert_eq!(items(&owner), before);
    owner.write("a.csv", format!("{twins}a,,me,other\n"));
    assert_eq!(column(&import(&owner, &["a.csv"])["added"], "title"), ["a"]);
    assert_eq!(items(&owner).len(), 4);
}

#[test]
fn a_dry_run_adds_nothing_and_needs_no_master_password() {
    let owner = Owner::new();
    owner.write("a.json", sample("bitwarden.json"));
    let report = import(&owner, &["a.json", "--dry-run"]);
    assert_eq!(column(&report["added"], "title"), ["Forge", "Forge", "Recovery codes", "Test card"]);
    assert_has(owner.anima(&["vault", "import", "a.json"]).fails(1), "nothing was imported");
    assert!(items(&owner).is_empty());
    import(&owner, &["a.json", "--library", "agent"]);
    assert_eq!(items(&owner).len(), 4);
}

#[test]
fn hosts_are_offered_and_set_only_when_asked_and_of_use() {
    let owner = Owner::new();
    let rows = "good,https://a.example.test/in,me,example\nlocal,https://localhost,me,example\n\
                short,https://a.example.test,me,12345\nlines,https://a.example.test,me,\"example\nexample\"\n";
    owner.write("a.csv", format!("{HEADER}{rows}"));
    owner.write("b.csv", format!("{HEADER}{}", rows.replace(",me,", ",you,")));
    let (host, none) = (json!(["a.example.test"]), json!([]));

    let report = import(&owner, &["a.csv", "--library", "agent"]);
    assert_eq!([0, 1].map(|row| &report["added"][row]["offered_hosts"]), [&host, &none]);
    assert_eq!(column(&report["adjusted"], "title"), ["short"]);
    assert!(items(&owner).iter().all(|item| item["hosts"] == none && item["delivery"] == "injected"));

    let report = import(&owner, &["b.csv", "--library", "agent", "--hosts"]);
    assert_eq!(report["added"][0]["hosts"], host);
    assert_eq!(column(&report["adjusted"], "title"), ["short", "lines"]);
    let items = items(&owner);
    assert_eq!([4, 5, 6, 7].map(|row| &items[row]["hosts"]), [&host, &none, &none, &none]);
    let seen = owner.anima(&["run", "--secret", &items[4]["id"].to_string(), "--", "printenv", "GOOD"]);
    // The value itself would read `***`.
    assert!(seen.ok().ends_with(|last: char| last.is_ascii_digit()));
}

#[test]
fn a_file_or_a_pipe_over_the_limit_is_refused() {
    let owner = Owner::new();
    // Zero bytes are refused too, but only within the limit.
    for (bytes, cause) in [(IMPORT_BYTES + 1, "over the limit of 64 MiB"), (IMPORT_BYTES, "zero byte")] {
        let from_file = format!("truncate -s {bytes} big; anima vault import big");
        let from_pipe = format!("head -c {bytes} /dev/zero | anima vault import /dev/stdin");
        for script in [from_file, from_pipe] {
            assert_has(owner.shell(&script).fails(1), cause);
        }
    }
    owner.shell("echo A=example | anima vault import /dev/stdin --format env").ok();
    assert_eq!(items(&owner)[0]["tags"], json!([]));
}

#[test]
fn a_file_with_too_many_entries_is_refused() {
    let owner = Owner::new();
    owner.write("many.env", String::from_iter((0..=250_000).map(|number| format!("V{number}=\n"))));
    assert_has(owner.anima(&["vault", "import", "many.env"]).fails(1), "more than 250000 entries");
}

#[test]
fn an_empty_env_file_is_nothing_to_import_and_does_not_stop_the_service() {
    let owner = Owner::new();
    let file = owner.habitat.join(".env");
    owner.write(&file, "");
    owner.anima(&["vault", "list"]).ok();
    assert_has(owner.anima(&["vault", "import", file.to_str().unwrap()]).fails(1), "it is empty");
}
