//! Many callers at once, who also hang up, read slowly and undo, while processes are killed.

mod client;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use habitat_tests::{HANG, Owner, Process, wait_for, wait_until};
use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use self::client::Client;
use super::support::{at_rest, inspect, observable_owner, with_role};

const LASTING: [&str; 4] = ["supervisor", "gateway", "warden", "vault-keeper"];
const OF_A_CALL: [&str; 2] = ["runner", "jail"];
const OF_A_WORKSPACE: [&str; 2] = ["guard", "watcher"];
const ANY_CHILD: [&str; 7] = ["gateway", "watcher", "runner", "warden", "guard", "jail", "vault-keeper"];
/// How much the allocator and the store's cache may still grow after warm-up.
const SLACK_KIB: u64 = 4 << 10;

#[test]
fn nothing_hangs_leaks_or_grows_in_600_calls() {
    soak(16, 600, 50);
}

#[test]
#[ignore = "takes an hour; run with tests/run --long"]
fn nothing_hangs_leaks_or_grows_in_100000_calls() {
    soak(64, 100_000, 400);
}

fn soak(clients: usize, calls: usize, calls_per_kill: usize) {
    let owner = observable_owner();
    let mut clients = Vec::from_iter((0..clients).map(|number| Client::new(&owner, number)));
    let (mut random, mut kills) = (StdRng::seed_from_u64(1), 0);
    let mut work = |calls: usize, victims: &[&str]| {
        let succeeded = AtomicUsize::new(0);
        let count = || succeeded.load(Ordering::Relaxed);
        thread::scope(|scope| {
            let threads = Vec::from_iter(clients.iter_mut().map(|client| {
                scope.spawn(|| {
                    let (_unread, mut last_success) = (client.subscribe(), Instant::now());
                    while count() < calls {
                        assert!(last_success.elapsed() < HANG * 2, "the service does not come back");
                        if client.take_turn() {
                            succeeded.fetch_add(1, Ordering::Relaxed);
                            last_success = Instant::now();
                        }
                    }
                    // So that each workspace has its guard and its watcher when the tree is looked at.
                    wait_until("a last command", || client.run_a_command());
                    client.disconnect();
                })
            }));
            let mut due = calls_per_kill / 2;
            while !threads.iter().all(|thread| thread.is_finished()) {
                if count() >= due && kill_one(&owner, victims[kills % victims.len()], &mut random) {
                    (kills, due) = (kills + 1, due + random.random_range(calls_per_kill / 2..calls_per_kill));
                }
                thread::sleep(Duration::from_millis(10));
            }
        });
        at_rest(&owner)
    };
    work(calls / 2, &ANY_CHILD);
    // A role that is restarted starts afresh, so growth can show only once they are left alive.
    let warm = work(calls / 10, &OF_A_CALL);
    let before = holdings(&warm);
    let last = work(calls * 2 / 5, &OF_A_CALL);
    // A workspace's processes come and go with its use.
    let others = |tree: &[Process]| tree.iter().filter(|one| !OF_A_WORKSPACE.contains(&&*one.role)).count();
    assert_eq!(others(&warm), others(&last), "{last:#?}");
    assert!(OF_A_WORKSPACE.iter().all(|role| with_role(&last, role).count() <= clients.len()), "{last:#?}");
    let start = Instant::now();
    let after = wait_for("what was held to be given back", || {
        let after = holdings(&last);
        let is_settled = after.iter().all(|(role, now)| now.is_within(&before[role]));
        assert!(is_settled || start.elapsed() < HANG / 2, "it has grown from {before:#?} to {after:#?}");
        is_settled.then_some(after)
    });

    let (cut_off, dropped) = clients.iter().fold((0, 0), |(a, b), one| (a + one.cut_off, b + one.dropped));
    let undone: usize = clients.iter().map(|client| client.undone).sum();
    println!(
        "{kills} kills, {cut_off} calls cut off, {dropped} dropped, {undone} undone\n{before:?}\n{after:?}"
    );
    assert!(kills > ANY_CHILD.len() && cut_off > 0 && dropped > 0 && undone > 0);
    clients.into_iter().for_each(Client::check_the_audit);
    owner.anima(&["audit", "verify"]).ok();
}

/// The service may be restarting, and the process may have ended by itself.
fn kill_one(owner: &Owner, role: &str, random: &mut StdRng) -> bool {
    let listed: Vec<Value> = serde_json::from_str(&owner.anima(&["ps", "--json"]).stdout).unwrap_or_default();
    let pids = listed.iter().filter(|one| one["role"] == role).filter_map(|one| one["pid"].as_i64());
    Vec::from_iter(pids).choose(random).is_some_and(|pid| kill(Pid::from_raw(*pid as i32), SIGKILL).is_ok())
}

#[derive(Debug)]
struct Holdings {
    pid: i32,
    descriptors: usize,
    mounts: usize,
    memory_kib: u64,
}

impl Holdings {
    fn is_within(&self, before: &Self) -> bool {
        assert_eq!(self.pid, before.pid, "a role has ended unasked");
        self.descriptors <= before.descriptors
            && self.mounts <= before.mounts
            && self.memory_kib <= before.memory_kib + SLACK_KIB
    }
}

fn holdings(tree: &[Process]) -> BTreeMap<&'static str, Holdings> {
    let of = |process: &Process| Holdings {
        pid: process.pid,
        descriptors: inspect::descriptors(process).len(),
        mounts: std::fs::read_to_string(format!("/proc/{}/mountinfo", process.pid)).unwrap().lines().count(),
        memory_kib: process.kib("RssAnon"),
    };
    LASTING.map(|role| (role, of(with_role(tree, role).next().unwrap()))).into()
}
