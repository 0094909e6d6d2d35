//! Several services on one PostgreSQL database.

use std::thread;

use habitat_tests::{Cluster, Http, Owner, StoreKind, assert_has, assert_lacks, wait_for, wait_until};
use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::{Value, json};

use super::refusal;
use crate::jobs::events::Stream;
use crate::jobs::{UNTIL_GO, ends, show, statuses, submit};

const TICK: &str = "while echo >> ticks; do sleep 0.02; done";

fn two_services() -> (Owner, Owner) {
    let first = Owner::on(StoreKind::Postgres);
    let second = first.further_service("");
    (first, second)
}

/// Returns a job that runs on the service that it was submitted to, since the other lacks its profile.
fn start_on(owner: &Owner, script: &str) -> i64 {
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {own: {}}");
    let id =
        owner.anima(&["job", "submit", "--profile", "own", "--", "sh", "-c", script]).ok().parse().unwrap();
    wait_until("its start", || show(owner, id)["status"] == "running");
    id
}

fn is_ticking(owner: &Owner) -> bool {
    let ticks = || std::fs::read(owner.workspace.join("ticks")).unwrap_or_default();
    let before = ticks();
    thread::sleep(std::time::Duration::from_millis(300));
    ticks() != before
}

#[test]
fn a_service_joins_with_the_machine_key_and_a_copy_of_a_home_waits_for_its_original() {
    let (first, copy) = (Owner::on(StoreKind::Postgres), Owner::on(StoreKind::Sqlite));
    first.add_secret("kept", "value-5d02c7");
    copy.write(copy.habitat.join("config.yaml"), first.read(first.habitat.join("config.yaml")));
    assert_has(refusal(&copy), "the machine key");
    first.stop();
    copy.shell(&format!("cp -p {}/vault/* ~/.anima/vault", first.habitat.display())).ok();
    first.serve();
    assert_has(refusal(&copy), "two copies of a home");

    let second = first.further_service("");
    assert_eq!(second.anima(&["service", "status", "--json"]).json()["service"], 1);
    assert_eq!(second.anima(&["run", "--secret", "T=kept", "--", "printenv", "T"]).ok(), "***");
    assert_has(first.anima(&["vault", "rotate-key"]).fails(1), "stop the others");
    first.stop();
    assert_eq!(copy.anima(&["vault", "get", "kept"]).ok(), "value-5d02c7");
    copy.anima(&["audit", "verify"]).ok();

    second.stop();
    copy.anima(&["vault", "rotate-key"]).ok();
    assert_has(refusal(&second), "is not the key that this store was sealed with");
}

#[test]
fn both_work_off_one_queue_and_one_stream_has_it_all_in_order() {
    let (first, second) = two_services();
    let http = first.http(&[]);
    let through_the_second = Http::new(second.serve(), http.token.clone());
    let stream = Stream::open(&through_the_second, Some(0));
    let ids =
        Vec::from_iter((0..12).map(|number| submit(&http, &format!("echo >> ran-{number}; {UNTIL_GO}"))));
    // One service runs four jobs of a caller.
    wait_until("eight to run", || (0..8).all(|number| first.has(format!("ran-{number}"))));
    let call = show(&first, ids[0])["attempts"][0]["call_id"].to_string();
    for owner in [&first, &second] {
        assert_eq!(owner.anima(&["audit", "show", &call, "--json"]).json()["record"]["status"], "running");
    }
    first.write("go", "");
    let services =
        Vec::from_iter(ids.iter().map(|id| ends(&second, *id, "succeeded")["attempts"][0]["service"].take()));
    assert!(services.contains(&json!(0)) && services.contains(&json!(1)));
    assert!((0..12).all(|number| first.read(format!("ran-{number}")) == "\n"));

    let ended = stream.filter(|event| event["kind"] == "job.ended").take(12);
    let ended = Vec::from_iter(ended.map(|event| event["id"].as_i64().unwrap()));
    assert!(ended.len() == 12 && ended.is_sorted_by(|one, next| one < next));
    let keyed = |http: &Http| {
        http.post("jobs/submit", json!({ "command": "true", "idempotency_key": "k" })).ok()["id"].take()
    };
    thread::scope(|scope| {
        let [one, other] = [&http, &through_the_second].map(|http| scope.spawn(|| keyed(http)));
        assert_eq!(one.join().unwrap(), other.join().unwrap());
    });
}

#[test]
fn each_has_its_own_chain_and_checks_both() {
    let (first, second) = two_services();
    thread::scope(|scope| {
        for owner in [&first, &second] {
            scope.spawn(|| (0..5).for_each(|_| drop(owner.jailed("echo a").ok())));
        }
    });
    first.jailed("true").ok();
    second.jailed("true").ok();
    let faults = |owner: &Owner| owner.anima(&["audit", "verify"]).stdout;
    [&first, &second].iter().for_each(|owner| drop(owner.anima(&["audit", "verify"]).ok()));

    let moved = first.sql_number("SELECT min(id) FROM audit WHERE service = 1 AND kind = 'call'");
    first.sql(&format!("UPDATE audit SET service = 2 WHERE id = {moved}"));
    assert_has(faults(&first), &format!("{moved} was edited"));
    first.sql(&format!("UPDATE audit SET service = 1 WHERE id = {moved}"));

    // The other service appends past the removed entries, and the service that lost them still notices.
    [&first, &second].iter().for_each(|owner| owner.stop());
    let cut = first.sql_number("SELECT max(id) FROM audit");
    first.sql(&format!("DELETE FROM audit WHERE id = {cut}"));
    first.jailed("true").ok();
    assert_has(faults(&second), &format!("{cut} was edited"));
    second.jailed("true").ok();
    first.anima(&["audit", "verify"]).fails(1);
}

#[test]
fn one_pauses_and_cancels_what_the_other_runs_and_a_revocation_reaches_both() {
    let (first, second) = two_services();
    let id = start_on(&second, TICK);
    first.anima(&["job", "pause", "1"]).ok();
    wait_until("the pause", || !is_ticking(&first));
    first.anima(&["job", "resume", "1"]).ok();
    wait_until("it to go on", || is_ticking(&first));
    assert_eq!(first.anima(&["job", "cancel", "1"]).ok(), "job 1 is canceled");
    assert!(!is_ticking(&first));

    second.stop();
    first.anima(&["job", "retry", "1"]).ok();
    assert_has(show(&first, id)["waiting_for"].to_string(), "service 1");
    first.anima(&["job", "cancel", "1"]).ok();

    let http = Http::new(second.serve(), first.http(&[]).token);
    let mut stream = Stream::open(&http, None);
    http.call("terminal_run", json!({ "command": TICK, "shell": true, "background": true }));
    wait_until("the process", || is_ticking(&first));
    first.anima(&["token", "revoke", "1"]).ok();
    assert!(stream.all(|event| event["kind"] != "token.revoked"));
    wait_until("its end", || !is_ticking(&first));
}

#[test]
fn a_service_still_hears_of_a_revocation_after_a_statement_has_failed() {
    let (first, second) = two_services();
    let http = Http::new(second.serve(), first.http(&[]).token);
    http.call("terminal_run", json!({ "command": TICK, "shell": true, "background": true }));
    wait_until("the process", || is_ticking(&first));
    first.sql("ALTER TABLE master RENAME TO away");
    assert_has(second.anima(&["vault", "status"]).fails(1), "does not exist");
    first.sql("ALTER TABLE away RENAME TO master");
    first.anima(&["token", "revoke", "1"]).ok();
    wait_until("its end", || !is_ticking(&first));
}

#[test]
fn a_service_that_stalls_loses_its_job_and_changes_nothing_when_it_wakes() {
    let first = Owner::on(StoreKind::Postgres);
    let second = first.further_service("lease_seconds: 3");
    let id = start_on(&second, TICK);
    // While it renews, it keeps the job for longer than one lease.
    let mut beats = std::collections::BTreeSet::new();
    wait_until("renewals", || {
        beats.insert(first.sql_number("SELECT beat FROM leases WHERE service = 1"));
        is_ticking(&first) && beats.len() > 8
    });
    assert_eq!(show(&first, id)["status"], "running");

    let warden = second.process("warden");
    warden.signal(SIGSTOP);
    let job = ends(&first, id, "interrupted");
    warden.signal(SIGCONT);
    wait_until("the stale attempt's end", || !is_ticking(&first));
    second.stop();
    assert_eq!(
        (show(&first, id)["revision"].take(), statuses(&job)),
        (job["revision"].clone(), vec!["interrupted"])
    );
    first.anima(&["audit", "verify"]).ok();
}

#[test]
fn a_service_that_cannot_renew_stops_its_job() {
    let cluster = Cluster::new();
    let first = Owner::on_cluster(&cluster);
    let second = first.further_service("lease_seconds: 3");
    let id = start_on(&second, TICK);
    wait_until("the job", || is_ticking(&first));
    cluster.stop("fast");
    wait_until("its end", || !is_ticking(&first));
    cluster.start();
    wait_until("the record", || first.anima(&["job", "list"]).stdout.contains("interrupted"));
    assert_eq!(statuses(&show(&first, id)), ["interrupted"]);
}

#[test]
fn an_answer_on_one_serves_one_call_on_the_other_and_no_edit_is_lost() {
    let (first, second) = two_services();
    second.write(second.habitat.join("profiles.yaml"), "profiles: {default: {secrets: {ask: [demo]}}}");
    first.add_secret("demo", "value-5d02c7");
    let http = second.http(&[]);
    let pending = || wait_for("a request", || first.anima(&["approvals", "--json"]).json().get(0).cloned());
    let arguments = json!({ "command": "printenv DEMO", "secrets": [{ "id": "demo" }] });
    for (verb, heard) in [("allow", "***"), ("deny", "denied")] {
        thread::scope(|scope| {
            let call = scope.spawn(|| http.try_call("terminal_run", arguments.clone()).ok());
            first.anima(&["approvals", verb, &pending()["id"].to_string()]).ok();
            assert_has(call.join().unwrap().to_string(), heard);
        });
    }

    thread::scope(|scope| {
        for (owner, name) in [(&first, "a"), (&second, "b")] {
            scope.spawn(move || {
                for field in (0..10).map(|number| format!("{name}{number}")) {
                    let edit =
                        || owner.anima_with_input(&["vault", "edit", "demo", "--field", &field], "a-value");
                    wait_for("an edit", || Some(edit()).filter(|ran| !ran.stderr.contains("try again"))).ok();
                }
            });
        }
    });
    let item: Value = first.anima(&["vault", "show", "demo", "--json"]).json();
    assert_eq!(item["fields"].as_array().unwrap().len(), 21, "{item:#}");
}

#[test]
fn what_a_call_on_one_plants_is_no_baseline_for_a_call_on_the_other() {
    let (first, second) = two_services();
    first.shell("git init -q").ok();
    let hook = ".git/hooks/pre-commit";
    for crashes in [false, true] {
        thread::scope(|scope| {
            let planting = scope.spawn(|| first.jailed(&format!("echo planted > {hook}; {UNTIL_GO}")));
            wait_until("the hook", || first.has(hook));
            if crashes {
                first.process("supervisor").signal(SIGKILL);
                let connected = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'anima%'";
                wait_until("its session's end", || first.sql_number(connected) == 1);
            }
            let later = scope.spawn(|| second.jailed("touch begun; until [ -e last ]; do sleep 0.02; done"));
            wait_until("the later call", || first.has("begun"));
            first.write("go", "");
            planting.join().unwrap();
            first.write("last", "");
            later.join().unwrap().ok();
        });
        first.shell(&format!("test ! -s {hook}; anima run -- true; test ! -e {hook}; rm go last begun")).ok();
    }
    // Once no call is open, what the owner writes stays.
    first.write(hook, "the owner's");
    assert_lacks(second.jailed("true").stderr + &first.jailed("true").stderr, "held back");
    assert_eq!(first.read(hook), "the owner's");
}

#[test]
fn in_the_reduced_jail_only_one_service_has_calls_in_a_folder_at_a_time() {
    let (first, second) = two_services();
    for service in [&first, &second] {
        service.stop();
        service.serve_without_user_namespaces();
    }
    thread::scope(|scope| {
        let planting = scope.spawn(|| first.jailed(&format!("echo planted > .envrc; {UNTIL_GO}")));
        wait_until("the file", || first.has(".envrc"));
        assert_has(second.jailed("true").fails(125), "another service has an open call");
        first.write("go", "");
        planting.join().unwrap().ok();
    });
    assert_has(second.jailed("echo planted > .envrc").fails(0), "held back");
}

#[test]
fn a_backup_of_the_second_restores_alone_with_both_chains() {
    let (first, second) = two_services();
    let id = start_on(&first, UNTIL_GO);
    second.anima_with_input(&["backup", "file"], "a passphrase").ok();
    let restored = Owner::on(StoreKind::Sqlite);
    restored
        .anima_with_input(&["restore", first.workspace.join("file").to_str().unwrap()], "a passphrase")
        .ok();
    ends(&restored, id, "interrupted");
    restored.jailed("true").ok();
    restored.anima(&["audit", "verify"]).ok();
    first.write("go", "");
}
