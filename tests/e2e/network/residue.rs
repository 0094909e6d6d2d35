//! The server has the secret, and the jail does not: in no memory, file or output.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{Ran, assert_has, assert_lacks};

use super::scripts::ECHOES;
use super::ssh::add_key;
use crate::tree::support::inspect::memory_holds;
use crate::tree::support::{OpenCall, with_role};

/// Saves every file that the jail can read, other than the host's, and keeps `$seen` in the last process's
/// memory.
const KEEP: &str = "tar cf files.tar --exclude=files.tar --ignore-failed-read /tmp /run /dev/shm /etc/ssl /etc/hosts /etc/gitconfig ~ 2> /dev/null || true
    export seen";

/// The roles of the processes that have `wanted` in their memory, leaving out the vault-keeper.
fn holders(network: &Network, wanted: &[u8]) -> Vec<String> {
    let tree = network.processes();
    assert!(with_role(&tree, "jail").any(|jail| jail.call.is_some()));
    let others = tree.into_iter().filter(|process| process.role != "vault-keeper");
    others.filter(|process| memory_holds(process, wanted)).map(|process| process.role).collect()
}

fn file_holds(path: &Path, wanted: &[u8]) -> bool {
    memchr::memmem::find(&fs::read(path).unwrap(), wanted).is_some()
}

/// Runs `script` with the item. Then `value` is in no file of the jail, no reply, no record, and no memory but the runner's.
pub fn assert_only_the_runner_has(network: &Network, item: &str, script: &str, value: &str) {
    let script =
        format!(". clients/functions.sh\nseen=$(set -e; {script}\nenv); echo \"$seen\" > /tmp/seen\n{KEEP}");
    let call = OpenCall::start(network, &["--secret", item], &script);
    assert_eq!(holders(network, value.as_bytes()), ["runner"]);
    call.finish().ok();
    assert!(!file_holds(&network.workspace.join("files.tar"), value.as_bytes()));
    assert_lacks(network.anima(&["audit", "export"]).ok() + &network.log(), value);
}

/// Returns the holders of the secret while the call runs, and whether one of the jail's files has it.
fn use_in_every_way(network: &Network, item: &str) -> (Vec<String>, bool, Ran) {
    let script = format!(
        r#". clients/functions.sh
        git clone -q https://ada:$TOKEN@api.example.test/acme/project.git /tmp/clone
        seen=$(for query in in=body '{}'; do with_token --compressed -D - "https://api.example.test/echo?$query"; done
            with_token -L 'https://api.example.test/echo?in=location'; env; git config --list)
        echo "$seen" | tee /tmp/seen
        {KEEP}"#,
        ECHOES.join("' '")
    );
    let options = ["--secret", &format!("TOKEN={item}"), "--allow-host", "other.example.test"];
    let call = OpenCall::start(network, &options, &script);
    let holders = holders(network, SECRET_TAIL.as_bytes());
    let ran = call.finish();
    (holders, file_holds(&network.workspace.join("files.tar"), SECRET_TAIL.as_bytes()), ran)
}

#[test]
fn a_brokered_secret_is_with_the_runner_and_the_server_alone() {
    let network = Network::new();
    network.host_repository();
    network.add_item("token", "--host api.example.test");
    let (holders, is_in_a_file, ran) = use_in_every_way(&network, "token");
    assert_eq!((holders, is_in_a_file), (vec!["runner".to_owned()], false));
    assert_lacks(
        format!("{ran:?}{}{}", network.anima(&["audit", "export"]).ok(), network.log()),
        SECRET_TAIL,
    );
    ran.ok();
    for request in network.logged("request") {
        let has_it = request.to_string().contains(SECRET_TAIL);
        assert!(!has_it || request["host"] == "api.example.test", "{request}");
    }
    assert_has(network.received(), &format!("Bearer {SECRET}"));
}

#[test]
fn the_same_search_finds_an_injected_secret() {
    let network = Network::new();
    network.host_repository();
    network.add_item("token", "--host api.example.test --inject");
    let (holders, is_in_a_file, ran) = use_in_every_way(&network, "token");
    assert!(holders.contains(&"command".to_owned()) && is_in_a_file, "{holders:?}");
    ran.ok();
}

#[test]
fn a_brokered_key_is_with_the_runner_alone() {
    let mut network = Network::new();
    network.start("sshd");
    add_key(&network, "ed25519", "git.example.test");
    let text = network.on_server("grep -v ^- ssh/ed25519");
    // Where OpenSSH's format has the private half of such a key, as bytes and as lines of Base64.
    let seed = &BASE64_STANDARD.decode(text.replace('\n', "")).unwrap()[161..193];
    let line = text.lines().nth(3).unwrap().as_bytes();

    let script =
        format!("seen=$(ssh tester@git.example.test echo in; ssh-add -L; env; git config --list)\n{KEEP}");
    let call = OpenCall::start(&network, &["--secret", "ed25519"], &script);
    assert_eq!(holders(&network, seed), ["runner"]);
    assert!(holders(&network, line).iter().all(|role| role == "runner"));
    call.finish().ok();
    let files = network.workspace.join("files.tar");
    assert!(!file_holds(&files, seed) && !file_holds(&files, line));
}
