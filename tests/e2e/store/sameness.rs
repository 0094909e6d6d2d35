//! Cases in which SQLite and PostgreSQL differ by default, and must behave alike.

use habitat_tests::{Owner, assert_has, assert_lacks, on_both_stores};
use serde_json::json;

fn grants_outlast_the_service_and_are_listed_in_the_order_of_their_bytes(owner: Owner) {
    for name in ["b", "a", "C"] {
        owner.write(owner.home.join(name).join("file"), name);
        owner.anima(&["allow", owner.home.join(name).to_str().unwrap()]).ok();
    }
    owner.stop();
    let listed = owner.anima(&["allow", "--list"]).ok();
    assert!(["home/C", "home/a", "home/b"].map(|path| listed.find(path).unwrap()).is_sorted(), "{listed}");
    assert_eq!(owner.jailed("cat ~/a/file").ok(), "a");
    owner.anima(&["allow", "--remove", owner.home.join("a").to_str().unwrap()]).ok();
    owner.jailed("cat ~/a/file").fails(1);
}

fn text_with_a_nul_is_looked_up_and_kept_like_any_other(owner: Owner) {
    let http = owner.http(&["--subject-id", "1"]);
    owner.add_secret("ab", "value-5d02c7");
    let with = |title| json!({ "command": "true", "secrets": [{ "id": title, "env_name": "T" }] });
    assert_has(http.error("terminal_run", with("a\0b")), "vault");
    http.text("terminal_run", with("ab"));
    owner.anima(&["audit", "verify"]).ok();
}

fn a_dump_holds_no_token_and_no_payload(owner: Owner) {
    let http = owner.http(&[]);
    assert_eq!(http.shell("echo printed-$((6 * 7)) # typed-in")["text"], "printed-42\n");
    owner.stop();
    let dump = String::from_utf8_lossy(&owner.dump()).into_owned();
    let (prefix, secret) = http.token.split_at("fa_at_".len() + 12);
    assert_has(&dump, prefix);
    assert_has(&dump, "terminal_run");
    [secret, "printed-42", "typed-in"].iter().for_each(|hidden| assert_lacks(&dump, hidden));
}

on_both_stores!(
    grants_outlast_the_service_and_are_listed_in_the_order_of_their_bytes,
    text_with_a_nul_is_looked_up_and_kept_like_any_other,
    a_dump_holds_no_token_and_no_payload,
);
