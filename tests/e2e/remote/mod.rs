//! Remote access: TLS, a reverse proxy, and what unauthenticated clients can do to a listener. Anything that
//! listens beyond loopback does so in the test's own network namespace.

mod acme;
mod certificates;
mod proxy;
mod tokens;
mod unauthenticated;

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout};

use habitat_tests::network::{Network, PUBLIC};
use habitat_tests::{Owner, Ran, Response};

const DESK: &str = "desk.example.test";

/// A network namespace in which [`DESK`] and `other.example.test` resolve to [`PUBLIC`].
fn isolated_network(http_settings: &str) -> Network {
    let network = Network::without_servers();
    network.on_server(&format!("echo {PUBLIC} {DESK} other.example.test >> etc/hosts"));
    configure(&network, http_settings);
    network
}

fn configure(network: &Network, http_settings: &str) {
    let settings =
        format!("http: {{{http_settings}}}\nnetwork: {{ca_file: {}}}\n", network.authority().display());
    network.write(network.habitat.join("config.yaml"), settings);
}

/// The status is 0 if there was no answer, and the body then curl's reason.
fn curl(owner: &Owner, arguments: &str) -> Response {
    let Ran { stdout, stderr, .. } =
        owner.shell(&format!("curl -sS -m 60 -w '\\n%{{http_code}}' {arguments}"));
    let (body, status) = stdout.rsplit_once('\n').unwrap();
    let body = serde_json::from_str(body).unwrap_or_else(|_| format!("{body}{stderr}").into());
    Response { status: status.parse().unwrap(), body }
}

/// The serial number of the certificate that `address` serves, if it is valid for [`DESK`] under `root`.
fn serial(owner: &Owner, root: &str, address: &str) -> Option<String> {
    let checks = format!("-CAfile {root} -verify_return_error -verify_hostname {DESK} -x509_strict");
    let ran = owner.shell(&format!(
        "shown=$(openssl s_client -connect {address} {checks}); openssl x509 -noout -serial <<< \"$shown\""
    ));
    (ran.status == 0).then_some(ran.stdout)
}

/// `curl -N` on the stream of events.
struct Events {
    curl: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Events {
    /// Returns once the first heartbeat has come through.
    fn open(owner: &Owner, root: &str, url: &str, token: &str) -> Self {
        let mut curl = owner.command("curl");
        curl.args(["-sSN", "-m", "120", "--cacert", root, "--oauth2-bearer", token]);
        let mut curl = curl.arg(format!("{url}/rpc/v1/events")).spawn().unwrap();
        let mut lines = BufReader::new(curl.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), ": heartbeat");
        Self { curl, lines }
    }

    fn wait_for(&mut self, kind: &str) {
        assert!(self.lines.any(|line| line.unwrap() == format!("event: {kind}")), "no {kind} came");
    }

    /// Revokes the first token. The stream must end at once, not at the next heartbeat or a timeout.
    fn assert_ends_with_its_token(self, owner: &Owner) {
        owner.anima(&["token", "revoke", "1"]).ok();
        assert!(self.lines.map(Result::unwrap).all(|line| line != ": heartbeat"));
        Ran::of(self.curl).ok();
    }
}
