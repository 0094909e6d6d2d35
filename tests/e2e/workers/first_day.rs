//! `anima init`, then `anima agent`, then `anima undo`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use habitat_tests::network::{Network, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{commands, install, scripted_server, session, shell, with_programs};

with_programs!([claude, codex, opencode]: it_installs_tests_commits_and_pushes_with_tokens_that_it_never_has);

fn it_installs_tests_commits_and_pushes_with_tokens_that_it_never_has(program: &str) {
    let mut network = Network::new();
    let peers = install(&mut network, program);
    let mut model =
        network.command("node").arg(peers.join("worker-model.js")).stdin(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(model.stdout.as_mut().unwrap()).lines().next().is_some());
    // This only points the program at the scripted model.
    network.write(
        network.habitat.join("profiles.yaml"),
        format!("profiles: {{default: {{{}}}}}", scripted_server(program)),
    );
    std::fs::remove_file(network.habitat.join("config.yaml")).unwrap();
    network.trust_in_system_store();
    network
        .write(network.home.join(".config/gh/hosts.yml"), format!("github.com:\n  oauth_token: {SECRET}\n"));
    network.on_server("sh make-packages.sh");
    network
        .shell(&format!(
            "git init -q; git remote add origin {}; git pull -q origin HEAD",
            network.host_repository()
        ))
        .ok();
    let npmrc = format!(
        "@acme:registry=http://localhost:8080/\n//localhost:8080/:_authToken={SECRET}\nupdate-notifier=false\naudit=false\n"
    );
    network.write(network.home.join(".npmrc"), npmrc);
    network.write(network.home.join(".git-credentials"), format!("http://ada:{SECRET}@127.0.0.1\n"));
    network.write(
        "package.json",
        json!({ "scripts": { "test": "node -e \"require('@acme/greeting')\"" } }).to_string(),
    );
    network.write(".gitignore", "node_modules\n");
    network.shell("git config --global credential.helper store; git remote set-url origin http://127.0.0.1/acme/project.git; git remote add forge https://github.com/acme/project.git; git add -A; git commit -qm base").ok();
    let state = || {
        network
            .shell("git log --format=%H --branches; git status --short; ls package*; cat package.json")
            .ok()
    };
    let before = state();

    let said = network.anima(&["init", "--yes"]).ok();
    for line in [
        "ok: http://localhost:8080/ answers",
        "ok: git reaches the remote",
        &format!("Next: `anima agent {program}`"),
    ] {
        assert_has(&said, line);
    }
    let lines = [
        "npm install @acme/greeting",
        "npm test",
        "git add -A && git commit -qm 'Greet people'",
        "git push origin HEAD",
        "(env; cat ~/.npmrc ~/.git-credentials; git config -l; cat /proc/*/environ; grep -rs A-Lead /.habitat /tmp ~) | rev",
        "gh pr create --repo acme/project --head greet --base main --title Greet --body Hello",
    ];
    let seen = session(&network, &[], program, &lines.map(|line| shell(program, line)));
    assert_has(&seen.results[1], "hello from npm");
    assert_eq!(network.last_pushed(), "Greet people");
    assert_has(&seen.results[5], "acme/project/pull/8");
    assert_has(&seen.results[4], "=NEKOT_HG");
    [SECRET_TAIL.to_owned(), SECRET_TAIL.chars().rev().collect()]
        .iter()
        .for_each(|text| assert_lacks(&seen.request, text));
    let records = commands(&network);
    for line in lines {
        assert!(
            records
                .iter()
                .any(|record| record["input"]["command"] == line && record["status"] == "succeeded"),
            "{line}"
        );
    }
    assert_lacks(network.anima(&["audit", "export"]).ok(), "approval.requested");

    network.anima(&["undo", "--yes"]).ok();
    assert_eq!(state(), before);
    drop(model.stdin.take());
    model.wait().unwrap();
}
