//! Times curl against nginx: directly, through a tunnel and brokered. The times are curl's own, so they leave out
//! the start of the call and of curl.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use habitat_tests::Ran;
use habitat_tests::network::Network;

use crate::rounds::interleave;

const HOST: &str = "files.example.test:9443";
const LARGE_MIB: usize = 1024;
const REQUESTS: usize = 200;
/// curl parses its roots anew for each connection, and a whole store would drown the time that is measured. So
/// every way trusts one certificate: the one that it is shown.
const TRUST: &str = ". clients/functions.sh; certificates files.example.test:9443 | openssl x509 > roots";

struct Way {
    name: &'static str,
    /// The options of `anima run`, or none for no jail.
    jail: Option<[&'static str; 2]>,
    runner_peak_kib: Cell<u64>,
}

pub fn measure(rounds: usize) {
    let mut network = Network::new();
    network.start("nginx");
    // Random, as an archive is: the search for the secret would skip through zeros.
    network.on_server(&format!(
        "head -c {LARGE_MIB}M /dev/urandom > www/large; echo ok > www/small; sync www/large"
    ));
    network.add_item("token", &format!("--host {HOST}"));
    let ways = [
        ("direct", None),
        ("tunnel", Some(["--allow-host", HOST])),
        ("brokered", Some(["--secret", "token"])),
    ]
    .map(|(name, jail)| Way { name, jail, runner_peak_kib: Cell::new(0) });

    for version in ["--http1.1", "--http2"] {
        downloads(&network, &ways, version, rounds);
    }
    requests(&network, &ways, rounds);
}

fn downloads(network: &Network, ways: &[Way], version: &str, rounds: usize) {
    ways.iter().for_each(|way| way.runner_peak_kib.set(0));
    let speeds = interleave(ways, 1, rounds, |way| {
        LARGE_MIB as f64 / way.curl(network, version, "large", LARGE_MIB << 20)[0]
    });
    println!("1 GiB with curl {version}, {rounds} rounds");
    println!(
        "{:10} {:>13} {:>8} {:>8} {:>9} {:>16}",
        "", "median MiB/s", "least", "most", "× direct", "runner peak MiB"
    );
    for (way, own) in ways.iter().zip(&speeds) {
        let (median, least, most) = (own.median(), own.percentile(0), own.percentile(100));
        let peak =
            way.jail.map_or(String::new(), |_| format!("{:.1}", way.runner_peak_kib.get() as f64 / 1024.0));
        println!(
            "{:10} {median:13.0} {least:8.0} {most:8.0} {:9.2} {peak:>16}",
            way.name,
            median / speeds[0].median()
        );
    }
    println!();
}

fn requests(network: &Network, ways: &[Way], rounds: usize) {
    println!("A small request, median ms of {REQUESTS}, {rounds} rounds");
    println!("{:26} {:>8} {:>8} {:>8} {:>9} {:>8}", "", "direct", "tunnel", "added", "brokered", "added");
    for (name, options) in [
        ("kept alive, HTTP/1.1", "--http1.1"),
        ("kept alive, HTTP/2", "--http2"),
        ("new connection, HTTP/1.1", "--http1.1 --no-sessionid -H Connection:close"),
    ] {
        let times = interleave(ways, 1, rounds, |way| {
            let mut seconds = way.curl(network, options, &format!("small?[1-{REQUESTS}]"), "ok\n".len());
            seconds.sort_by(f64::total_cmp);
            seconds[REQUESTS / 2] * 1000.0
        });
        let [direct, tunnel, brokered] = [0, 1, 2].map(|way| times[way].median());
        println!(
            "{name:26} {direct:8.3} {tunnel:8.3} {:8.3} {brokered:9.3} {:8.3}",
            tunnel - direct,
            brokered - direct
        );
    }
}

impl Way {
    /// Gives the seconds that each transfer took, having checked that it brought `size` bytes.
    fn curl(&self, network: &Network, options: &str, path: &str, size: usize) -> Vec<f64> {
        let script = format!(
            r#"curl -fsS {options} --cacert roots -H "Authorization: Bearer $TOKEN" -o /dev/null \
                -w '%{{size_download}} %{{time_total}}\n' 'https://{HOST}/{path}' > times"#
        );
        // `cat` keeps the runner alive until its memory has been read.
        let script = format!("{TRUST}\n{script}\necho; cat");
        let mut command = network.command(if self.jail.is_some() { "anima" } else { "env" });
        if let Some(options) = self.jail {
            command.arg("run").args(options).arg("--");
        }
        let mut child = command.args(["bash", "-ec", &script]).stdin(Stdio::piped()).spawn().unwrap();
        let has_finished = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().is_some();
        if has_finished && self.jail.is_some() {
            self.runner_peak_kib.update(|peak| peak.max(runner_peak_kib(network)));
        }
        drop(child.stdin.take());
        Ran::of(child).ok();
        let seconds =
            |line: &str| line.strip_prefix(&format!("{size} ")).expect("a whole body").parse().unwrap();
        network.read("times").lines().map(seconds).collect()
    }
}

pub fn runner_peak_kib(network: &Network) -> u64 {
    let runner =
        network.processes().into_iter().find(|process| process.role == "runner" && process.call.is_some());
    runner.unwrap().kib("VmHWM")
}
