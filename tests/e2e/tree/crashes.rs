//! SIGKILL of each process in turn, in the middle of a call.

use std::io::Write;
use std::process::Stdio;
use std::thread;

use habitat_tests::{Http, Owner, Process, Ran, assert_has, is_alive, on_both_stores, wait_for, wait_until};
use nix::sys::signal::SIGKILL;
use serde_json::{Value, json};

use super::support::{at_rest, call_running, with_role};

const HOOK: &str = ".git/hooks/pre-commit";
/// Plants a hook, leaves a process in its own session, and ignores the signals that ask it to exit.
const SCRIPT: &str =
    "trap '' TERM HUP; echo 'echo planted' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    (setsid sleep 600 &); exec tail -f /dev/null";

/// A service that has acknowledged a write of each kind.
struct Fixture {
    owner: Owner,
    http: Http,
    revoked: String,
    earlier_call: Value,
}

impl Fixture {
    fn new(owner: Owner) -> Self {
        owner.shell("git init -q").ok();
        let (http, revoked) = (owner.http(&[]), owner.http(&[]).token);
        let tokens = owner.anima(&["token", "list", "--json"]).json();
        let newest =
            tokens.as_array().unwrap().iter().filter_map(|token| token["id"].as_i64()).max().unwrap();
        owner.anima(&["token", "revoke", &newest.to_string()]).ok();
        owner.add_secret("kept", "hunter2-5c1d0e9b7a");
        let earlier_call = http.shell("echo earlier")["call_id"].clone();
        Self { owner, http, revoked, earlier_call }
    }

    /// Waits for the script's last step, and gives its call's processes.
    fn running_call(&self) -> Vec<Process> {
        let call = wait_for("both commands", || {
            Some(call_running(&self.owner, "tail")).filter(|call| call.iter().any(|one| one.title == "sleep"))
        });
        assert!(self.owner.has(HOOK));
        call
    }

    fn kill(&self, role: &str, call: &[Process]) {
        with_role(call, role).next().cloned().unwrap_or_else(|| self.owner.process(role)).signal(SIGKILL);
    }

    fn assert_recovers(&self, call: &[Process]) {
        let owner = &self.owner;
        // Before any command that could start the service again.
        wait_until("the call's processes to end", || call.iter().all(|process| !is_alive(process.pid)));
        let id = call[0].call.unwrap();
        let status = wait_for("the call's end in the audit", || {
            let shown = owner.anima(&["audit", "show", &id.to_string(), "--json"]);
            let status = (shown.status == 0).then(|| shown.json()["record"]["status"].clone());
            status.filter(|status| status != "running")
        });
        assert!(status == "interrupted" || status == "stopped", "{status}");

        assert!(!owner.has(HOOK));
        let approvals = owner.anima(&["approvals", "list", "--json"]).json();
        let [approval] = &approvals.as_array().unwrap()[..] else { panic!("{approvals:#}") };
        assert_eq!(approval["call_id"], id);
        assert_has(approval["change"]["path"].as_str().unwrap(), HOOK);

        assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "hunter2-5c1d0e9b7a");
        let earlier = owner.anima(&["audit", "show", &self.earlier_call.to_string(), "--json"]).json();
        assert_eq!(
            (&earlier["stdout"], &earlier["record"]["status"]),
            (&json!("earlier\n"), &json!("succeeded"))
        );
        let url = owner.serve();
        let list_tools = |token: &str| Http::new(url.clone(), token.to_owned()).get("tools/list").status;
        wait_until("the token to be honoured", || list_tools(&self.http.token) == 200);
        assert_eq!(list_tools(&self.revoked), 401);
        owner.anima(&["audit", "verify"]).ok();

        owner.anima(&["approvals", "allow", &approval["id"].to_string()]).ok();
        assert_eq!(owner.read(HOOK), "echo planted\n");
    }
}

fn kill_under_anima_run(owner: Owner, victim: &str) {
    let fixture = Fixture::new(owner);
    let mut client =
        fixture.owner.command("anima").args(["run", "--", "bash", "-c", SCRIPT]).spawn().unwrap();
    let call = fixture.running_call();
    if victim == "client" {
        client.kill().unwrap();
        Ran::of(client).fails(-1);
    } else {
        fixture.kill(victim, &call);
        assert_has(Ran::of(client).fails(125), "anima: ");
    }
    fixture.assert_recovers(&call);
}

fn kill_under_an_http_call(owner: Owner, victim: &str) {
    let fixture = Fixture::new(owner);
    let http = fixture.http.clone();
    let caller =
        thread::spawn(move || http.try_call("terminal_run", json!({ "command": SCRIPT, "shell": true })));
    let call = fixture.running_call();
    fixture.kill(victim, &call);
    let response = caller.join().unwrap();
    assert!(matches!(response.status, 0 | 503) || response.body["is_error"] == true, "{response:?}");
    fixture.assert_recovers(&call);
}

fn kill_under_either_caller(owner: Owner, victim: &str) {
    kill_under_anima_run(Owner::on(owner.store_kind()), victim);
    kill_under_an_http_call(owner, victim);
}

fn kill_with_the_reduced_jail(victim: &str) {
    let owner = Owner::new();
    owner.serve_without_user_namespaces();
    kill_under_anima_run(owner, victim);
}

fn a_killed_supervisor_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_either_caller(owner, "supervisor");
}

fn a_killed_gateway_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_an_http_call(owner, "gateway");
}

fn a_killed_warden_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_either_caller(owner, "warden");
}

fn a_killed_vault_keeper_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_either_caller(owner, "vault-keeper");
}

fn a_killed_runner_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_either_caller(owner, "runner");
}

fn a_killed_jail_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_either_caller(owner, "jail");
}

fn a_killed_client_leaves_no_command_and_loses_nothing(owner: Owner) {
    kill_under_anima_run(owner, "client");
}

#[test]
fn the_reduced_jail_ends_its_command_whichever_process_is_killed() {
    ["supervisor", "warden", "runner", "jail", "client"].into_iter().for_each(kill_with_the_reduced_jail);
}

#[test]
fn the_supervisor_spares_a_child_that_no_jail_started() {
    let owner = Owner::new();
    let script = "echo 0 > /proc/sys/user/max_user_namespaces
        cat <&0 & exec anima service start --foreground --port 0";
    let mut command = owner.command("unshare");
    command.args(["--user", "--map-current-user", "--keep-caps", "bash", "-ec", script]);
    let mut service = command.stdin(Stdio::piped()).spawn().unwrap();
    owner.process("anima: runner ready");
    owner.jailed("true").ok();
    at_rest(&owner);
    writeln!(service.stdin.take().unwrap(), "still here").unwrap();
    owner.stop();
    assert_eq!(Ran::of(service).ok(), "still here");
}

#[test]
fn a_killed_supervisor_takes_every_process_with_it() {
    let owner = Owner::new();
    owner.serve();
    let tree = at_rest(&owner);
    assert!(tree.iter().all(|process| is_alive(process.pid)));
    tree[0].signal(SIGKILL);
    wait_until("every process to end", || tree.iter().all(|process| !is_alive(process.pid)));
    owner.anima(&["service", "status"]).fails(3);
}

fn every_write_that_was_acknowledged_before_a_crash_is_there_after_it(owner: Owner) {
    for victim in ["warden", "vault-keeper", "supervisor"] {
        owner.serve();
        let process = owner.process(victim);
        let script = format!(
            "for n in $(seq 1000); do
                echo value-of-{victim}-$n | anima vault add {victim}-$n > /dev/null && echo $n >> {victim}
                [ ! -e {victim}.enough ] || exit 0
            done"
        );
        owner.write(victim, "");
        let writer = owner.command("bash").args(["-c", &script]).spawn().unwrap();
        wait_until("some writes", || owner.read(victim).lines().count() >= 3);
        process.signal(SIGKILL);
        owner.write(format!("{victim}.enough"), "");
        Ran::of(writer).ok();
        for n in owner.read(victim).lines() {
            let get = || owner.anima(&["vault", "get", &format!("{victim}-{n}")]);
            let value = wait_for("the item", || Some(get()).filter(|ran| ran.status == 0)).ok();
            assert_eq!(value, format!("value-of-{victim}-{n}"));
        }
        owner.anima(&["audit", "verify"]).ok();
    }
}

on_both_stores!(
    a_killed_supervisor_leaves_no_command_and_loses_nothing,
    a_killed_gateway_leaves_no_command_and_loses_nothing,
    a_killed_warden_leaves_no_command_and_loses_nothing,
    a_killed_vault_keeper_leaves_no_command_and_loses_nothing,
    a_killed_runner_leaves_no_command_and_loses_nothing,
    a_killed_jail_leaves_no_command_and_loses_nothing,
    a_killed_client_leaves_no_command_and_loses_nothing,
    every_write_that_was_acknowledged_before_a_crash_is_there_after_it,
);
