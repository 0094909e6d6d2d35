//! PostgreSQL goes away, and comes back.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use habitat_tests::{Cluster, Http, Owner, Ran, assert_has, wait_for, wait_until};
use serde_json::json;

use super::relay::{CommitFailure, Relay};
use super::{audited, use_database};

fn wait_until_served(http: &Http) {
    wait_until("the store", || http.get("tools/list").status == 200);
}

fn touch(http: &Http) -> habitat_tests::Response {
    http.try_call("terminal_run", json!({ "command": "touch started" }))
}

#[test]
fn calls_are_refused_while_the_server_is_away_and_resume_by_themselves() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    let (http, warden) = (owner.http(&[]), owner.process("warden").pid);

    cluster.stop("fast");
    assert_has(touch(&http).fails(503), "is not available: cannot connect: Connection refused");
    assert_has(owner.jailed("touch started").fails(125), "postgres://habitat@localhost:");
    assert_has(owner.anima_with_input(&["vault", "add", "a"], "value").fails(1), "is not available");
    assert_has(owner.anima(&["doctor"]).stdout, "Connection refused");
    cluster.start();
    wait_until_served(&http);

    cluster.signal("STOP");
    // If each call waited its own eight seconds in turn, the client would time out.
    thread::scope(|scope| {
        for _ in 0..48 {
            scope.spawn(|| assert_has(touch(&http).fails(503), "it has not answered"));
        }
    });
    cluster.signal("CONT");
    wait_until_served(&http);

    assert!(!owner.has("started"));
    touch(&http).ok();
    assert!(owner.has("started"));
    assert_eq!(owner.process("warden").pid, warden);
    owner.anima(&["audit", "verify"]).ok();

    // A restart between requests makes no request fail.
    cluster.stop("fast");
    cluster.start();
    touch(&http).ok();
    owner.stop();
    cluster.stop("fast");
    assert_has(owner.jailed("true").fails(125), "Connection refused");
}

#[test]
fn restarts_and_crashes_of_the_server_under_load_lose_nothing_that_was_acknowledged() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    // The service must overrule this.
    owner.sql("ALTER ROLE habitat SET synchronous_commit = off");
    let (http, warden) = (owner.http(&[]), owner.process("warden").pid);
    let (items, calls, is_over) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()), AtomicBool::new(false));
    let rounds = || (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
    let counts = || [items.lock().unwrap().len(), calls.lock().unwrap().len()];
    thread::scope(|scope| {
        scope.spawn(|| {
            for n in rounds() {
                let added =
                    owner.anima_with_input(&["vault", "add", &format!("item-{n}")], format!("value-{n}"));
                match added.status {
                    0 => items.lock().unwrap().push(n),
                    _ => assert_has(added.stderr, "is not available"),
                }
            }
        });
        for _ in 0..2 {
            scope.spawn(|| {
                for n in rounds() {
                    let called = http.try_call("terminal_run", json!({ "command": format!("echo {n}") }));
                    match called.status {
                        200 => calls.lock().unwrap().push((called.body["call_id"].clone(), n)),
                        _ => assert_has(called.fails(503), "is not available"),
                    }
                    thread::sleep(std::time::Duration::from_millis(20));
                }
            });
        }
        let disturb = scope.spawn(|| {
            let progress = || {
                let before = counts();
                wait_until("more work", || {
                    counts().iter().zip(before).all(|(now, before)| *now >= before + 3)
                });
            };
            for stop in
                [&(|| cluster.stop("fast")) as &dyn Fn(), &|| cluster.stop("immediate"), &|| cluster.kill()]
            {
                progress();
                stop();
                cluster.start();
            }
            progress();
        });
        let disturbed = disturb.join();
        is_over.store(true, Ordering::Relaxed);
        disturbed.unwrap();
    });
    owner.anima(&["audit", "verify"]).ok();
    for n in items.into_inner().unwrap() {
        assert_eq!(owner.anima(&["vault", "get", &format!("item-{n}")]).ok(), format!("value-{n}"));
    }
    for (id, n) in calls.into_inner().unwrap() {
        let call = http.get(&format!("audit/get/{id}")).ok();
        assert_eq!(
            (&call["stdout"], &call["record"]["status"]),
            (&json!(format!("{n}\n")), &json!("succeeded"))
        );
    }
    assert_eq!(owner.process("warden").pid, warden);
}

#[test]
fn a_call_that_ends_while_the_server_is_away_is_recorded_when_it_is_back() {
    let cluster = Cluster::new();
    let owner = Owner::on_cluster(&cluster);
    owner.shell("git init -q").ok();
    let script =
        "touch started; until [ -e go ]; do sleep 0.02; done; echo planted > .envrc; seq 100000; exit 7";
    let call = owner.command("anima").args(["run", "--", "bash", "-c", script]).spawn().unwrap();
    wait_until("the call", || owner.has("started"));
    cluster.stop("immediate");
    owner.write("go", "");
    let ran = Ran::of(call);
    assert!(ran.stdout.ends_with("\n100000\n"));
    assert_has(&ran.stderr, "it is recorded then");
    assert_has(&ran.stderr, "changes held back: 1");
    assert_eq!((ran.status, owner.has(".envrc")), (7, false));

    // The service must recover without a new request.
    cluster.start();
    wait_until("its end", || owner.sql_number("SELECT COUNT(*) FROM audit WHERE kind = 'finished'") == 1);
    let record = audited(&owner, &json!(1));
    assert_eq!((&record["stdout"], &record["record"]["exit_code"]), (&json!(ran.stdout), &json!(7)));
    assert_eq!(owner.sql_number("SELECT COUNT(*) FROM baselines"), 0);
    wait_until("its change", || owner.sql_number("SELECT COUNT(*) FROM held_back") == 1);
    let waiting = owner.anima(&["approvals", "list", "--json"]).json();
    owner.anima(&["approvals", "allow", &waiting[0]["id"].to_string()]).ok();
    assert_eq!(owner.read(".envrc"), "planted\n");
    owner.anima(&["audit", "verify"]).ok();
}

#[test]
fn a_commit_with_an_unknown_outcome_ends_one_way_for_good_and_keeps_the_chain_whole() {
    let cluster = Cluster::new();
    let (owner, relay) = (Owner::on_cluster(&cluster), Relay::to(cluster.port));
    use_database(&owner, &format!("postgres://habitat:env('DATABASE_PASSWORD')@127.0.0.1:{}", relay.port));
    owner.serve();
    let count = |kind: &str| owner.sql_number(&format!("SELECT COUNT(*) FROM audit WHERE kind = '{kind}'"));
    let tokens = || {
        let list = || Some(owner.anima(&["token", "list", "--json"])).filter(|ran| ran.status == 0);
        wait_for("the store", list).json().as_array().unwrap().len()
    };
    for (round, failure) in (1..).zip([CommitFailure::AnswerLost, CommitFailure::Delayed]) {
        relay.plan(failure, 0);
        assert_has(owner.anima(&["token", "create", "--name", "doubtful"]).fails(1), "is not available");
        wait_until("the first commit", || count("token.created") == 1);
        assert_eq!(tokens(), 1, "{failure:?}");
        relay.deliver_late();

        // The second commit of a silent call is its end, which must be written exactly once.
        relay.plan(failure, 1);
        assert_has(owner.jailed("true").stderr, "it is recorded then");
        assert_eq!(tokens(), 1);
        relay.deliver_late();
        owner.jailed("true").ok();
        assert_eq!((count("call"), count("finished")), (round * 2, round * 2), "{failure:?}");
        owner.anima(&["audit", "verify"]).ok();
    }
    owner.stop();
    assert_eq!(owner.anima(&["audit", "verify"]).ok(), "ok: 9 entries");
}
