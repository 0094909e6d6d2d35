//! Jobs across crashes and restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use habitat_tests::{Owner, StoreKind, assert_has, on_both_stores, wait_for, wait_until};
use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{UNTIL_GO, ends, show, statuses, submit, until};

on_both_stores!(
    work_that_a_crash_cut_off_waits_for_a_retry_or_a_finding,
    a_restore_starts_no_job_that_may_have_run_since
);

fn work_that_a_crash_cut_off_waits_for_a_retry_or_a_finding(owner: Owner) {
    let http = owner.http(&[]);
    let ids = [1, 2, 3, 4, 5].map(|number| submit(&http, &format!("echo >> ran-{number}; {UNTIL_GO}")));
    wait_until("four to run", || (1..=4).all(|number| owner.has(format!("ran-{number}"))));
    owner.anima(&["job", "pause", "4"]).ok();
    owner.process("warden").signal(SIGKILL);
    for id in &ids[..4] {
        until(&http, *id, |job| job["status"] == "interrupted");
    }
    owner.write("go", "");
    ends(&owner, 5, "succeeded");
    assert!((1..=5).all(|number| owner.read(format!("ran-{number}")) == "\n"));

    assert_has(owner.anima(&["job", "retry", "1"]).stderr, "effects may repeat");
    assert_eq!(statuses(&ends(&owner, 1, "succeeded")), ["interrupted", "succeeded"]);
    assert_eq!(owner.read("ran-1"), "\n\n");
    owner.add_secret("demo", "a-secret-value");
    owner.anima(&["run", "--secret", "demo", "--", "true"]).ok();
    let finding = json!({ "id": 2, "outcome": "succeeded", "note": "the file has a-secret-value" });
    let job = http.post("jobs/reconcile", finding.clone()).ok();
    assert_eq!((job["status"].as_str(), statuses(&job)), (Some("succeeded"), vec!["interrupted"]));
    let record = http.get(&format!("audit/get/{}", job["attempts"][0]["finding"]["record"])).ok();
    assert_eq!(record["input"]["note"], "the file has ***");
    assert_has(http.post("jobs/reconcile", finding).fails(409), "only an interrupted one");
    assert_eq!(owner.read("ran-2"), "\n");
    owner.anima(&["audit", "verify"]).ok();
}

fn a_restore_starts_no_job_that_may_have_run_since(owner: Owner) {
    let http = owner.http(&[]);
    (0..4).for_each(|_| _ = submit(&http, UNTIL_GO));
    let id = submit(&http, "echo >> ran");
    until(&http, 4, |job| job["status"] == "running");
    owner.anima_with_input(&["backup", "file"], "a passphrase").ok();
    owner.write("go", "");
    ends(&owner, id, "succeeded");
    owner.stop();
    owner.anima_with_input(&["restore", "--replace", "file"], "a passphrase").ok();
    assert_eq!(
        [show(&owner, 1)["status"].take(), show(&owner, id)["status"].take()],
        ["interrupted", "paused"]
    );
    assert_eq!(owner.read("ran"), "\n");
    owner.anima(&["job", "resume", &id.to_string()]).ok();
    ends(&owner, id, "succeeded");
}

#[test]
fn no_kill_loses_or_repeats_one_of_100_jobs() {
    kill_while_jobs_run(&[&Owner::new()], 100);
}

#[test]
fn no_kill_loses_or_repeats_one_of_100_jobs_of_two_services() {
    kill_two_services(100);
}

#[test]
#[ignore = "takes minutes; run with tests/run --long"]
fn no_kill_loses_or_repeats_one_of_1200_jobs() {
    kill_while_jobs_run(&[&Owner::on(StoreKind::Sqlite)], 1200);
    kill_two_services(1200);
}

fn kill_two_services(count: usize) {
    let first = Owner::on(StoreKind::Postgres);
    kill_while_jobs_run(&[&first, &first.further_service("lease_seconds: 3")], count);
}

/// A client that is unsure repeats its request with the same key, at any service, as a real one would.
fn kill_while_jobs_run(services: &[&Owner], count: usize) {
    let (owner, mut turns) = (services[0], services.iter().cycle());
    const ROLES: [&str; 6] = ["supervisor", "warden", "vault-keeper", "gateway", "runner", "jail"];
    let (mut random, is_done) = (StdRng::seed_from_u64(count as u64), AtomicBool::new(false));
    let (mut ids, mut kills) = (BTreeMap::new(), 0);
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            for number in 0..count {
                let (key, script) = (format!("key-{number}"), format!("echo {number} >> ran; sleep 0.1"));
                let submitted = || {
                    Some(turns.next()?.anima(&["job", "submit", "--key", &key, "--", "sh", "-c", &script]))
                        .filter(|ran| ran.status == 0)
                };
                ids.insert(wait_for("a submission", submitted).ok(), number);
            }
            is_done.store(true, Ordering::Relaxed);
        });
        while !is_done.load(Ordering::Relaxed) && !client.is_finished() {
            thread::sleep(Duration::from_millis(random.random_range(200..900)));
            let service = services[random.random_range(0..services.len())];
            let (role, listed) = (ROLES[kills % ROLES.len()], service.anima(&["ps", "--json"]));
            let listed: Vec<serde_json::Value> = serde_json::from_str(&listed.stdout).unwrap_or_default();
            let victim =
                listed.iter().filter(|one| one["role"] == role).max_by_key(|one| one["call"].as_i64());
            kills += usize::from(victim.is_some_and(|one| {
                kill(Pid::from_raw(one["pid"].as_i64().unwrap() as i32), SIGKILL).is_ok()
            }));
        }
    });
    let jobs = wait_for("every job's end", || {
        services.iter().for_each(|service| drop(service.anima(&["job", "show", "1"])));
        let jobs: Vec<serde_json::Value> =
            serde_json::from_str(&owner.anima(&["job", "list", "--json"]).stdout).ok()?;
        jobs.iter().all(|job| job["status"] != "queued" && job["status"] != "running").then_some(jobs)
    });
    assert_eq!((jobs.len(), ids.len()), (count, count));
    let runners = BTreeSet::from_iter(jobs.iter().map(|job| job["attempts"][0]["service"].as_i64()));
    assert_eq!(runners.len(), services.len());
    let (ran, mut ends) = (owner.read("ran"), BTreeMap::<_, usize>::new());
    for job in &jobs {
        let number = ids[&job["id"].to_string()].to_string();
        let times = ran.lines().filter(|line| *line == number).count();
        assert!(
            statuses(job).len() == 1 && times <= 1 && (times == 1 || job["status"] != "succeeded"),
            "it ran {times} times: {job:#}"
        );
        *ends.entry(job["status"].as_str().unwrap()).or_default() += 1;
    }
    println!("{kills} kills: {ends:?}");
    assert_eq!(Vec::from_iter(ends.into_keys()), ["interrupted", "succeeded"]);
    services.iter().for_each(|service| drop(service.anima(&["audit", "verify"]).ok()));
}
