//! Times `/bin/true` as a call, beside a bare spawn and other sandboxes.

use std::process::Stdio;
use std::time::Duration;

use habitat_tests::Owner;
use serde_json::json;

use crate::others::Others;
use crate::rounds::{interleave, seconds};
use crate::{chart, home};

pub const GAP: Duration = Duration::from_millis(20);
const WARM_UP: usize = 10;
pub const BUBBLEWRAP: &str =
    "--unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev /bin/true";

pub fn measure(rounds: usize) {
    let owner = home::developer();
    home::add_repository(&owner, "../with-secret");
    owner
        .anima_with_input(
            &["vault", "add", "demo", "--everywhere"],
            "a-value-of-ordinary-length-40-characters",
        )
        .ok();
    // A workspace of its own, since a secret stays masked in a workspace's later calls.
    let (plain, with_secret) = (owner.http(&[]), owner.http(&["--workspace", "../with-secret"]));
    let profiles = "profiles: {online: {network: {allow: [api.example.test]}}}";
    owner.write(owner.habitat.join("profiles.yaml"), profiles);
    let with_host = owner.http(&["--profile", "online"]);
    let others = Others::start(&owner);
    let anima = habitat_tests::binary();
    let ways: [(&str, &dyn Fn()); 9] = [
        ("bare spawn", &|| spawn(&owner, "/bin/true", "")),
        ("bubblewrap", &|| spawn(&owner, "/usr/bin/bwrap", BUBBLEWRAP)),
        ("HTTP call", &|| drop(plain.text("terminal_run", json!({ "command": "/bin/true" })))),
        ("HTTP call, one secret", &|| {
            with_secret
                .text("terminal_run", json!({ "command": "/bin/true", "secrets": [{ "id": "demo" }] }));
        }),
        ("HTTP call, one allowed host", &|| {
            drop(with_host.text("terminal_run", json!({ "command": "/bin/true" })))
        }),
        ("anima run", &|| spawn(&owner, anima.to_str().unwrap(), "run -- /bin/true")),
        ("nono", &|| others.run("nono")),
        ("sandbox-runtime", &|| others.run("sandbox-runtime")),
        ("Codex's sandbox", &|| others.run("codex")),
    ];

    let times = interleave(&ways, WARM_UP, rounds, |(_, way)| {
        std::thread::sleep(GAP);
        seconds(way) * 1e3
    });

    println!(
        "/bin/true, {rounds} rounds\n{:28} {:>9} {:>9} {:>8} {:>13}",
        "", "median ms", "p99 ms", "× bare", "× bubblewrap"
    );
    for ((name, _), own) in ways.iter().zip(&times) {
        let (median, p99) = (own.median(), own.percentile(99));
        let (to_bare, to_bubblewrap) = (median / times[0].median(), median / times[1].median());
        println!("{name:28} {median:9.2} {p99:9.2} {to_bare:8.2} {to_bubblewrap:13.2}");
    }
    let bars = ways.iter().zip(&times).map(|((name, _), own)| (*name, own.median(), own.percentile(99)));
    let path = anima.with_file_name("calls.svg");
    std::fs::write(&path, chart::of(&Vec::from_iter(bars))).unwrap();
    println!("The chart is {}\n", path.display());
}

pub fn spawn(owner: &Owner, program: &str, arguments: &str) {
    let mut command = owner.command(program);
    command.args(arguments.split_whitespace()).stdout(Stdio::null()).stderr(Stdio::inherit());
    assert!(command.status().unwrap().success());
}
