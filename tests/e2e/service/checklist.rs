//! The first-deployment checklist of `anima doctor`.

use habitat_tests::{Owner, StoreKind, assert_has, assert_lacks};

/// What doctor warns of: each check's name and detail.
fn warnings(owner: &Owner, flags: &[&str]) -> String {
    let checks = owner.anima(&[&["doctor", "--json"], flags].concat()).json();
    let bad = checks.as_array().unwrap().iter().filter(|check| check["state"] != "ok");
    bad.map(|check| format!("{}: {}\n", check["name"].as_str().unwrap(), check["detail"].as_str().unwrap()))
        .collect()
}

#[test]
fn each_item_warns_until_it_is_done() {
    let owner = Owner::on(StoreKind::Sqlite);
    assert_has(warnings(&owner, &[]), "master password: not checked");
    owner.serve();
    let servers = |text| owner.anima_with_input(&["config", "set", "mcp_servers"], text).ok();
    servers("docs: {command: docs-server}\nold: {command: x, enabled: false}");
    owner.shell("git init -q; echo A=b > .env; git add .env; chmod 755 ~/.anima").ok();
    owner.shell("git init -q ~/dots; cd ~/dots; touch anima.yaml; git add .; ln -s $PWD/anima.yaml ~/.anima/config.yaml").ok();
    let warned = warnings(&owner, &[]);
    for part in [
        "home: ",
        "password: not set",
        "now: mcp_servers.docs\n",
        "backup: none",
        "anima.yaml and ",
        "project/.env",
    ] {
        assert_has(&warned, part);
    }

    owner.anima_with_input(&["vault", "passwd"], "a long master password").ok();
    owner.anima_with_input(&["backup", "backup.age"], "a long passphrase").ok();
    owner.shell("git rm -q --cached .env; git -C ~/dots rm -q --cached anima.yaml").ok();
    assert_eq!(warnings(&owner, &["--fix", "--reviewed"]), "");
    assert_eq!(warnings(&owner, &[]), "");

    servers("docs: {command: another-program}");
    owner.shell("touch -d '31 days ago' ~/.anima/last-backup").ok();
    let listen = |more| {
        owner.write(owner.habitat.join("config.yaml"), format!("http: {{host: 0.0.0.0, {more}}}"));
        warnings(&owner, &[])
    };
    assert_has(listen(""), "listener: 0.0.0.0 is not a loopback address");
    assert_has(listen("allow_unencrypted: true"), "listener: with http.allow_unencrypted");
    assert_lacks(listen("tls: {enabled: true}"), "listener");
    owner.write(owner.habitat.join("config.yaml"), "database: {url: 'postgres://a:fake-pass@localhost/b'}\n");
    let warned = warnings(&owner, &[]);
    for part in ["servers: not reviewed", "backup: the last is 31 days old", "secrets: config.yaml holds"] {
        assert_has(&warned, part);
    }
    assert_lacks(warned, "fake-pass");
}
