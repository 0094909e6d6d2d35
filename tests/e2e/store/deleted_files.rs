//! Files of the home that are deleted while its service runs.

use habitat_tests::{Owner, StoreKind, assert_has, is_alive, on_both_stores, wait_until};
use serde_json::json;

on_both_stores!(no_second_service_starts_once_run_is_deleted_and_a_restart_replaces_the_first);

fn no_second_service_starts_once_run_is_deleted_and_a_restart_replaces_the_first(owner: Owner) {
    let (http, first) = (owner.http(&["--subject-id", "1"]), owner.process("supervisor").pid);
    let id = owner.add_secret("kept", "value-before");
    owner.shell("rm -r ~/.anima/run").ok();
    for command in ["vault rotate-key", "service start --port 0", "service status"] {
        assert_has(owner.shell(&format!("anima {command}")).fails(1), "run `anima service restart`");
    }
    owner.write("backup", "");
    assert_has(owner.anima(&["restore", "--replace", "backup"]).fails(1), "the service is running");
    assert_eq!(owner.process("supervisor").pid, first);
    http.post("vault/patchPlain", json!({ "id": id, "secrets": { "password": "value-after" } })).ok();

    owner.anima(&["service", "restart", "--port", "0"]).ok();
    wait_until("the first to end", || !is_alive(first));
    assert_eq!(owner.anima(&["vault", "get", "kept"]).ok(), "value-after");
    owner.anima(&["audit", "verify"]).ok();
    owner.stop();
    owner.shell("rm -r ~/.anima/run").ok();
    assert_eq!(owner.jailed("echo back").ok(), "back");
}

#[test]
fn a_service_ends_when_its_home_is_deleted_or_moved() {
    for removal in ["rm -r ~/.anima", "mv ~/.anima ~/moved"] {
        let owner = Owner::on(StoreKind::Sqlite);
        let (url, first) = (owner.serve(), owner.process("supervisor").pid);
        owner.shell("touch ~/other; rm ~/other").ok();
        owner.jailed("true").ok();
        assert_eq!(owner.process("supervisor").pid, first);
        owner.shell(removal).ok();
        wait_until("the first to end", || !is_alive(first));
        owner.anima(&["service", "start", "--port", url.rsplit_once(':').unwrap().1]).ok();
        owner.jailed("true").ok();
    }
}

#[test]
fn no_item_is_acknowledged_once_the_store_or_the_machine_key_is_deleted() {
    for file in ["store/habitat.db", "store/habitat.db-wal", "vault/agent-machine.key"] {
        let owner = Owner::on(StoreKind::Sqlite);
        owner.add_secret("before", "value-before");
        owner.shell(&format!("rm ~/.anima/{file}")).ok();
        assert_has(owner.anima_with_input(&["vault", "add", "after"], "value-after").fails(1), file);
    }
}
