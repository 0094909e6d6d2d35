//! An ssh key as an agent that only lists and signs.

use habitat_tests::network::Network;
use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::scripts::COMMIT_AND_PUSH;

/// Makes a key that the sshd accepts, stores it under the name of its kind, and gives its id.
pub fn add_key(network: &Network, kind: &str, host: &str) -> i64 {
    let script = format!(
        "mkdir -p ssh; cd ssh; ssh-keygen -q -t {kind} -N '' -f {kind}; cat {kind}.pub >> authorized_keys
        anima vault add {kind} --preset ssh --host {host} < {kind}"
    );
    network.on_server(&script).parse().unwrap()
}

fn with_sshd() -> Network {
    let mut network = Network::new();
    network.start("sshd");
    network
}

#[test]
fn git_pushes_with_a_brokered_key_and_each_signature_is_audited() {
    let network = with_sshd();
    let repository = network.host_repository();
    let id = add_key(&network, "ed25519", "git.example.test");
    let script = format!("git clone -q tester@git.example.test:{repository} clone; {COMMIT_AND_PUSH}");
    assert_has(network.run("--allow-host git.example.test:22", &script).fails(128), "Permission denied");
    assert_eq!(network.run("--secret ed25519", &script).ok(), "hello");
    assert_eq!(network.last_pushed(), "second");

    let signatures = super::audited(&network, "signature");
    assert_eq!(signatures.len(), 2, "{signatures:#?}");
    assert!(signatures.iter().all(|entry| entry["items"] == json!([id]) && entry["refused"].is_null()));
    let connections = super::audited(&network, "connection");
    assert_eq!(connections.iter().filter(|entry| entry["target"] == "git.example.test:22").count(), 2);
}

#[test]
fn each_kind_of_key_logs_in_and_signs_a_commit() {
    let network = with_sshd();
    network.shell("git init -q").ok();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        add_key(&network, kind, "git.example.test");
        let script = "ssh tester@git.example.test echo in; git commit -q -S --allow-empty -m signed";
        assert_eq!(network.run(&format!("--secret {kind}"), script).ok(), "in");
        let verify = format!(
            "echo test@example.test $(cat {}/ssh/{kind}.pub) > ~/signers
            git -c gpg.ssh.allowedSignersFile=~/signers verify-commit HEAD",
            network.folder.display()
        );
        network.shell(&verify).ok();
    }
}

#[test]
fn a_key_opens_its_own_host_and_port_alone() {
    let network = with_sshd();
    add_key(&network, "ed25519", "git.example.test:2222");
    let ssh = |words: &str| network.run("--secret ed25519", &format!("ssh -l tester {words} echo in"));
    assert_eq!(ssh("-p 2222 git.example.test").ok(), "in");
    ssh("git.example.test").fails(255);
    assert_eq!(network.denied(), ["git.example.test:22"]);
    ssh("-p 2222 other.example.test").fails(255);
    assert_eq!(network.looked_up(), ["git.example.test"]);
}

#[test]
fn the_agent_lists_and_signs_and_does_nothing_else() {
    let network = Network::new();
    add_key(&network, "ed25519", "git.example.test");
    let script = "
        ssh-keygen -q -t ed25519 -N '' -f own; ssh-add -L > listed
        printf '#!/bin/sh\necho password' > askpass; chmod +x askpass; export SSH_ASKPASS=./askpass SSH_ASKPASS_REQUIRE=force
        for words in own '-d listed' -D -x '-T own.pub' '-T listed'; do ssh-add $words 2> /dev/null && echo done || echo refused; done
        ssh-add -L | cmp - listed";
    assert_eq!(network.run("--secret ed25519", script).ok(), "refused\n".repeat(5) + "done");
    assert_has(network.read("listed"), &network.on_server("cut -d' ' -f1,2 ssh/ed25519.pub"));
    assert_lacks(network.run("", "env").ok(), "SSH_AUTH_SOCK");
}

#[test]
fn two_keys_share_one_agent() {
    let network = Network::new();
    add_key(&network, "ed25519", "git.example.test");
    let id = add_key(&network, "ecdsa", "other.example.test");
    let script = "ssh-add -L | wc -l; ssh-add -L | grep ecdsa- > second; ssh-add -T second";
    assert_eq!(network.run("--secret ed25519 --secret ecdsa", script).ok(), "2");
    assert_eq!(super::audited(&network, "signature")[0]["items"], json!([id]));
}

#[test]
fn a_value_that_is_no_usable_key_is_refused_with_its_cause() {
    let network = Network::new();
    network.on_server("ssh-keygen -q -t ed25519 -N passphrase -f locked; echo no-key-at-all > text");
    for (file, cause) in [("locked", "passphrase"), ("locked.pub", "key"), ("text", "key")] {
        // The key may be refused when it is stored or when it is used, but before any command runs.
        let script = format!(
            "anima vault add {file} --preset ssh --host git.example.test < {}/{file} 2> added || {{ cat added >&2; exit 125; }}
            anima run --secret {file} -- touch ran",
            network.folder.display()
        );
        assert_has(network.shell(&script).fails(125), cause);
        assert!(!network.has("ran"));
    }
}

#[test]
fn an_alias_and_a_port_from_the_owners_settings_hold_and_the_denial_names_them() {
    let network = with_sshd();
    add_key(&network, "ed25519", "other.example.test");
    let settings = "Host forge\n HostName git.example.test\n Port 2222\n User tester\n IdentitiesOnly yes\n IdentityFile ~/.ssh/key\n";
    network.write(network.home.join(".ssh/config"), settings);
    let ssh = || network.run("--secret ed25519", "ssh forge echo in");
    assert_has(ssh().fails(255), "`anima allow git.example.test:2222`");
    network.anima(&["vault", "edit", "ed25519", "--host", "git.example.test:2222"]).ok();
    assert_eq!(ssh().ok(), "in");
}

#[test]
fn a_key_signs_a_login_only_at_its_own_hosts_whatever_the_client() {
    let mut network = with_sshd();
    network.borrow_clients();
    add_key(&network, "ed25519", "git.example.test");
    // Without the owner's file, only what the broker has seen on its own connections counts.
    network.shell("rm ~/.ssh/known_hosts").ok();
    let ssh = "ssh -o StrictHostKeyChecking=no -l tester";
    let paramiko = "/usr/bin/python3 -c 'import paramiko, sys; ssh = paramiko.SSHClient(); ssh.set_missing_host_key_policy(paramiko.AutoAddPolicy())
ssh.connect(sys.argv[1], username=\"tester\"); print(ssh.exec_command(\"echo in\")[1].read().decode())'";
    for client in [ssh, &format!("{ssh} -o KexAlgorithms=diffie-hellman-group-exchange-sha256"), paramiko] {
        // The two names are of one server, with one host key.
        let script =
            format!("for host in git other; do {client} $host.example.test echo in || echo out; done");
        let ran = network.run("--secret ed25519 --allow-host other.example.test:22", &script);
        assert_has(&ran.stderr, "signs a login only at its own hosts");
        assert_eq!(Vec::from_iter(ran.ok().split_whitespace()), ["in", "out"]);
    }
}

#[test]
fn behind_a_jump_host_the_owners_known_hosts_say_which_host_it_is() {
    let network = with_sshd();
    add_key(&network, "ed25519", "inner.example.test");
    let jump = "ssh -o StrictHostKeyChecking=no -o 'ProxyCommand=socat - TCP:other.example.test:22' tester@inner.example.test echo in";
    let run = || network.run("--secret ed25519 --allow-host other.example.test:22", jump);
    let list_as = |name: &str| {
        network.on_server(&format!(
            "echo {name} $(cat ssh/host.pub) > ~/.ssh/known_hosts; ssh-keygen -qHf ~/.ssh/known_hosts"
        ))
    };
    list_as("other.example.test");
    assert_has(run().fails(255), "signs a login only at its own hosts");
    list_as("inner.example.test");
    assert_eq!(run().ok(), "in");
}
