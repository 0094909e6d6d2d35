//! Seeded SIGKILLs of each process that takes part in a change.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use habitat_tests::{Owner, Ran, StoreKind, is_alive, on_both_stores, wait_for, wait_until};
use nix::sys::signal::SIGKILL;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{MASTER, get, unlock, vault};

const KILLS: usize = 200;
const IMPORTED: usize = 5;
const LIBRARIES: [&str; 2] = ["agent", "user"];
const KILLED_ROLES: [&str; 4] = ["warden", "vault-keeper", "supervisor", "the command"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Add,
    Edit,
    Import,
    Password,
    Rotation,
}

/// Each title's value.
type Values = BTreeMap<String, String>;

struct Trial<'a> {
    owner: &'a Owner,
    values: Values,
    /// The values that the item named after each library has had, newest last.
    histories: [Vec<String>; 2],
    password: String,
}

on_both_stores!(no_kill_loses_an_acknowledged_item_or_leaves_one_unreadable);

fn no_kill_loses_an_acknowledged_item_or_leaves_one_unreadable(owner: Owner) {
    kill_at_least(KILLED_ROLES.len() * 3, owner);
}

#[test]
#[ignore = "takes minutes; tests/run --long runs it"]
fn none_of_200_kills_on_each_store_loses_an_item() {
    [StoreKind::Sqlite, StoreKind::Postgres]
        .into_iter()
        .for_each(|store| kill_at_least(KILLS, Owner::on(store)));
}

/// Goes on until the kills have fallen on both sides of each change's commit.
fn kill_at_least(kills: usize, owner: Owner) {
    let mut random = StdRng::seed_from_u64(owner.store_kind() as u64);
    let mut trial = Trial::begin(&owner);
    let changes = [Change::Add, Change::Edit, Change::Import, Change::Password, Change::Rotation];
    let mut delays = BTreeMap::from_iter(
        (KILLS..).zip(changes).map(|(round, change)| (change, trial.make(round, change, None).1)),
    );
    let mut outcomes = BTreeMap::<_, usize>::new();
    let one_sided = |outcomes: &BTreeMap<(Change, &str), usize>| {
        let has = |change, undone| outcomes.keys().any(|key| (key.0, key.1 == "undone") == (change, undone));
        Vec::from_iter(changes.into_iter().filter(|&change| !has(change, true) || !has(change, false)))
    };
    for round in 0..KILLS {
        let wanted = if round < kills { changes.to_vec() } else { one_sided(&outcomes) };
        let Some(&change) = wanted.choose(&mut random) else { break };
        let victim = KILLED_ROLES[round / LIBRARIES.len() % KILLED_ROLES.len()];
        let delay = delays[&change];
        let (outcome, _) =
            trial.make(round, change, Some((victim, delay.mul_f64(random.random_range(0.8..1.2)))));
        // Kill earlier after a change that was committed and later after one that was not, so the kills
        // converge on the commit.
        delays.insert(change, delay.mul_f64(if outcome == "undone" { 1.2 } else { 0.8 }));
        *outcomes.entry((change, outcome)).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert_eq!(one_sided(&outcomes), [], "the kills fell on one side of the commit: {outcomes:?}");
    owner.anima(&["audit", "verify"]).ok();
    trial.open_every_revision();
}

impl<'a> Trial<'a> {
    fn begin(owner: &'a Owner) -> Self {
        unlock(owner);
        let values = LIBRARIES.map(|library| {
            vault(owner, &format!("add {library} --library {library}"), "first").ok();
            (library.to_owned(), "first".to_owned())
        });
        Self {
            owner,
            values: values.into(),
            histories: [(); 2].map(|()| vec!["first".to_owned()]),
            password: MASTER.to_owned(),
        }
    }

    /// Makes the change. Returns its outcome, and how long its command took.
    fn make(
        &mut self,
        round: usize,
        change: Change,
        kill: Option<(&str, Duration)>,
    ) -> (&'static str, Duration) {
        let (library, value, mut after) =
            (LIBRARIES[round % 2], format!("value-{round:04}"), self.values.clone());
        let (words, input) = match change {
            Change::Add => {
                after.insert(value.clone(), value.clone());
                (format!("add {value} --library {library}"), value.clone())
            }
            Change::Edit => {
                after.insert(library.to_owned(), value.clone());
                (format!("edit {library}"), value.clone())
            }
            Change::Import => {
                let names = Vec::from_iter((0..IMPORTED).map(|number| format!("V{round}_{number}")));
                self.owner.write(
                    "app.env",
                    String::from_iter(names.iter().map(|name| format!("{name}={value}\n"))),
                );
                after.extend(names.into_iter().map(|name| (name, value.clone())));
                (format!("import app.env --library {library}"), String::new())
            }
            Change::Password => ("passwd".to_owned(), format!("{}\n{value}", self.password)),
            Change::Rotation => ("rotate-key".to_owned(), String::new()),
        };
        let key = || std::fs::read(self.owner.habitat.join("vault/agent-machine.key")).unwrap();
        let key_before = key();
        let (is_acknowledged, took) = self.run(&words, &input, kill);
        let has_new_password = change == Change::Password && vault(self.owner, "unlock", &value).status == 0;
        let found = self.export();
        let has_held = match change {
            Change::Password => has_new_password,
            Change::Rotation => key() != key_before,
            _ => found == after,
        };
        assert!(has_held || !is_acknowledged, "round {round}: an acknowledged {change:?} was lost");
        assert_eq!(
            found,
            if has_held { after } else { self.values.clone() },
            "round {round}: {change:?}, {kill:?}"
        );
        self.values = found;
        self.histories[round % 2].extend((has_held && change == Change::Edit).then(|| value.clone()));
        if has_new_password {
            self.password = value;
        }
        (
            if is_acknowledged {
                "acknowledged"
            } else if has_held {
                "unacknowledged"
            } else {
                "undone"
            },
            took,
        )
    }

    fn run(&self, words: &str, input: &str, kill: Option<(&str, Duration)>) -> (bool, Duration) {
        let victim =
            kill.filter(|(role, _)| *role != "the command").map(|(role, _)| self.owner.process(role));
        let (mut command, start) = (self.owner.command("anima"), Instant::now());
        let mut child = command.arg("vault").args(words.split(' ')).stdin(Stdio::piped()).spawn().unwrap();
        let _it_may_have_ended = child.stdin.take().unwrap().write_all(input.as_bytes());
        if let Some((_, delay)) = kill {
            std::thread::sleep(delay);
            victim.as_ref().map_or_else(|| child.kill().unwrap(), |victim| victim.signal(SIGKILL));
        }
        let ended = (Ran::of(child).status == 0, start.elapsed());
        victim.inspect(|victim| wait_until("its death", || !is_alive(victim.pid)));
        // What a killed command has sent may still be under way; stopping waits for that. It also spares the
        // supervisor's pauses between restarts.
        self.owner.stop();
        ended
    }

    fn export(&self) -> Values {
        let export = wait_for("an export", || {
            let ran = vault(self.owner, "export", "");
            if ran.stderr.contains("user vault locked") {
                vault(self.owner, "unlock", &self.password).ok();
                return None;
            }
            Some(ran.json())
        });
        let items = export["items"].as_array().unwrap();
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let values = Values::from_iter(
            items.iter().map(|item| (text(&item["title"]), text(&item["fields"]["password"]))),
        );
        assert_eq!(values.len(), items.len(), "an item is there twice");
        values
    }

    /// Each restore shifts the revisions by one, so each reaches the same index in turn.
    fn open_every_revision(&self) {
        for (library, history) in LIBRARIES.iter().zip(&self.histories) {
            let kept = &history[history.len().saturating_sub(11)..history.len() - 1];
            for (done, expected) in kept.iter().enumerate() {
                vault(self.owner, &format!("restore {library} {}", kept.len() - 1), "").ok();
                assert_eq!(get(self.owner, library), *expected, "revision {done} of {library}");
            }
        }
    }
}
