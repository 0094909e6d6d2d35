//! Every stored format opens whole: as a home, and as a backup in either kind of store.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_tests::{Http, Owner, Ran, StoreKind, assert_has, on_both_stores, wait_for};
use serde_json::{Value, json};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

/// One for each step of the schema.
fn fixtures() -> Vec<PathBuf> {
    let steps = fs::read_dir(folder().join("../../supervisor/store/src/migrations")).unwrap();
    (1..=steps.count()).map(|format| folder().join(format!("format-{format}"))).collect()
}

#[test]
fn the_home_of_each_format_opens_whole() {
    for fixture in fixtures() {
        let owner = owner_of(&fixture);
        owner.write(owner.habitat.join("profiles.yaml"), fs::read(fixture.join("profiles.yaml")).unwrap());
        assert_whole(&owner, &fixture);
    }
}

/// An owner with a copy of a fixture's store and keys.
pub fn owner_of(fixture: impl AsRef<Path>) -> Owner {
    let (owner, fixture) = (Owner::on(StoreKind::Sqlite), folder().join(fixture));
    for path in ["store/habitat.db", "vault/agent-machine.key", "vault/audit-head"] {
        owner.write(owner.habitat.join(path), fs::read(fixture.join(path)).unwrap());
    }
    owner.shell("chmod -R go= ~/.anima").ok();
    owner
}

#[test]
fn after_the_upgrade_a_token_uses_its_items_where_it_did_and_is_asked_about_the_rest() {
    let mut owner = owner_of("format-3-in-use");
    owner.mount_privately("mount -t tmpfs none /tmp; mkdir -p /tmp/habitat-fixture/home/{shop,blog}");
    let start = |project: &str, item: &str| {
        let token = fs::read_to_string(folder().join(format!("format-3-in-use/{project}-token"))).unwrap();
        let script = format!(
            "cd /tmp/habitat-fixture/home/{project}; anima run --secret T={item} -- sh -c 'echo $T | rev'"
        );
        owner.command("bash").args(["-ec", &script]).env("FREEANIMA_TOKEN", token.trim()).spawn().unwrap()
    };
    assert_eq!(Ran::of(start("shop", "shop")).ok(), "2d0c18e5-eulav-pohs");
    assert_eq!(Ran::of(start("blog", "blog")).ok(), "2d0c18e5-eulav-golb");
    for item in ["blog", "unused"] {
        let call = start("shop", item);
        let request = wait_for("a request", || owner.approvals().pop());
        owner.anima(&["approvals", "deny", &request["id"].to_string()]).ok();
        assert_has(Ran::of(call).fails(125), "the owner has denied");
    }
    owner.anima(&["vault", "edit", "unused", "--workspace", "/tmp/habitat-fixture/home/shop"]).ok();
    Ran::of(start("shop", "unused")).ok();

    // The migration runs once, whatever the audit shows later.
    owner.anima(&["vault", "edit", "shop", "--workspace", ""]).ok();
    owner.stop();
    assert_eq!(owner.anima(&["vault", "show", "shop", "--json"]).json()["workspaces"], json!([]));
    owner.anima(&["audit", "verify"]).ok();
}

on_both_stores!(the_backup_of_each_format_restores_whole);

fn the_backup_of_each_format_restores_whole(owner: Owner) {
    for fixture in fixtures() {
        let owner = Owner::on(owner.store_kind());
        owner.write("backup", fs::read(fixture.join("backup")).unwrap());
        owner.anima_with_input(&["restore", "backup"], "fixture passphrase").ok();
        assert_whole(&owner, &fixture);
    }
}

fn assert_whole(owner: &Owner, fixture: &Path) {
    let (url, text) = (owner.serve(), |name| fs::read_to_string(fixture.join(name)).unwrap());
    owner.write("read", fs::read(folder().join("read")).unwrap());
    // Grants belong to the workspace where the fixture was made, which only this namespace has.
    let script = "mount -t tmpfs none /tmp; mkdir -p /tmp/habitat-fixture/home/project; cd /tmp/habitat-fixture/home/project; bash $OLDPWD/read";
    let found = owner
        .shell(&format!("unshare --user --map-current-user --keep-caps --mount bash -ec '{script}'"))
        .ok();
    let parse = |lines: &str| {
        Value::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    assert_holds(&parse(&found), &parse(&text("expected.jsonl")), &fixture.display().to_string());
    Http::new(url, text("token").trim().to_owned()).get("tools/list").ok();
}

/// `found` may have more members, and lists that go on.
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(members) => members
            .iter()
            .for_each(|(key, value)| assert_holds(&found[key], value, &format!("{place}.{key}"))),
        Value::Array(items) => (0..)
            .zip(items)
            .for_each(|(at, item): (usize, _)| assert_holds(&found[at], item, &format!("{place}[{at}]"))),
        _ => assert_eq!(found, expected, "{place}"),
    }
}
