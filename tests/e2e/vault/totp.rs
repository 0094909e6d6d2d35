//! One-time codes, against `oathtool`.

use habitat_tests::{Owner, assert_has, assert_lacks, wait_for};
use serde_json::json;

use super::{backwards, get, unlock, vault};

const SEED: &str = "JBSWY3DPEHPK3PXP";

/// Tries again if the code changes meanwhile.
fn assert_matches_oathtool(owner: &Owner, options: &str, code: impl Fn() -> String) {
    let oathtool = || owner.shell(&format!("oathtool --base32 {options} {SEED}")).ok();
    let (ours, theirs) = wait_for("one period", || {
        let (before, ours) = (oathtool(), code());
        (before == oathtool()).then_some((ours, before))
    });
    assert_eq!(ours, theirs, "{options}");
}

#[test]
fn codes_match_oathtool_for_each_algorithm_length_and_period() {
    let owner = Owner::new();
    let address = |query| format!("otpauth://totp/A:b%20c?secret={SEED}&issuer=Other&{query}");
    let cases = [
        ("jbsw y3dp ehpk 3pxp".to_owned(), "--totp"),
        (address("algorithm=SHA256&digits=8"), "--totp=sha256 --digits=8"),
        (address("algorithm=sha512&digits=7&period=60"), "--totp=sha512 --digits=7 --time-step-size=60"),
    ];
    for (seed, options) in cases {
        let id = vault(&owner, "add site --field totp", &seed).ok();
        assert_matches_oathtool(&owner, options, || get(&owner, &format!("{id} totp")));
    }
    assert_has(vault(&owner, "add site --field totp", "123456").fails(1), "no TOTP seed");
}

#[test]
fn a_call_gets_the_code_and_never_the_seed() {
    let owner = Owner::new();
    owner
        .write(owner.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {allow: [agent, user]}}}");
    let http = owner.http(&[]);
    unlock(&owner);
    for library in ["agent", "user"] {
        vault(&owner, &format!("add {library} --library {library} --field totp"), SEED).ok();
        let secrets = json!([{ "id": library, "field": "totp", "env_name": "T" }]);
        let run = |script| {
            http.text("terminal_run", json!({ "command": script, "shell": true, "secrets": secrets }))
        };
        // Spaces get it past masking. Reversing would not, for a code that is a palindrome.
        assert_matches_oathtool(&owner, "--totp", || run("echo $T | sed 's/./& /g'").replace(' ', ""));
        assert_eq!(run("echo $T"), "***");
        assert_lacks(run("env | rev"), &backwards(SEED));
    }
}
