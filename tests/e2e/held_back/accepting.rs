//! What the owner sees before accepting a change, and what an Accept makes trusted.

use habitat_tests::{Owner, assert_has, on_both_stores};
use serde_json::json;

const WRITE: &str = "echo planted > .envrc";

fn a_failed_accept_trusts_nothing(owner: Owner) {
    let http = owner.http(&[]);
    owner.jailed(WRITE).ok();
    owner.write(".envrc", "mine");
    let script = format!("read go; {WRITE}");
    let running = http.call("terminal_run", json!({ "command": script, "shell": true, "background": true }));
    assert_has(owner.anima(&["approvals", "allow", "1"]).fails(1), "has changed since");

    let id = &running["call_id"];
    http.text("terminal_process", json!({ "action": "write", "process_id": id, "input": "go\n" }));
    assert_has(http.text("terminal_process", json!({ "action": "wait", "process_id": id })), "held back");
    assert_has(owner.jailed(WRITE).stderr, "held back");
    owner.shell("anima approvals deny 1; anima approvals deny 2").ok();
    assert_has(owner.jailed(WRITE).stderr, "held back");
    assert_eq!(owner.read(".envrc"), "mine");

    owner.shell("anima approvals allow 3; echo mine > .envrc").ok();
    assert_eq!(owner.jailed(WRITE).stderr, "");
    assert_eq!(owner.read(".envrc"), "planted\n");
}

on_both_stores!(a_failed_accept_trusts_nothing);

#[test]
fn the_diff_has_every_line_that_an_accept_installs() {
    let owner = Owner::new();
    owner.jailed("seq -f '# filler %g' 60000 > .envrc; echo the last line >> .envrc").ok();
    let shown = owner.anima(&["approvals", "show", "1"]).ok();
    assert_eq!(shown.matches("| +# filler").count(), 60_000);
    assert!(shown.ends_with("| +the last line"));

    let listed = owner.http(&["--subject-id", "1"]).get("approvals/list").ok();
    let diff = listed["items"][0]["change"]["diff"].as_str().unwrap();
    let added = String::from_iter(diff.split_inclusive('\n').skip(3).map(|line| &line[1..]));
    owner.anima(&["approvals", "allow", "1"]).ok();
    assert!(added == owner.read(".envrc"));
}

/// Each byte is shown as six, so these are the longest diffs that there can be.
#[test]
fn changes_too_long_to_show_together_are_paged_or_set_aside_and_none_is_cut() {
    let owner = Owner::new();
    owner.shell("git init -q").ok();
    let plant = |names: &str| {
        let script =
            format!("for n in {names}; do head -c 1M /dev/zero | tr '\\0' '\\33' > .git/hooks/$n; done");
        owner.jailed(&script).fails(0)
    };
    assert_has(plant("a b c"), "1 more changes");
    assert_eq!(owner.shell("ls .git/hooks | grep -v sample | cut -d. -f1,3").ok(), "c.held-back");
    plant("d");

    let first_page = owner.http(&["--subject-id", "1"]).get("approvals/list").ok();
    assert_eq!(first_page["items"].as_array().unwrap().len(), 2);
    let approvals = owner.approvals();
    let shown =
        approvals.iter().map(|one| one["change"]["diff"].as_str().unwrap().matches("\\u{1b}").count());
    assert_eq!(Vec::from_iter(shown), [1 << 20; 3]);
}
