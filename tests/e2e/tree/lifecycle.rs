//! How the service starts, restarts its children, and stops.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use habitat_tests::{Owner, Ran, assert_has, is_alive, wait_for, wait_until};
use nix::sys::signal::{SIGKILL, SIGTERM};
use serde_json::json;

use super::support::{OpenCall, at_rest, inspect, observable_owner};

#[test]
fn a_home_has_one_service_and_another_home_has_its_own() {
    let (owner, neighbour) = (Owner::new(), Owner::new());
    let (url, supervisor) = (owner.serve(), owner.process("supervisor").pid);
    assert_eq!(owner.serve(), url);
    assert_has(owner.anima(&["service", "start", "--foreground", "--port", "0"]).fails(1), "already runs");
    assert_ne!(neighbour.serve(), url);
    neighbour.stop();
    assert_eq!(owner.process("supervisor").pid, supervisor);
    owner.jailed("true").ok();
}

#[test]
fn commands_that_start_the_service_at_once_all_succeed_and_share_it() {
    let owner = Owner::new();
    for round in 1..=3 {
        let start = |number: usize| {
            owner.command("anima").args(["run", "--", "echo", &number.to_string()]).spawn().unwrap()
        };
        for (number, client) in (0..8).map(start).collect::<Vec<_>>().into_iter().enumerate() {
            assert_eq!(Ran::of(client).ok(), number.to_string());
        }
        assert_eq!(owner.log().matches("ready, with no TCP listener").count(), round);
        owner.stop();
    }
}

#[test]
fn a_home_may_have_a_longer_path_than_a_socket() {
    let mut owner = Owner::new();
    owner.habitat = owner.home.join("long".repeat(40));
    owner.set_env("FREEANIMA_HOME", owner.habitat.display().to_string());
    assert_eq!(owner.jailed("echo reached").ok(), "reached");
    assert_eq!(owner.http(&[]).shell("echo reached")["text"], "reached\n");
    assert!(owner.habitat.join("run/cli.sock").exists());
}

/// How many TCP sockets the service's processes hold.
fn tcp_sockets(owner: &Owner) -> usize {
    let tables =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let inodes =
        tables.iter().flat_map(|table| table.lines()).filter_map(|line| line.split_whitespace().nth(9));
    let all: Vec<_> = inodes.map(|inode| format!("socket:[{inode}]")).collect();
    at_rest(owner).iter().flat_map(inspect::descriptors).filter(|target| all.contains(target)).count()
}

#[test]
fn a_service_started_on_demand_has_no_tcp_listener() {
    let owner = observable_owner();
    assert_ne!(tcp_sockets(&owner), 0);
    owner.stop();
    owner.shell("unshare --user --map-current-user anima run -- true").ok();
    assert_eq!(tcp_sockets(&owner), 0);
    assert_eq!(owner.anima(&["service", "status", "--json"]).json()["url"], json!(null));
}

#[test]
fn service_start_takes_over_from_a_service_on_demand_once_its_calls_have_ended() {
    let owner = Owner::new();
    let (call, on_demand) = (OpenCall::start(&owner, &[], "echo whole"), owner.process("supervisor"));
    owner.write("notices", "");
    let script = "exec anima service start --port 0 --json 2> notices";
    let mut start = owner.command("bash").args(["-c", script]).spawn().unwrap();
    wait_until("the notice", || owner.read("notices").contains("waiting for the running calls"));
    assert!(start.try_wait().unwrap().is_none() && is_alive(call.command.pid));
    assert_eq!(call.finish().ok(), "whole");
    let status = Ran::of(start).json();
    assert_has(status["url"].as_str().unwrap(), "http://127.0.0.1:");
    assert_ne!(status["pid"], on_demand.pid);
}

#[test]
fn each_dead_child_is_restarted_behind_the_same_address() {
    let owner = Owner::new();
    let (http, supervisor) = (owner.http(&[]), owner.process("supervisor").pid);
    for role in ["gateway", "warden", "vault-keeper", "runner", "jail"] {
        let victim = owner.process(role);
        victim.signal(SIGKILL);
        wait_until("it to be reaped", || victim.status("State").is_none());
        wait_until("a call to succeed", || {
            http.try_call("terminal_run", json!({ "command": "true" })).body["is_error"] == false
        });
        at_rest(&owner);
        assert_eq!(owner.process("supervisor").pid, supervisor);
    }
}

#[test]
fn a_child_that_keeps_failing_is_restarted_with_growing_pauses_until_it_works() {
    let (owner, failures) = (Owner::new(), 6);
    owner.serve();
    let set_key_mode = |mode| {
        fs::set_permissions(owner.habitat.join("vault/agent-machine.key"), Permissions::from_mode(mode))
            .unwrap();
    };
    set_key_mode(0o644);
    let (keeper, start) = (owner.process("vault-keeper"), Instant::now());
    keeper.signal(SIGKILL);
    wait_until("the failures", || owner.log().matches("has mode 644").count() >= failures);
    // Only a lower bound, so that a slow machine cannot fail it.
    assert!(start.elapsed() >= Duration::from_millis(50 + 100 + 200 + 400 + 800));
    set_key_mode(0o600);
    assert_eq!(owner.jailed("echo back").ok(), "back");
}

#[test]
fn sigterm_lets_a_running_call_finish_and_refuses_a_new_one() {
    let owner = Owner::new();
    let http = owner.http(&[]);
    let (call, tree) = (OpenCall::start(&owner, &[], "echo whole"), owner.processes());
    tree[0].signal(SIGTERM);
    let try_run = |command| http.try_call("terminal_run", json!({ "command": command }));
    wait_for("the warden to hear of it", || (try_run("true").status != 200).then_some(()));
    assert_has(try_run("touch started").fails(503), "stopping");
    assert_has(owner.jailed("touch started").fails(125), "stopping");
    assert_eq!(call.finish().ok(), "whole");
    wait_until("every process to end", || tree.iter().all(|process| !is_alive(process.pid)));
    assert!(!owner.has("started") && !owner.habitat.join("run/cli.sock").exists());
    owner.anima(&["service", "status"]).fails(3);
}

#[test]
fn a_call_that_outlasts_the_drain_is_stopped_and_recorded() {
    let owner = Owner::new();
    let call = OpenCall::start(&owner, &[], "trap '' TERM");
    owner.stop();
    assert!(!is_alive(call.command.pid));
    assert_has(call.finish().fails(125), "stopped with the service");
    assert_eq!(owner.anima(&["audit", "list", "--limit", "1", "--json"]).json()[0]["status"], "stopped");
}
