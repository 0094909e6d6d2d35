//! Where keys and secrets are, and where they are not: in memory, in the home and in the log.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_tests::{Owner, assert_has, wait_for};
use serde_json::json;

use super::support::inspect::memory_holds;
use super::support::{OpenCall, READY_RUNNERS, observable_owner, serve_observably, with_role};

/// Long, so that a freed copy, whose first bytes the allocator overwrites, still holds the part that is sought.
const VALUE: &str = "a-lead-in-that-the-allocator-may-overwrite-5c1d0e9b7a41f3";
const SOUGHT: &str = "5c1d0e9b7a41f3";

/// Uses a secret in each way, and gives the role of each process that then has `wanted` in its memory, with
/// whether it belongs to a call that has the secret.
fn holders(owner: &Owner, wanted: &[u8]) -> Vec<(String, bool)> {
    let arguments = json!({ "command": "printenv DEMO", "secrets": [{ "id": "demo" }] });
    assert_eq!(owner.http(&[]).text("terminal_run", arguments), "***");
    assert_eq!(owner.anima(&["vault", "get", "demo"]).ok(), VALUE);
    let call = OpenCall::start(owner, &["--secret", "demo"], "printenv DEMO");
    let tree = wait_for("the other runners to be ready", || {
        let tree = owner.processes();
        let spare = tree.iter().filter(|process| process.title == "anima: runner ready").count();
        (spare == READY_RUNNERS && with_role(&tree, "runner").count() == spare + 1).then_some(tree)
    });
    let holders = tree.into_iter().filter(|process| memory_holds(process, wanted));
    let holders = holders.map(|process| (process.role, process.call.is_some())).collect();
    assert_eq!(call.finish().ok(), "***");
    holders
}

#[test]
fn the_machine_key_is_in_the_memory_of_the_vault_keeper_alone() {
    let owner = observable_owner();
    owner.add_secret("demo", VALUE);
    let key = fs::read(owner.habitat.join("vault/agent-machine.key")).unwrap();
    // Once as a key that was just made, and once as one that was read.
    for _ in 0..2 {
        assert_eq!(holders(&owner, &key[16..]), [("vault-keeper".to_owned(), false)]);
        owner.stop();
        serve_observably(&owner);
    }
}

#[test]
fn a_secret_is_in_the_memory_of_no_role_but_its_calls_own_and_the_vault_keeper() {
    let owner = observable_owner();
    owner.add_secret("demo", VALUE);
    let mut holders = holders(&owner, SOUGHT.as_bytes());
    holders.retain(|(role, _)| role != "vault-keeper");
    assert_eq!(holders, ["runner", "jail", "command"].map(|role| (role.to_owned(), true)));
}

fn files_holding(folder: &Path, wanted: &[u8]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            // A mount point in a private home has mode 0.
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
            found.extend(files_holding(&path, wanted));
        } else if kind.is_file() && memchr::memmem::find(&fs::read(&path).unwrap(), wanted).is_some() {
            found.push(path);
        }
    }
    found
}

#[test]
fn no_secret_token_command_line_or_output_is_readable_in_the_home_or_the_log() {
    let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
    owner.add_secret("plain-title", VALUE);
    let http = owner.http(&[]);
    let script = "echo cli-argument; printenv T; rev";
    owner
        .anima_with_input(&["run", "--secret", "T=plain-title", "--", "bash", "-c", script], "typed-input")
        .ok();
    http.shell("echo http-argument; git init -q; echo planted-hook > .git/hooks/pre-commit");
    http.call("file_write", json!({ "path": "notes", "content": "written-content" }));
    http.error("terminal_run", json!({ "command": "missing-program" }));
    http.try_call("terminal_run", json!({ "command": "true", "unknown-argument": 1 }));
    let recorded = [
        "cli-argument",
        "typed-input",
        "tupni-depyt",
        "http-argument",
        "planted-hook",
        "written-content",
        "missing-program",
    ];
    let export = owner.anima(&["audit", "export"]).ok();
    recorded.iter().for_each(|text| assert_has(&export, text));

    let token_tail = &http.token[http.token.len() - 20..];
    let assert_unreadable = || {
        assert!(!files_holding(&owner.habitat, b"plain-title").is_empty());
        for text in recorded.into_iter().chain([SOUGHT, VALUE, token_tail, "unknown-argument"]) {
            for spelling in [text.to_owned(), hex::encode(text), BASE64_STANDARD.encode(text)] {
                let mut files = files_holding(&owner.habitat, spelling.as_bytes());
                // Checkpoints hold the workspace's files as they are.
                files.retain(|file| {
                    text != "written-content" || !file.starts_with(owner.habitat.join("checkpoints"))
                });
                assert_eq!(files, [] as [PathBuf; 0], "{text}");
            }
        }
    };
    // The store's journal exists only while the service runs.
    assert_unreadable();
    owner.stop();
    assert_has(owner.log(), "stopped");
    assert_unreadable();
}
