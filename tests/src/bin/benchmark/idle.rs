//! What the tree takes while it has nothing to do.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use habitat_tests::Process;

pub fn measure(seconds: usize) {
    let owner = crate::home::developer();
    owner.http(&[]).shell("true");
    sleep(Duration::from_secs(3));
    let tree = owner.processes();
    // Listing them has woken some.
    sleep(Duration::from_secs(1));
    let wakings = || tree.iter().map(wakings_of).sum::<u64>();
    let before = wakings();
    sleep(Duration::from_secs(seconds as u64));
    let kib: u64 = tree.iter().map(|one| number_in(&format!("/proc/{}/smaps_rollup", one.pid), "Pss:")).sum();
    println!(
        "The idle tree: {} processes, {:.1} MiB (PSS), {} wakings in {seconds} s\n",
        tree.len(),
        kib as f64 / 1024.0,
        wakings() - before
    );
}

pub fn wakings_of(process: &Process) -> u64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid)).unwrap();
    threads
        .map(|thread| {
            number_in(&format!("{}/status", thread.unwrap().path().display()), "voluntary_ctxt_switches:")
        })
        .sum()
}

fn number_in(file: &str, name: &str) -> u64 {
    let text =
        fs::read_to_string(file).unwrap_or_else(|error| panic!("{file}: {error}; this part needs root"));
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}
