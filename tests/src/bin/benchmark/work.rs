//! Times longer work in a jail, beside the same work outside one.

use std::io::{self, Read};
use std::process::Stdio;
use std::time::Instant;

use habitat_tests::{Owner, assert_has};
use serde_json::json;

use crate::rounds::{interleave, seconds};

const OUTPUT_BYTES: u64 = 1 << 30;
const SECRETS: usize = 10;
const CRATES: usize = 12;
const COPIES: usize = 8;

pub fn measure(rounds: usize) {
    let mut owner = Owner::as_this_account();
    owner.borrow_rust();
    println!(
        "Longer work, median seconds of {rounds} rounds\n{:32} {:>9} {:>9} {:>7}",
        "", "bare", "jailed", "ratio"
    );
    let compare = |name: &str, rounds: usize, ways: [&dyn Fn() -> f64; 2]| {
        let samples = interleave(&ways, 1, rounds, |way| way());
        let (bare, jailed) = (samples[0].median(), samples[1].median());
        println!("{name:32} {bare:9.3} {jailed:9.3} {:7.2}", jailed / bare);
    };
    let http = owner.http(&[]);
    let script = |name: &str, rounds: usize, script: &str| {
        let jailed = || assert_eq!(http.shell(script)["is_error"], false);
        compare(name, rounds, [&|| seconds(|| drop(owner.shell(script).ok())), &|| seconds(jailed)]);
    };
    script("tar of /usr/include", rounds * 5, "tar -C /usr -cf - include | wc -c");
    write_crates(&owner);
    script("cargo build", rounds, "rm -rf target; cargo build --quiet --offline --workspace");

    owner.shell(&format!("mkdir tree; for n in $(seq {COPIES}); do cp -r /usr/include tree/$n; done")).ok();
    let search = json!({ "pattern": "O_TMPFILE", "path": "tree" });
    let with_rg = || assert_has(owner.shell("rg -n O_TMPFILE tree").ok(), "fcntl");
    let with_tool = || assert_has(http.text("file_search", search.clone()), "fcntl");
    let name = format!("search of {} files", owner.shell("find tree -type f | wc -l").ok());
    compare(&name, rounds * 5, [&|| seconds(with_rg), &|| seconds(with_tool)]);

    // Its last byte must not be held back as the possible start of a secret.
    owner.shell("(head -c 48M /dev/urandom | base64; echo) | tail -c 64M > text").ok();
    let mut jail = vec!["anima".to_owned(), "run".to_owned()];
    for number in 0..SECRETS {
        let value = owner.shell("head -c 30 /dev/urandom | base64").ok();
        jail.push(format!("--secret={}", owner.add_secret(&format!("key{number}"), &value)));
    }
    jail.push("--".to_owned());
    let peak_kib = std::cell::Cell::new(0);
    let note_the_peak = || {
        let runner = owner.processes().into_iter().find(|one| one.role == "runner" && one.call.is_some());
        peak_kib.set(runner.unwrap().kib("VmHWM").max(peak_kib.get()));
    };
    let ways: [&dyn Fn() -> f64; 2] =
        [&|| read_output(&owner, &[], || {}), &|| read_output(&owner, &jail, note_the_peak)];
    compare("1 GiB of output, 10 secrets", rounds, ways);
    println!("The runner's peak meanwhile: {:.1} MiB\n", peak_kib.get() as f64 / 1024.0);
}

/// Small ones without dependencies, so that starting programs and opening files weigh as much as they can.
pub fn write_crates(owner: &Owner) {
    owner.write("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['crates/*']");
    for number in 0..CRATES {
        let manifest = format!("[package]\nname = 'part{number}'\nedition = '2024'");
        owner.write(format!("crates/{number}/Cargo.toml"), manifest);
        let main =
            "fn main() { println!(\"{:?}\", std::collections::BTreeMap::from_iter(std::env::vars())); }";
        owner.write(format!("crates/{number}/src/main.rs"), main);
    }
}

/// The command stays until `before_the_end` has looked at it.
fn read_output(owner: &Owner, jail: &[String], before_the_end: impl Fn()) -> f64 {
    let script = format!("cat {} -", "text ".repeat(16));
    let mut words = jail.iter().map(String::as_str).chain(["sh", "-c", &script]);
    let start = Instant::now();
    let mut child = owner.command(words.next().unwrap()).args(words).stdin(Stdio::piped()).spawn().unwrap();
    let mut output = io::BufReader::with_capacity(1 << 20, child.stdout.take().unwrap().take(OUTPUT_BYTES));
    assert_eq!(io::copy(&mut output, &mut io::sink()).unwrap(), OUTPUT_BYTES);
    let seconds = start.elapsed().as_secs_f64();
    before_the_end();
    assert!(child.wait().unwrap().success());
    seconds
}
