//! What a caller is told of masking.

use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{TOKEN, owner_with_a_used_token};
use crate::tree::support::result_over_mcp;

#[test]
fn a_result_counts_the_masked_places_and_anima_run_says_so() {
    let owner = owner_with_a_used_token();
    owner.write("saved", format!("{TOKEN} and {TOKEN}\n"));
    let script = "cat saved; head -c 20 saved >&2";
    assert_has(owner.jailed(script).fails(0), "anima: masked: a secret was replaced with *** in 3 places");
    assert_eq!(owner.jailed("echo '***'").fails(0), "");

    let http = owner.http(&[]);
    assert_eq!(http.shell(script)["result"]["masked"], 3);
    assert_eq!(http.shell("echo '***'")["result"]["masked"], 0);
    assert_eq!(http.call("file_read", json!({ "path": "saved" }))["result"]["masked"], 2);
    let id = owner.anima(&["job", "submit", "--", "cat", "saved"]).ok();
    owner.anima(&["job", "wait", &id]).ok();
    assert_eq!(owner.anima(&["job", "show", &id, "--json"]).json()["result"]["masked"], 2);

    // A model is shown only the content.
    let content = |script| result_over_mcp(&owner, "", script).join().unwrap()["content"].to_string();
    assert_has(content(script), "in 3 places");
    assert_lacks(content("echo '***'"), "masked");
}

#[test]
fn altering_output_that_is_not_text_exits_125() {
    let owner = owner_with_a_used_token();
    owner.write("saved", TOKEN);
    owner.write("plain", "no secret");
    for binary in ["tar c saved", r"sh -c 'cat saved; seq 99999; printf \\377'"] {
        let said = owner.shell(&format!("anima run -- {binary} > ~/out")).fails(125);
        assert_has(said, "that output is not text, so it is now damaged");
        owner.shell(&format!("! grep -q {TOKEN} ~/out")).ok();
    }
    assert_eq!(owner.shell("anima run -- tar c plain > ~/out; tar c plain | cmp - ~/out").fails(0), "");
    owner.shell("anima run -- sh -c 'cat saved >&2; tar c plain' > ~/out; tar c plain | cmp - ~/out").ok();
    assert_eq!(owner.shell("anima run -- tar cf inside.tar saved; tar xOf inside.tar").ok(), TOKEN);
}
