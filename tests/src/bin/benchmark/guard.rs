//! What the workspace's guard costs, and how long its windows stay open.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use habitat_tests::{Http, Owner, Ran};
use serde_json::json;

use crate::calls::GAP;
use crate::rounds::{interleave, seconds};

const COVERED: usize = 50;
const FILES: usize = 20_000;
const TRIES: usize = 100;

/// Prints for how many milliseconds each of the owner's saves could be read.
const READER: &str = r#"
import time
def read():
    try: return open(".env", "rb").read()
    except PermissionError: return b""
print(flush=True)
while True:
    while b"=real" not in (text := read()):
        if b"=stop" in text: exit()
    start = time.perf_counter()
    while b"=real" in read(): pass
    print((time.perf_counter() - start) * 1e3, flush=True)
"#;
/// Prints for how many milliseconds each file stays that gets past the copies.
const PLANTER: &str = r#"
import os, sys, time
for number in range(int(sys.argv[1])):
    open("source", "w").write(f"planted {number}")
    os.link("source", ".envrc")
    start = time.perf_counter()
    while os.path.exists(".envrc"): time.sleep(0.0005)
    print((time.perf_counter() - start) * 1e3)
    time.sleep(0.05)
"#;

pub fn measure(rounds: usize) {
    let owners = [0, COVERED].map(with_secret_files);
    let times = interleave(&owners, 10, rounds, |(_, http)| {
        std::thread::sleep(GAP);
        seconds(|| drop(http.text("terminal_run", json!({ "command": "/bin/true" })))) * 1e3
    });
    let (none, many) = (times[0].median(), times[1].median());
    println!(
        "/bin/true, median ms of {rounds} rounds: {none:.2} with no secret file, {many:.2} with {COVERED}, ratio {:.2}",
        many / none
    );

    let (owner, _) = &owners[0];
    for (name, script) in [
        (
            "creating and removing empty files",
            format!("mkdir a; cd a; seq -f %g.txt {FILES} | xargs touch; cd ..; rm -r a"),
        ),
        (
            "unpacking and removing /usr/include",
            "tar xf ../src.tar --no-same-owner; rm -r include".to_owned(),
        ),
    ] {
        owner.shell("echo node_modules > .gitignore; tar cf src.tar -C /usr include").ok();
        let script = format!("mkdir -p node_modules; cd node_modules; {script}");
        let times = interleave(&[false, true], 1, 7, |is_jailed| {
            seconds(|| drop(if *is_jailed { owner.jailed(&script) } else { owner.shell(&script) }.ok()))
        });
        let (bare, jailed) = (times[0].median(), times[1].median());
        println!("{name}: {bare:.2} s bare, {jailed:.2} s jailed, ratio {:.2}", jailed / bare);
    }
    print_window("a save by rename is readable", reading_windows(owner));
    let planted = owner.anima(&["run", "--", "python3", "-c", PLANTER, &TRIES.to_string()]).ok();
    print_window(
        "a linked file that runs later stays",
        planted.lines().map(|line| line.parse().unwrap()).collect(),
    );
    println!();
}

fn with_secret_files(count: usize) -> (Owner, Http) {
    let owner = Owner::as_this_account();
    (0..COVERED).for_each(|number| owner.write(format!("packages/{number}/index.js"), ""));
    owner.shell("git init -q && git add . && git commit -qm first").ok();
    (0..count).for_each(|number| owner.write(format!("packages/{number}/.env"), "PORT=3000\nKEY=secret\n"));
    let http = owner.http(&[]);
    (owner, http)
}

fn reading_windows(owner: &Owner) -> Vec<f64> {
    let save = |text: &str| {
        owner.write("next.tmp", text);
        std::fs::rename(owner.workspace.join("next.tmp"), owner.workspace.join(".env")).unwrap();
    };
    save("KEY=real");
    let mut reader = owner.command("anima").args(["run", "--", "python3", "-c", READER]).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    lines.next();
    for _ in 0..TRIES {
        std::thread::sleep(Duration::from_millis(50));
        save("KEY=real");
    }
    save("MODE=stop");
    let windows = lines.map(|line| line.unwrap().parse().unwrap()).collect();
    Ran::of(reader).ok();
    windows
}

fn print_window(what: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let (median, longest) = (times.get(times.len() / 2).unwrap_or(&0.0), times.last().unwrap_or(&0.0));
    println!(
        "{what} in {} of {TRIES} tries, for a median of {median:.1} ms and at most {longest:.1}",
        times.len()
    );
}
