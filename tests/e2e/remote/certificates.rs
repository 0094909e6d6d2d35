//! What listens where, the local authority, and the owner's own files.

use habitat_tests::network::PUBLIC;
use habitat_tests::{assert_has, assert_lacks, is_alive, wait_for, wait_until};
use nix::sys::signal::SIGKILL;

use super::{DESK, configure, curl, isolated_network, serial};

const ADDRESS: &str = "desk.example.test:2659";
const PROBE: &str = "rpc/v1/health/probe";

#[test]
fn plain_http_goes_beyond_loopback_only_if_the_owner_says_so() {
    let network = isolated_network("");
    assert_has(network.anima(&["service", "start", "--host", "0.0.0.0"]).fails(1), "http.allow_unencrypted");
    configure(&network, "allow_unencrypted: true");
    let started = network.anima(&["service", "start", "--host", "0.0.0.0"]);
    assert_has(started.fails(0), "in the clear");

    network.add_secret("ci", "agent-value");
    let get =
        format!("-X POST --oauth2-bearer {} -H 'Host: localhost'", network.token(&["--scope", "vault"]));
    let get = |from: &str, to: &str| {
        curl(&network, &format!("{get} --interface {from} http://{to}:2658/rpc/v1/vault/get/1"))
    };
    assert_eq!(get("127.0.0.1", "127.0.0.1").ok()["secrets"]["password"], "agent-value");
    assert_has(get(PUBLIC, PUBLIC).fails(403), "loopback");
    assert_has(get(PUBLIC, "127.0.0.1").fails(403), "loopback");
    curl(&network, &format!("http://{PUBLIC}:2658/{PROBE}")).ok();
    curl(&network, "http://localhost:2658/rpc/v1/tls/ca").fails(404);
}

#[test]
fn the_local_authority_certifies_the_services_names_and_outlasts_restarts() {
    let network =
        isolated_network(&format!("host: 0.0.0.0, allowed_hosts: [{DESK}], tls: {{enabled: true}}"));
    let status = network.anima(&["service", "start", "--json"]).json();
    assert_eq!([&status["url"], &status["tls_url"]], ["http://127.0.0.1:2658", "https://0.0.0.0:2659"]);
    network
        .shell(
            "curl -fsS http://localhost:2658/rpc/v1/tls/ca -o ca.pem; cmp ca.pem ~/.anima/tls/authority.pem",
        )
        .ok();
    assert_lacks(network.read("ca.pem"), "PRIVATE");
    let probe = |options: &str, host: &str| curl(&network, &format!("{options} https://{host}:2659/{PROBE}"));
    for host in ["localhost", "127.0.0.1", PUBLIC, DESK] {
        probe("--cacert ca.pem", host).ok();
    }
    probe("--cacert ca.pem --tls-max 1.2", DESK).ok();
    assert_eq!([probe("", DESK).status, probe("--cacert ca.pem", "other.example.test").status], [0, 0]);
    assert_has(probe("--insecure", "other.example.test").fails(403), "allowed_hosts");
    for port in [2658, 2659] {
        assert_eq!(curl(&network, &format!("http://{PUBLIC}:{port}/{PROBE}")).status, 0);
    }

    network.add_secret("ci", "agent-value");
    let get = "--cacert ca.pem https://localhost:2659/rpc/v1/vault/get/1";
    curl(&network, &format!("{get} -X POST")).fails(401);
    let get = format!("{get} --oauth2-bearer {}", network.token(&["--scope", "vault"]));
    assert_has(curl(&network, &format!("{get} -X POST")).fails(403), "loopback");
    assert_eq!(curl(&network, &format!(r#"{get} -d '{{"include_secrets": false}}'"#)).ok()["title"], "ci");

    let (first, gateway) = (serial(&network, "ca.pem", ADDRESS).unwrap(), network.process("gateway"));
    gateway.signal(SIGKILL);
    wait_until("the gateway to die", || !is_alive(gateway.pid));
    assert_eq!(serial(&network, "ca.pem", ADDRESS).unwrap(), first);
    configure(
        &network,
        &format!("host: {PUBLIC}, allowed_hosts: [other.example.test], tls: {{enabled: true, mode: mkcert}}"),
    );
    network.anima(&["service", "restart"]).ok();
    probe("--cacert ca.pem", "other.example.test").ok();

    let restart = network.shell("echo damaged > ~/.anima/tls/authority.key; anima service restart");
    assert_has(restart.fails(1), "authority.key is damaged");
    network.shell("rm ~/.anima/tls/authority.key; anima service start").ok();
    assert_eq!(probe("--cacert ca.pem", PUBLIC).status, 0);
    probe("--cacert ~/.anima/tls/authority.pem", PUBLIC).ok();
}

#[test]
fn the_owners_files_are_checked_at_the_start_and_followed_while_they_are_sound() {
    let network = isolated_network("host: 0.0.0.0, tls: {enabled: true, cert: ~/Cert.pem, key: ~/Key.pem}");
    let root = network.authority().display().to_string();
    assert_has(network.anima(&["service", "start"]).fails(1), "Cert.pem");
    network.on_server("cp tls/server.pem ~/Cert.pem; install -m 644 tls/server.key ~/Key.pem");
    assert_has(network.anima(&["service", "start"]).fails(0), "chmod o-rwx");
    let (first, gateway) = (serial(&network, &root, ADDRESS).unwrap(), network.process("gateway"));

    for (add_fault, problem) in [
        ("openssl pkey -in tls/server.key -aes128 -passout pass:hunter2 -out ~/Key.pem", "passphrase"),
        ("head -c 300 tls/server.pem > ~/Cert.pem", "cut or damaged"),
        ("cp tls/server.pem ~/Cert.pem; cp tls/authority.key ~/Key.pem", "does not belong"),
    ] {
        network.on_server(add_fault);
        assert_has(network.anima(&["service", "restart"]).fails(1), problem);
    }
    wait_until("the gateway to notice", || network.log().contains("does not belong"));
    assert_eq!(serial(&network, &root, ADDRESS).unwrap(), first);

    // As certbot does it: an RSA key, a chain, and links that are replaced.
    network.on_server(&format!(
        "openssl req -x509 -config /dev/null -newkey rsa:2048 -nodes -keyout next.key -subj /CN=Next -out next.pem \
         -CA tls/authority.pem -CAkey tls/authority.key -addext subjectAltName=DNS:{DESK}
         cat tls/authority.pem >> next.pem; ln -sf $PWD/next.pem ~/Cert.pem; ln -sf $PWD/next.key ~/Key.pem"
    ));
    wait_for("the new certificate", || serial(&network, &root, ADDRESS).filter(|serial| *serial != first));
    assert_eq!(network.process("gateway").pid, gateway.pid);

    // The next gateway has no certificate, and still serves the owner.
    network.shell("rm ~/Key.pem").ok();
    gateway.signal(SIGKILL);
    wait_until("the gateway to die", || !is_alive(gateway.pid));
    curl(&network, &format!("http://localhost:2658/{PROBE}")).ok();
}
