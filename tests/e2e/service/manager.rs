//! The service under a manager: its reports, a key from a credential, `.env` and reloading.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use habitat_tests::{HANG, Owner, Ran, assert_has, assert_lacks};
use serde_json::json;

use crate::http::raw::Request;

#[test]
fn the_manager_gets_ready_watchdog_and_stopping_notices_and_keeps_the_key() {
    let owner = Owner::new();
    owner.add_secret("demo", "fake-value-61b0");
    owner.stop();
    owner
        .shell("mkdir ~/credentials; mv ~/.anima/vault/agent-machine.key ~/credentials/anima-machine-key")
        .ok();
    let name = owner.top.display().to_string();
    let manager = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    manager.set_read_timeout(Some(HANG)).unwrap();
    let await_word = |word: &str| {
        let (mut buffer, mut words) = ([0; 64], 0..1000);
        while manager.recv(&mut buffer).map(|length| &buffer[..length] != word.as_bytes()).unwrap() {
            words.next().expect(word);
        }
    };
    let mut command = owner.command("anima");
    command.args(["service", "start", "--foreground", "--port", "0"]);
    command.env("NOTIFY_SOCKET", format!("@{name}")).env("WATCHDOG_USEC", "300000");
    let service = command.env("CREDENTIALS_DIRECTORY", owner.home.join("credentials")).spawn().unwrap();

    await_word("READY=1");
    (0..3).for_each(|_| await_word("WATCHDOG=1"));
    assert_eq!(owner.anima(&["service", "status", "--json"]).json()["pid"], service.id());
    assert_has(owner.anima(&["vault", "rotate-key"]).fails(1), "systemd credential");
    assert_eq!(owner.anima(&["vault", "get", "demo"]).ok(), "fake-value-61b0");
    assert!(!owner.habitat.join("vault/agent-machine.key").exists());
    owner.stop();
    await_word("STOPPING=1");
    Ran::of(service).ok();
}

#[test]
fn a_reload_applies_good_settings_and_no_others_and_keeps_processes() {
    let owner = Owner::new();
    assert_has(owner.anima(&["service", "reload"]).fails(1), "not running");
    let (http, config) = (owner.http(&[]), owner.habitat.join("config.yaml"));
    let probe = || Request::new(&http, "GET /rpc/v1/health/probe").with("host", "box.test").send().status;
    let started = http.call("terminal_run", json!({ "command": "sleep 600", "background": true }));
    owner.write(&config, "http: {allowed_hosts: ['env(\"NAME\")']}\n");
    assert_has(owner.anima(&["service", "reload"]).fails(1), "NAME is not set");
    assert_eq!(probe(), 403);

    owner.write(owner.habitat.join(".env"), "export NAME='box.test' # from here\n");
    owner.anima(&["service", "reload"]).ok();
    assert_eq!(probe(), 200);
    let poll = json!({ "action": "poll", "process_id": started["result"]["process_id"] });
    assert_eq!(http.call("terminal_process", poll)["result"]["status"], "running");
    assert_lacks(owner.log(), "was killed");

    owner.shell("chmod 711 ~/.anima; chmod 644 ~/.anima/.env").ok();
    assert_has(owner.anima(&["service", "reload"]).fails(1), "chmod 600");
    fs::remove_file(config).unwrap();
    owner.shell("chmod 600 ~/.anima/.env; anima service reload").ok();
    assert_eq!(probe(), 403);
}
