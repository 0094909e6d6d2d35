//! What an agent may push.

use habitat_tests::network::Network;
use habitat_tests::{Http, assert_has, wait_for};
use serde_json::{Value, json};

/// The workspace is a clone, and the remote's default branch is `main`.
fn with_clone() -> (Network, Http) {
    let network = Network::new();
    let repository = network.host_repository();
    network.add_item("token", "--host git.example.test");
    let prepare = format!(
        "git clone -q {repository} clone; git -C {repository} config receive.denyDeleteCurrent ignore
        git -C {repository} config receive.advertisePushOptions true
        git -C clone remote set-url origin https://git.example.test/acme/project.git"
    );
    network.shell(&prepare).ok();
    let http = network.http(&[]);
    (network, http)
}

fn as_agent(http: &Http, script: &str) -> Value {
    let command =
        format!("set -e; cd clone; commit() {{ git commit -q --allow-empty -m \"$*\"; }}; {script}");
    http.call("terminal_run", json!({ "command": command, "shell": true, "secrets": [{ "id": "token" }] }))["result"].clone()
}

#[test]
fn a_push_that_drops_nothing_from_the_default_branch_is_not_asked_about() {
    let (network, http) = with_clone();
    // Long, like messages make git send commits as deltas. The last two are on the remote before `main` moves.
    let script = "for n in $(seq 20); do commit $(seq 200) $n; done; git push -q -o note
        commit fix; commit release; git tag -am one v1; git push -q --follow-tags
        head -c 5M /dev/urandom > large; git add large; commit large; git push -q
        git switch -qc topic; commit one; git push -q origin topic; git commit -q --allow-empty --amend -m two; git push -qf origin topic
        commit three; git push -q origin topic topic:spare; git push -q origin topic:main; git push -q origin :spare
        commit four; git push -q origin topic; git switch -q --orphan other; commit root; git merge -q --allow-unrelated-histories -m merged topic
        git push -q origin other:main";
    let result = as_agent(&http, script);
    assert_eq!((&result["exit_code"], network.last_pushed().as_str()), (&json!(0), "merged"), "{result:#}");
    assert_eq!(network.approvals(), [] as [Value; 0]);
    // The owner's own command is the approval.
    network.run("--secret token", "git -C clone push -qf origin topic:main").ok();
    assert_eq!(network.last_pushed(), "four");
}

#[test]
fn a_push_that_rewrites_or_deletes_the_default_branch_waits_for_the_owner() {
    let (network, http) = with_clone();
    let answered = |script: &str, shown: &str, answer: &str| {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| as_agent(&http, script));
            let approval = wait_for("the request", || network.approvals().pop());
            let id = approval["id"].to_string();
            assert_has(network.anima(&["approvals", "show", &id]).ok(), shown);
            assert_has(network.anima(&["approvals", "allow", &id, "--always"]).stderr, "this one request");
            network.anima(&["approvals", answer, &id]).ok();
            call.join().unwrap()
        })
    };
    let (rewrite, shown) =
        ("git commit -q --amend -m new; git push -qf", "overwrite main of git.example.test/acme/project.git");
    assert_has(answered(rewrite, shown, "deny")["denials"].to_string(), "the owner has denied this push");
    assert_eq!(network.last_pushed(), "first");
    assert_eq!(answered(rewrite, shown, "allow")["exit_code"], 0);
    assert_eq!(network.last_pushed(), "new");

    // The remote has all that this brings, and it still drops a commit.
    assert_eq!(as_agent(&http, "commit last; git push -q")["exit_code"], 0);
    assert_ne!(answered("git push -qf origin HEAD~:main", shown, "deny")["exit_code"], 0);
    assert_ne!(
        answered("git push -q origin :main HEAD:refs/heads/new", "delete main", "deny")["exit_code"],
        0
    );
    assert_eq!(network.last_pushed(), "last");
    let packed = "echo 0000 | gzip | curl -sS -u a:$TOKEN -H Content-Encoding:gzip --data-binary @- $(git remote get-url origin)/git-receive-pack";
    assert_has(as_agent(&http, packed)["denials"].to_string(), "cannot be checked");
    let zeros = "0".repeat(40);
    let blind = format!(
        "printf '0065{zeros} {zeros} refs/heads/main0000' | curl -sS -u a:$TOKEN --data-binary @- $(git remote get-url origin)/git-receive-pack"
    );
    assert_has(as_agent(&http, &blind)["denials"].to_string(), "without naming its commit");
}

#[test]
fn a_rules_push_list_limits_the_refs() {
    let (network, _http) = with_clone();
    network.set_rules(r#"{allow: [{host: git.example.test, push: ["refs/heads/agent/*"]}]}"#);
    assert_has(network.anima(&["why", "git.example.test"]).ok(), "pushes: refs/heads/agent/*");
    let push = |refs: &str| {
        network.run(
            "--secret token",
            &format!("cd clone; git commit -q --allow-empty -m new; git fetch -q; git push -q origin {refs}"),
        )
    };
    push("HEAD:refs/heads/agent/fix").ok();
    for refs in ["main", "HEAD:refs/heads/agent/fix HEAD:refs/tags/v1"] {
        assert_has(push(refs).fails(1), "push to refs/heads/agent/*, or");
    }
    let refs = network.on_server("git -C git/acme/project.git for-each-ref --format='%(refname) %(subject)'");
    assert_eq!(refs, "refs/heads/agent/fix new\nrefs/heads/main first");
}
