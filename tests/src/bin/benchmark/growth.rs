//! Times a call in workspaces that have much of one thing, beside one that has little of anything.

use habitat_tests::{Http, Owner};
use serde_json::json;

use crate::calls::GAP;
use crate::rounds::{interleave, seconds};

/// A workspace's description, and what fills it.
type Case = (&'static str, fn(&Owner));

const CASES: [Case; 4] = [
    ("a small repository", |_| {}),
    ("640 secrets used", use_secrets),
    ("100,000 files in the root", |owner| {
        (0..100_000).for_each(|number| owner.write(format!("{number}.txt"), ""))
    }),
    ("200 submodules", add_submodules),
];

pub fn measure(rounds: usize) {
    let owners = CASES.map(|(_, fill)| start(fill));
    let times = interleave(&owners, 10, rounds, |(_, http)| {
        std::thread::sleep(GAP);
        seconds(|| drop(http.text("terminal_run", json!({ "command": "/bin/true" })))) * 1e3
    });
    println!("/bin/true, median ms of {rounds} rounds");
    for ((name, _), time) in CASES.iter().zip(&times) {
        println!("{name:26} {:9.2} {:7.2}", time.median(), time.median() / times[0].median());
    }
    println!();
}

fn start(fill: fn(&Owner)) -> (Owner, Http) {
    let owner = Owner::as_this_account();
    owner.write("README", "A project");
    owner.shell("git init -q && git add . && git commit -qm first").ok();
    let http = owner.http(&[]);
    fill(&owner);
    (owner, http)
}

fn use_secrets(owner: &Owner) {
    owner
        .shell(
            "for call in $(seq 20); do
                mkdir ../$call
                for n in $(seq 32); do echo KEY_${call}_$n=$(openssl rand -hex 20); done > ../$call/.env
                anima vault import ../$call/.env
                anima run $(seq -f \"--secret KEY_${call}_%g\" 32) -- true
            done",
        )
        .ok();
}

fn add_submodules(owner: &Owner) {
    owner
        .shell(
            "git clone -q . ../library
            for n in $(seq 200); do git -c protocol.file.allow=always submodule -q add ../library vendor/$n; done
            git commit -qm submodules",
        )
        .ok();
}
