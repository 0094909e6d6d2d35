//! A restore is all or nothing, and loses nothing that was there.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use habitat_tests::{Cluster, Owner, StoreKind, assert_has, on_both_stores};

use super::backups::{PASSPHRASE, back_up, restore};
use super::relay::{CommitFailure, Relay};
use super::{refusal, use_database};

const PROFILES: [&str; 2] = ["# old\n", "# new\n"];

/// A backup with the item `which` set to `new`. It spans several of age's chunks.
static BACKUP: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let source = Owner::on(StoreKind::Sqlite);
    source.write(source.habitat.join("profiles.yaml"), PROFILES[1]);
    source.add_secret("which", "new");
    source.jailed("seq 30000").ok();
    back_up(&source)
});

fn fill_and_stop(owner: &Owner) {
    owner.write(owner.habitat.join("profiles.yaml"), PROFILES[0]);
    owner.add_secret("which", "old");
    owner.stop();
}

/// Asserts that the home is wholly the old or wholly the new, and says which.
#[track_caller]
fn state(owner: &Owner) -> String {
    let state = owner.anima(&["vault", "get", "which"]).ok();
    assert_eq!(owner.read(owner.habitat.join("profiles.yaml")), format!("# {state}\n"));
    owner.anima(&["audit", "verify"]).ok();
    assert!(!owner.has(owner.habitat.join("restoring")));
    owner.stop();
    state
}

fn kept_aside(owner: &Owner) -> Vec<PathBuf> {
    let paths = fs::read_dir(&owner.habitat).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("replaced_")).collect()
}

fn a_restore_replaces_data_only_when_told_and_keeps_it_aside(mut owner: Owner) {
    fill_and_stop(&owner);
    assert_has(restore(&owner, &BACKUP, &[]).fails(1), "add --replace");
    owner.serve();
    assert_has(restore(&owner, &BACKUP, &["--replace"]).fails(1), "anima service stop");
    let config = owner.habitat.join("config.yaml");
    if owner.store_kind() == StoreKind::Postgres {
        let neighbour = Owner::on(StoreKind::Sqlite);
        neighbour.write(neighbour.habitat.join("config.yaml"), owner.read(&config));
        assert_has(restore(&neighbour, &BACKUP, &["--replace"]).fails(1), "another Habitat service");
        owner.stop();
        assert_has(restore(&neighbour, &BACKUP, &[]).fails(1), "has data; add --replace");
    }
    assert_eq!(state(&owner), "old");

    let said = restore(&owner, &BACKUP, &["--replace"]).fails(0);
    assert_eq!(state(&owner), "new");
    let [aside] = kept_aside(&owner).try_into().unwrap();
    assert_has(&said, aside.to_str().unwrap());
    if owner.store_kind() == StoreKind::Postgres {
        let schema = aside.file_name().unwrap().to_str().unwrap();
        assert_has(&said, &format!("the schema {schema}"));
        let settings = format!("{}&options=-csearch_path={schema}", owner.read(&config).trim_end());
        owner.write(aside.join("config.yaml"), settings);
    }
    owner.set_env("FREEANIMA_HOME", aside.to_str().unwrap());
    owner.habitat = aside;
    assert_eq!(state(&owner), "old");
}

fn a_wrong_passphrase_or_a_cut_or_changed_file_changes_nothing(owner: Owner) {
    fill_and_stop(&owner);
    let (whole, sealed_chunk) = (BACKUP.len(), (64 << 10) + 16);
    let mut changed = BACKUP.clone();
    changed[whole - 100] ^= 1;
    let header = memchr::memmem::find(&BACKUP, b"\n--- ").unwrap() + "\n--- \n".len() + 43 + 16;
    let at_a_chunks_end = whole - (whole - header) % sealed_chunk;
    for (file, problem) in
        [(&changed[..], "was changed"), (&BACKUP[..at_a_chunks_end], "cut short"), (b"other", "not a backup")]
    {
        assert_has(restore(&owner, file, &["--replace"]).fails(1), problem);
    }
    owner.write("backup.age", &*BACKUP);
    let wrong = owner.anima_with_input(&["restore", "--replace", "backup.age"], "another passphrase");
    assert_has(wrong.fails(1), "the passphrase is wrong");
    assert_eq!((state(&owner).as_str(), kept_aside(&owner).len()), ("old", 0));
}

/// Each step that others can see is a rename: the decision, and two for each of `vault/`, `store/` and the profiles.
/// The last round is not killed. After the commit the steps are the same on both stores.
fn a_restore_that_is_killed_at_any_step_happens_whole_or_not_at_all(first: Owner) {
    let steps = if first.store_kind() == StoreKind::Sqlite { 8 } else { 2 };
    for step in 1..=steps {
        let owner = Owner::on(first.store_kind());
        fill_and_stop(&owner);
        owner.write("backup.age", &*BACKUP);
        owner.write("passphrase", PASSPHRASE);
        let renames = if cfg!(target_arch = "x86_64") { "rename" } else { "renameat" };
        let ran = owner.shell(&format!(
            "strace -o /dev/null -e trace={renames} -e inject={renames}:signal=KILL:when={step} \
             anima restore --replace backup.age < passphrase"
        ));
        assert_eq!(ran.status == 0, step == 8, "{ran:#?}");
        assert_eq!(state(&owner), if step == 1 { "old" } else { "new" }, "{step}");
        let kept = ["vault/agent-machine.key", "store/last-used", "profiles.yaml"];
        let is_whole = |aside: &PathBuf| kept.iter().all(|name| aside.join(name).exists());
        assert_eq!(kept_aside(&owner).into_iter().filter(is_whole).count(), usize::from(step > 1));
    }
}

on_both_stores!(
    a_restore_replaces_data_only_when_told_and_keeps_it_aside,
    a_wrong_passphrase_or_a_cut_or_changed_file_changes_nothing,
    a_restore_that_is_killed_at_any_step_happens_whole_or_not_at_all,
);

#[test]
fn a_restore_whose_commit_is_in_doubt_follows_the_database() {
    let cluster = Cluster::new();
    let (owner, relay) = (Owner::on_cluster(&cluster), Relay::to(cluster.port));
    use_database(&owner, &format!("postgres://habitat:env('DATABASE_PASSWORD')@127.0.0.1:{}", relay.port));
    fill_and_stop(&owner);
    for (failure, expected) in [(CommitFailure::Delayed, "old"), (CommitFailure::AnswerLost, "new")] {
        relay.plan(failure, 0);
        // The server still has the session, and so the answer has to wait.
        assert_has(restore(&owner, &BACKUP, &["--replace"]).fails(1), "a restore is unfinished");
        relay.hang_up();
        assert_eq!(state(&owner), expected);
    }
}

#[test]
fn a_home_moves_to_another_store_as_its_refusal_says() {
    let owner = Owner::on(StoreKind::Postgres);
    let config = owner.habitat.join("config.yaml");
    owner.write(&config, "database:\n");
    fill_and_stop(&owner);
    let backup = back_up(&owner);
    owner.stop();
    owner.write(&config, "");
    assert_has(refusal(&owner), "anima restore --replace");
    restore(&owner, &backup, &["--replace"]).ok();
    assert_eq!(state(&owner), "old");
    assert_eq!(owner.sql_number("SELECT COUNT(*) FROM items"), 1);
    owner.write(&config, "database:\n");
    assert_has(refusal(&owner), "still in postgres://");
}
