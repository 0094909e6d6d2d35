//! A command has its own caller's priority, processors and limits, whoever has started the service.

use habitat_tests::{Owner, Ran, assert_has, assert_lacks, is_alive};
use serde_json::json;

use super::support::{OpenCall, result_over_mcp};

/// The profile sets the limit on processes.
const SHOW: &str = "nice; ionice; chrt -p $$ | cut -d: -f2; grep Cpus_allowed_list /proc/self/status
    grep -v processes /proc/self/limits";
/// Lowers every priority and limit that needs no privilege to lower.
const LOWERED: &str = "ulimit -f 4096 -n 512 -v 60000000 -t 600 -s 4096
    processor=$(taskset -pc $$ | grep -o '[0-9]*$'); exec nice -n 7 ionice -c 3 chrt --batch 0 taskset -c $processor";

fn showing_owner() -> Owner {
    let owner = Owner::new();
    owner.write("show", SHOW);
    owner
}

/// Returns the notices of `anima run`.
#[track_caller]
fn assert_same_in_the_jail(owner: &Owner, prefix: &str) -> String {
    let jailed = owner.shell(&format!("{prefix} anima run -- bash show"));
    let notices = jailed.stderr.clone();
    assert_eq!(jailed.ok(), owner.shell(&format!("{prefix} bash show")).ok());
    notices
}

#[test]
fn each_command_gets_its_callers_limits_whoever_started_the_service() {
    for order in [[LOWERED, "", LOWERED], ["", LOWERED, ""]] {
        let owner = showing_owner();
        for prefix in order {
            assert_eq!(assert_same_in_the_jail(&owner, prefix), "");
        }
    }
}

#[test]
fn token_agent_and_reduced_jail_commands_get_their_callers_limits() {
    let owner = showing_owner();
    owner.serve_without_user_namespaces();
    let token = owner.token(&[]);
    assert_same_in_the_jail(&owner, &format!("export FREEANIMA_TOKEN={token}; {LOWERED}"));
    assert_has(
        result_over_mcp(&owner, "nice -n 7", "echo nice=$(nice)").join().unwrap().to_string(),
        &niced(7),
    );
    // A token's calls do not get the limits of the process that made the token.
    let http =
        habitat_tests::Http::new(owner.serve(), owner.shell("nice -n 7 anima token create --name t").ok());
    assert_has(
        http.text("terminal_run", json!({ "command": "echo nice=$(nice)", "shell": true })),
        &niced(0),
    );
}

fn niced(by: i32) -> String {
    format!("nice={}", (rustix::process::getpriority_process(None).unwrap() + by).min(19))
}

#[test]
fn a_limit_that_can_be_raised_needs_no_new_service() {
    let owner = showing_owner();
    let soft = "ulimit -S -f 1024 -n 200 -t 100; exec taskset -c $(taskset -pc $$ | grep -o '[0-9]*$')";
    assert_same_in_the_jail(&owner, soft);
    let warden = owner.process("warden");
    assert_eq!(assert_same_in_the_jail(&owner, ""), "");
    assert_eq!(owner.shell("anima run -- head -c 8M /dev/urandom | wc -c").ok(), "8388608");
    assert!(is_alive(warden.pid));
}

#[test]
fn a_service_in_use_is_not_replaced_and_says_what_it_cannot_give() {
    let owner = showing_owner();
    let mut first = owner.command("bash");
    first.args(["-c", "ulimit -f 40000; exec nice -n 7 anima run -- cat"]);
    let first = first.stdin(std::process::Stdio::piped()).spawn().unwrap();
    owner.process("cat");
    let second = owner.jailed("true");
    assert_has(&second.stderr, "commands get nice");
    assert_has(&second.stderr, "at most 40960000 bytes in a file, not unlimited (ulimit -f)");
    second.ok();
    Ran::of(first).ok();
    assert_eq!(assert_same_in_the_jail(&owner, ""), "");
}

#[test]
fn a_service_that_the_owner_has_started_stays() {
    let owner = Owner::new();
    owner.shell("nice -n 7 anima service start --port 0").ok();
    let warden = owner.process("warden");
    assert_has(owner.jailed("true").fails(0), "commands get nice");
    assert_eq!(owner.shell("nice -n 7 anima run -- true").fails(0), "");
    assert_lacks(OpenCall::start(&owner, &[], "").finish().fails(0), "ulimit");
    assert!(is_alive(warden.pid));
}

#[test]
fn a_file_size_limit_binds_the_command_and_never_kills_the_warden() {
    let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
    let limited = |script: &str| owner.shell(&format!("ulimit -f 1024; {script}"));
    limited("anima run -- sh -c 'exec head -c 2M /dev/zero > big'").fails(128 + libc::SIGXFSZ);
    assert_eq!(owner.read("big").len(), 1 << 20);
    let warden = owner.process("warden");
    let flood = limited("anima run -- head -c 8M /dev/urandom > /dev/null");
    assert_has(flood.fails(0), "cannot write a file past 1048576 bytes (ulimit -f)");
    assert!(is_alive(warden.pid));

    assert_eq!(owner.shell("anima run -- head -c 8M /dev/urandom | wc -c").ok(), "8388608");
    owner.anima(&["audit", "verify"]).ok();
    assert_lacks(owner.log(), "SIGXFSZ");
}

#[test]
fn a_service_that_cannot_start_under_a_limit_names_it() {
    let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
    assert_has(owner.shell("ulimit -f 1; anima run -- true").fails(125), "(ulimit -f)");
    assert_has(owner.shell("ulimit -n 40; anima run -- true").fails(125), "(ulimit -Hn)");
    owner.jailed("true").ok();
    owner.shell("ulimit -f 1 -n 40; anima run -- true").ok();
}
