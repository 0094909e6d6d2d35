//! A brokered database against a plain tunnel, and the runner's memory during an upload to S3.

use std::process::Stdio;

use habitat_tests::network::{Network, S3, database_url};
use habitat_tests::{Ran, wait_until};

use crate::network::runner_peak_kib;
use crate::rounds::interleave;

const SECONDS: usize = 3;
const UPLOAD_MIB: usize = 1024;

pub fn measure(rounds: usize) {
    let mut network = Network::new();
    network.start_database();
    network.borrow_clients();
    println!("pgbench -S for {SECONDS} s, median transactions a second of {rounds} rounds");
    println!("{:24} {:>9} {:>9} {:>6}", "", "tunnel", "brokered", "ratio");
    for mode in ["require", "disable"] {
        let url = database_url("db.example.test", &format!("?sslmode={mode}"));
        // An injected item's host is a tunnel.
        let ways =
            [("--inject --host db.example.test:5432", "tunnel"), ("", "brokered")].map(|(flags, way)| {
                network
                    .shell(&format!("echo '{url}' | anima vault add {way}-{mode} --preset postgres {flags}"))
                    .ok();
                format!("--secret {way}-{mode}")
            });
        network.run(&ways[1], r#"pgbench -iq "$DATABASE_URL""#).ok();
        for clients in [1, 8] {
            let script = format!(
                r#"pgbench -S -c {clients} -T {SECONDS} "$DATABASE_URL" | sed -n 's/^tps = \([0-9]*\).*/\1/p'"#
            );
            let rates = interleave(&ways, 0, rounds, |way| network.run(way, &script).ok().parse().unwrap());
            let (tunnel, brokered) = (rates[0].median(), rates[1].median());
            println!(
                "{:24} {tunnel:9.0} {brokered:9.0} {:6.2}",
                format!("sslmode={mode}, {clients} at once"),
                brokered / tunnel
            );
        }
    }

    network.start_s3(true);
    network.add_item("key", &format!("--preset aws --username tester --host {S3}"));
    // `cat` keeps the runner alive until its memory has been read.
    let script = format!(
        ". clients/functions.sh; export AWS_ENDPOINT_URL=https://{S3}; aws s3 mb s3://things
        head -c {UPLOAD_MIB}M /dev/urandom | aws s3 cp - s3://things/large || touch failed; touch uploaded; cat"
    );
    let mut command = network.command("anima");
    let mut call = command
        .args(["run", "--secret", "key", "--", "bash", "-c", &script])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the upload", || network.has("uploaded"));
    let peak = runner_peak_kib(&network) as f64 / 1024.0;
    drop(call.stdin.take());
    Ran::of(call).ok();
    assert!(!network.has("failed"));
    println!("\nThe runner's peak while `aws s3 cp` uploads {UPLOAD_MIB} MiB: {peak:.1} MiB");
}
