//! The host's ports and sockets in the jail, and the jail's ports on the host.

use habitat_tests::network::{Network, PUBLIC};
use habitat_tests::{assert_has, wait_until};
use serde_json::json;

#[test]
fn psql_works_by_port_by_socket_and_by_name() {
    let mut network = Network::new();
    network.start("postgres");
    let folder = network.folder.display().to_string();
    let socket = format!("{folder}/.s.PGSQL.5432");
    let psql = |target: &str| format!("psql -At -U tester 'dbname=postgres {target}' -c 'select 6 * 7'");
    network.write("authority.crt", network.read(network.authority()));
    let ways = [
        ("--host-port 5432".to_owned(), "{host_ports: [5432]}".to_owned(), psql("host=localhost")),
        (
            format!("--host-socket {socket}"),
            format!("{{host_sockets: [{socket}]}}"),
            psql(&format!("host={folder}")),
        ),
        (
            "--allow-host db.example.test:5432".to_owned(),
            "{allow: ['db.example.test:5432']}".to_owned(),
            psql("host=db.example.test sslmode=verify-full sslrootcert=authority.crt"),
        ),
    ];
    for (flag, rules, script) in &ways {
        network.set_rules("{}");
        network.run("", script).fails(2);
        assert_eq!(network.run(flag, script).ok(), "42");
        network.set_rules(rules);
        assert_eq!(network.run("", script).ok(), "42");
    }
    let without_tls = psql("host=db.example.test sslmode=disable");
    assert_eq!(network.run("", &without_tls).ok(), "42");
    assert_eq!(network.run(&ways[1].0, &format!("ls -A {folder}")).ok(), ".s.PGSQL.5432");
}

#[test]
fn a_host_port_opens_that_port_alone() {
    let network = Network::new();
    let api = network.http(&[]).url;
    let script = format!(
        "status http://localhost:8080/; status http://127.0.0.1:8080/; status http://localhost/; status {api}/"
    );
    assert_eq!(network.run("--host-port 8080", &script).ok(), "200\n200\n000\n000");
    assert_eq!(network.logged_field("connection", "address"), ["127.0.0.1"; 2]);
}

#[test]
fn a_host_port_or_socket_with_nothing_behind_it_ends_the_connection() {
    let network = Network::new();
    assert_eq!(network.run("--host-port 8099", "status http://localhost:8099/").ok(), "000");
    let socket = network.folder.join("absent.sock").display().to_string();
    let ran = network.run(
        &format!("--host-socket {socket}"),
        &format!("curl -sS --unix-socket {socket} http://localhost/"),
    );
    assert_ne!(ran.status, 0);
    assert_has(ran.stderr, "absent.sock");
}

const SERVER: &str = "python3 -m http.server --bind 127.0.0.1";

#[test]
fn a_published_port_is_on_the_hosts_loopback_while_its_call_runs() {
    let network = Network::new();
    network.write("page", "pong");
    let fetch = |address: &str| network.shell(&format!("curl -s http://{address}/page || true")).ok();
    let script = format!(
        "{SERVER} 3000 & {SERVER} 3001 & {SERVER} 3002 & until curl -s localhost:3002; do :; done; touch up; cat"
    );
    let mut call = network.command("anima");
    call.args(["run", "--publish", "3000", "--publish", "4001:3001", "--", "bash", "-c", &script]);
    let mut call = call.stdin(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("the servers", || {
        network.has("up") && fetch("127.0.0.1:3000") == "pong" && fetch("localhost:4001") == "pong"
    });
    for closed in ["127.0.0.1:3001", "127.0.0.1:3002", &format!("{PUBLIC}:3000")] {
        assert_eq!(fetch(closed), "", "{closed}");
    }
    assert_has(network.run("--publish 3000", "touch ran").fails(125), "3000");
    assert!(!network.has("ran"));

    drop(call.stdin.take());
    habitat_tests::Ran::of(call).ok();
    assert_eq!(fetch("127.0.0.1:3000"), "");
    network.run("--publish 3000", "true").ok();
}

#[test]
fn a_profile_publishes_a_background_server_while_other_calls_run() {
    let network = Network::new();
    network.write("page", "pong");
    network.set_rules(r#"{publish: ["4000:3000"]}"#);
    let http = network.http(&[]);
    http.text("terminal_run", json!({ "command": format!("{SERVER} 3000"), "background": true }));
    let fetch = || network.shell("curl -s http://127.0.0.1:4000/page").stdout;
    wait_until("the server", || fetch() == "pong");
    assert_eq!(http.shell("curl -sS http://127.0.0.1:3000/page")["text"], "pong");
    assert_eq!(fetch(), "pong");
}

#[test]
fn a_profiles_port_goes_to_the_call_that_listens() {
    let network = Network::new();
    network.set_rules(r#"{publish: ["4000:3000"]}"#);
    let start = |name: &str, script: &str| {
        network.write(format!("{name}/page"), name);
        let mut call = network.command("anima");
        call.args(["run", "bash", "-c", &format!("cd {name}; touch up; {script}")]);
        let call = call.stdin(std::process::Stdio::piped()).spawn().unwrap();
        wait_until(name, || network.has(format!("{name}/up")));
        call
    };
    let until_served =
        |name: &str| wait_until(name, || network.shell("curl -s localhost:4000/page").stdout == name);
    let idle = start("idle", "cat");
    let first =
        start("first", &format!("{SERVER} 3000 & until [ -e stop ]; do sleep 0.05; done; kill $!; cat"));
    until_served("first");
    let second = start("second", &format!("{SERVER} 3000 & cat"));
    network.write("first/stop", "");
    until_served("second");
    for call in [idle, first, second] {
        habitat_tests::assert_lacks(habitat_tests::Ran::of(call).stderr, "was taken");
    }
}

#[test]
fn a_command_may_listen_on_a_port_that_an_allowed_host_has_too() {
    let network = Network::new();
    network.write("page", "pong");
    let script = format!(
        "{SERVER} 8080 & server=$!
        until curl -s http://127.0.0.1:8080/page; do kill -0 $server; done; curl -sS http://api.example.test:8080/"
    );
    assert_eq!(network.run("--allow-host api.example.test:8080", &script).ok(), "pongok");
}
