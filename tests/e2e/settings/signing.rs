//! Commits that the owner's settings say to sign.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::{Value, json};

const COMMIT: &str = "git commit -q --allow-empty -m signed";

/// Stops the gpg-agent of its throw-away home when it is dropped.
struct Signer(Owner);

impl Signer {
    fn new() -> Self {
        let owner = Owner::new();
        let script = "git init -q; git config --global commit.gpgSign true; mkdir -m 700 ~/.gnupg
            printf 'batch\\npinentry-mode loopback\\n' > ~/.gnupg/gpg.conf";
        owner.shell(script).ok();
        Self(owner)
    }

    /// Gives its fingerprint.
    fn make_key(&self, name: &str, algorithm: &str, passphrase: &str) -> String {
        let script = format!(
            "gpg -q --passphrase '{passphrase}' --quick-generate-key '{name}' {algorithm}
            gpg --with-colons -K '={name}' | awk -F: '/^fpr/ {{ print $10; exit }}'"
        );
        self.0.shell(&script).ok()
    }

    fn signatures(&self) -> Vec<Value> {
        let calls = self.0.anima(&["audit", "list", "--json"]).json();
        let id = calls
            .as_array()
            .unwrap()
            .iter()
            .filter(|record| record["kind"] == "call")
            .map(|call| call["id"].as_i64());
        let call =
            self.0.anima(&["audit", "show", &id.max().flatten().unwrap().to_string(), "--json"]).json();
        call["network"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["kind"] == "signature")
            .cloned()
            .collect()
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        self.0.shell("gpgconf --kill all");
    }
}

#[test]
fn each_kind_of_gpg_key_signs_commits_and_tags_that_gpg_verifies() {
    let signer = Signer::new();
    let owner = &signer.0;
    for kind in ["ed25519", "rsa2048", "nistp256", "nistp384", "nistp521"] {
        let key = signer.make_key(kind, &format!("{kind} sign"), "");
        let add = format!(
            "git config --global user.signingKey {key}; gpg --export-secret-keys --armor {key} | anima vault add {kind} --preset gpg"
        );
        let id: i64 = owner.shell(&add).ok().parse().unwrap();
        owner
            .anima(&["run", "--secret", kind, "sh", "-ec", &format!("{COMMIT}; git tag -s -m tag {kind}")])
            .ok();
        let audited =
            Vec::from_iter(signer.signatures().iter().map(|entry| json!([entry["target"], entry["items"]])));
        let expected =
            ["commit", "tag"].map(|what| json!([format!("an OpenPGP signature for a git {what}"), [id]]));
        assert_eq!(audited, expected);
        assert_eq!(
            owner.shell(&format!("git verify-tag {kind}; git log -1 --format='%G? %GF'")).ok(),
            format!("G {key}")
        );
    }
}

#[test]
fn a_protected_subkey_is_found_by_the_committers_address_and_is_no_ssh_key() {
    let signer = Signer::new();
    let (owner, key) =
        (&signer.0, signer.make_key("Test User <test@example.test>", "ed25519 cert", "open sesame"));
    let gpg = "gpg -q --passphrase 'open sesame'";
    let script = format!(
        "{gpg} --quick-add-key {key} ed25519 sign; {gpg} --quick-add-key {key} cv25519 encrypt
        {gpg} --export-secret-subkeys --armor {key} > ~/key"
    );
    owner.shell(&script).ok();
    let add = |passphrase: &str| {
        let script = "script -qec 'anima vault add signing --preset gpg < ~/key' /dev/null";
        owner.shell(&format!("echo {passphrase} | {script}"))
    };
    assert_has(add("wrong").stdout, "the passphrase is wrong");
    add("open sesame").ok();
    let ran = owner.anima(&[
        "run",
        "--secret",
        "signing",
        "sh",
        "-c",
        &format!("{COMMIT}; ssh-add -L; env; ls -AR ~"),
    ]);
    assert_has(&ran.stdout, "no identities");
    assert_lacks(ran.stdout, "PRIVATE");
    assert_eq!(owner.shell("git log -1 --format='%G? %GP'").ok(), format!("G {key}"));

    owner.shell("git config --global user.signingKey 0123456789ABCDEF").ok();
    assert_has(
        owner.anima(&["run", "--secret", "signing", "sh", "-c", COMMIT]).fails(128),
        "does not have that key",
    );
}

#[test]
fn an_export_that_cannot_sign_is_refused_with_its_cause() {
    let signer = Signer::new();
    signer.make_key("one", "ed25519 cert", "");
    signer.make_key("two", "ed25519 sign", "");
    for (export, cause) in [
        ("--armor --export two", "not a whole secret key"),
        ("--export-secret-keys two", "--armor"),
        ("--armor --export-secret-keys", "has 2 keys"),
        ("--armor --export-secret-keys one", "cannot sign"),
        ("--armor --export-secret-keys two | head -4", "not a whole secret key"),
        ("--armor --export-secret-keys missing", "stdin is empty"),
    ] {
        assert_has(
            signer.0.shell(&format!("gpg {export} | anima vault add key --preset gpg")).fails(1),
            cause,
        );
    }
}

#[test]
fn without_the_key_the_commit_fails_with_the_fix_and_with_it_the_owners_ssh_key_signs() {
    let signer = Signer::new();
    let owner = &signer.0;
    assert_has(owner.jailed(COMMIT).fails(128), "anima vault add signing --preset gpg");
    let script = "mkdir ~/.ssh; cd ~/.ssh; for key in login signing; do
            ssh-keygen -q -t ed25519 -N '' -f $key; (cd ~/src/project; anima vault add $key --preset ssh) < $key
        done
        echo test@example.test $(cat signing.pub) > ~/signers
        git config --global gpg.format ssh; git config --global gpg.ssh.allowedSignersFile ~/signers";
    owner.shell(script).ok();
    for named in ["signing.pub", "signing"] {
        owner.shell(&format!("git config --global user.signingKey ~/.ssh/{named}")).ok();
        for flags in ["", "--secret login"] {
            let errors = owner.shell(&format!("anima run {flags} {COMMIT}")).fails(128);
            assert_has(errors, "anima vault add signing --preset ssh");
        }
        owner.shell(&format!("anima run --secret login --secret signing {COMMIT}")).ok();
        assert_eq!(signer.signatures()[0]["target"], "a signature for git");
        owner.shell("git verify-commit HEAD; anima run git verify-commit HEAD").ok();
    }
}
