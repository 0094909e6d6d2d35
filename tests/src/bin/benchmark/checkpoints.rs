//! What checkpoints cost in a large repository, beside the same calls with `checkpoints: false`.

use std::thread::sleep;
use std::time::Duration;

use habitat_tests::{Http, Owner};
use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};
use serde_json::json;

use crate::calls::GAP;
use crate::rounds::{interleave, seconds};
use crate::{idle, work};

const FILE_BYTES: usize = 10_738;
const FILES_PER_FOLDER: usize = 20;
const PACKAGES: usize = 60;
const FILES_PER_PACKAGE: usize = 100;
const IDLE: Duration = Duration::from_secs(10);

pub fn measure(files: usize) {
    let mut owner = Owner::as_this_account();
    owner.borrow_rust();
    owner.borrow_node();
    fill(&owner, files);
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {off: {checkpoints: false}}");
    let ways = [owner.http(&["--profile", "off"]), owner.http(&[])];
    let size = owner
        .shell("du -sm --apparent-size --exclude .git . | cut -f1; du -sm .git | cut -f1")
        .ok()
        .replace('\n', " MiB, and a .git of ");
    println!("Checkpoints of {files} files with {size} MiB");

    let first_call = || {
        let mut notices = 0;
        let time = seconds(|| notices = owner.jailed("true").fails(0).matches("taking a checkpoint").count());
        format!("{time:.1} s, with {notices} reports of progress")
    };
    owner.shell("sync").ok();
    println!("The first call: {}", first_call());
    let first_peak = owner.process("watcher").kib("VmHWM");
    owner.shell("sync").ok();

    println!("{:28} {:>9} {:>9} {:>7}", "median ms", "off", "on", "ratio");
    let compare = |name: &str, rounds: usize, script: &str| {
        let times = interleave(&ways, 2, rounds, |http| {
            sleep(GAP);
            seconds(|| run(http, script)) * 1e3
        });
        let (off, on) = (times[0].median(), times[1].median());
        println!("{name:28} {off:9.2} {on:9.2} {:7.2}", on / off);
    };
    compare("a call that changes nothing", 500, "true");
    compare("a call that edits a file", 500, "date +%N > files/0/0/0");
    compare("cargo build", 11, "rm -rf target; cargo build --quiet --offline --workspace");
    compare("npm ci", 11, "npm ci --offline --no-audit --no-fund");

    println!("{:28} {:>9}", "changed files", "ms for the next call");
    for count in [files / 1000, files / 100, files / 10] {
        let times = interleave(&[count], 0, 5, |count| {
            (0..*count).for_each(|number| owner.write(path_of(number), content(rand_seed())));
            seconds(|| run(&ways[1], "true")) * 1e3
        });
        println!("{count:<28} {:9.1}", times[0].median());
    }

    let watcher = owner.process("watcher");
    sleep(Duration::from_secs(1));
    let before = idle::wakings_of(&watcher);
    sleep(IDLE);
    let mebibytes = |kib| kib as f64 / 1024.0;
    println!(
        "The watcher: {:.1} MiB, at most {:.1} in the first checkpoint and {:.1} in all; {} wakings in {} idle seconds",
        mebibytes(watcher.kib("VmRSS")),
        mebibytes(first_peak),
        mebibytes(watcher.kib("VmHWM")),
        idle::wakings_of(&watcher) - before,
        IDLE.as_secs()
    );
    owner.shell("anima undo --yes --force; anima service stop").ok();
    println!("The first call after a restart: {}\n", first_call());
}

fn run(http: &Http, script: &str) {
    http.text("terminal_run", json!({ "command": script, "shell": true }));
}

fn fill(owner: &Owner, files: usize) {
    (0..files).for_each(|number| owner.write(path_of(number), content(number as u64)));
    work::write_crates(owner);
    for package in 0..PACKAGES {
        let folder = format!("../packages/p{package}/package");
        owner.write(
            format!("{folder}/package.json"),
            json!({ "name": format!("p{package}"), "version": "1.0.0" }).to_string(),
        );
        (0..FILES_PER_PACKAGE)
            .for_each(|file| owner.write(format!("{folder}/lib/{file}.js"), content(file as u64)));
    }
    owner.write(".gitignore", "target\nnode_modules\n");
    let pack =
        "mkdir vendor; for p in $(ls ../packages); do tar -C ../packages/$p -czf vendor/$p.tgz package; done";
    let commit = "git init -q; git -c core.bigFileThreshold=1 -c core.compression=1 add .; git -c gc.auto=0 commit -qm first";
    owner.shell(&format!("{pack}; echo '{{}}' > package.json; npm install --offline --no-audit --no-fund ./vendor/*.tgz; {commit}")).ok();
}

fn path_of(number: usize) -> String {
    let folder = number / FILES_PER_FOLDER;
    format!("files/{}/{}/{}", folder / 100, folder % 100, number % FILES_PER_FOLDER)
}

/// No two are the same, and each compresses about as well as source code does.
fn content(seed: u64) -> Vec<u8> {
    let mut part = vec![0; FILE_BYTES / 6];
    StdRng::seed_from_u64(seed).fill_bytes(&mut part);
    part.into_iter().cycle().take(FILE_BYTES).collect()
}

fn rand_seed() -> u64 {
    u64::from_le_bytes(habitat_api::secret::random())
}
