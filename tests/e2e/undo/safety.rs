//! What an undo must not do.

use std::time::Duration;

use habitat_tests::{Ran, assert_has, wait_until};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use serde_json::json;

use super::{assert_undo_restores, changes, host, last_call, owner_with, set_limits, undo};
use crate::jobs::UNTIL_GO;

#[test]
fn the_owners_later_edit_stays_unless_forced_and_then_redo_brings_it_back() {
    let owner = owner_with("put a.txt one; put b.txt one; put c.txt one");
    owner.jailed("echo two | tee a.txt b.txt; rm c.txt; mkdir new; touch new/theirs").ok();
    host(&owner, "echo mine > b.txt; put c.txt mine; put new/mine.txt mine").ok();
    let notices = undo(&owner, &[]).fails(1);
    ["left alone: b.txt", "left alone: c.txt", "--force"].iter().for_each(|part| assert_has(&notices, part));
    assert_eq!(owner.shell("cat ?.txt; ls new").ok(), "one\nmine\nmine\nmine.txt");
    undo(&owner, &["--force"]).ok();
    assert_eq!(owner.shell("cat ?.txt; ls new").ok(), "one\none\none\nmine.txt");
    assert_eq!(owner.shell("anima redo --yes > /dev/null; cat ?.txt").ok(), "one\nmine\nmine");
}

#[test]
fn an_edit_between_the_chosen_calls_is_a_conflict() {
    let owner = owner_with("put a.txt one");
    owner.jailed("echo two >> a.txt").ok();
    owner.shell("echo mine >> a.txt").ok();
    owner.jailed("echo three >> a.txt").ok();
    assert_has(undo(&owner, &["--since", "1h"]).fails(1), "left alone: a.txt");
    assert_eq!(owner.read("a.txt"), "one\ntwo\nmine\nthree\n");
}

#[test]
fn an_edit_right_after_the_answer_is_the_owners_while_the_checkpoint_is_still_being_taken() {
    let owner = owner_with("put z.txt one");
    let http = owner.http(&[]);
    http.shell("mkdir new; seq 3000 | split -l 1 - new/a; echo two | tee z.txt new/z.txt");
    ["z.txt", "new/z.txt", "new/zz.txt"].iter().for_each(|name| owner.write(name, "own\n"));
    undo(&owner, &[]).fails(1);
    assert_eq!(owner.shell("cat z.txt new/*").ok(), "own\nown\nown");
}

#[test]
fn no_link_steers_a_restore_out_of_the_workspace() {
    let owner = owner_with("put ../outside/a.txt outside; put d/a.txt one; put b.txt one");
    owner.jailed("rm d/a.txt; echo two > b.txt").ok();
    let first = last_call(&owner);
    owner.jailed("rmdir d; ln -s ../outside d; ln -sf ../outside/a.txt b.txt").ok();
    undo(&owner, &[&first]).fails(1);
    undo(&owner, &[&first, "--force"]).ok();
    assert_eq!(
        owner.shell("test ! -L d -a ! -L b.txt; cat d/a.txt b.txt ../outside/*").ok(),
        "one\none\noutside"
    );

    owner.jailed("echo two > b.txt").ok();
    owner.shell("ln b.txt ../outside/hard; anima undo --yes").ok();
    assert_eq!(owner.shell("cat b.txt ../outside/hard").ok(), "one\ntwo");
}

#[test]
fn a_file_that_was_held_back_does_not_come_back() {
    let kinds = [(".", "true"), ("api", "true"), (".", "rm .envrc")];
    for ((folder, removal), is_reduced) in kinds.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let owner = owner_with("mkdir api; repo");
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        let mut plant = owner.command("anima");
        plant.current_dir(owner.workspace.join(folder)).args([
            "run",
            "--",
            "sh",
            "-c",
            &format!("echo planted > .envrc; {UNTIL_GO}"),
        ]);
        let (plant, planted) = (plant.spawn().unwrap(), format!("{folder}/.envrc"));
        wait_until("the planted file", || owner.has(&planted));
        let script = format!("{removal}; touch work {folder}/go; until [ -e end ]; do sleep 0.02; done");
        let overlapping = owner.command("anima").args(["run", "--", "sh", "-c", &script]).spawn().unwrap();
        Ran::of(plant).ok();
        owner.write("end", "");
        Ran::of(overlapping).ok();
        undo(&owner, &["--force"]).ok();
        assert!(!owner.has(&planted) && !owner.has("work"), "{folder} {removal}");
        // In the full jail the file was only ever in a copy, so removing it has withdrawn it.
        assert_eq!(owner.approvals().len(), usize::from(is_reduced || removal == "true"));
    }
}

#[test]
fn the_owners_own_hooks_and_settings_come_back_unasked() {
    let owner = owner_with(
        "put .envrc 'use nix'; repo; put .git/hooks/pre-commit true; git config alias.s '!git status'",
    );
    assert_undo_restores(&owner, "rm .envrc .git/hooks/pre-commit .git/config");
    owner.shell("git s; test -e .git/hooks/pre-commit").ok();
    assert_eq!(owner.approvals().len(), 0);
}

#[test]
fn a_call_that_ends_during_an_undo_takes_no_hook_from_it_and_leaves_none_under_its_temporary_name() {
    let owner = owner_with("repo; for n in $(seq 200); do seq $n 9000 > .git/hooks/hook-$n; done");
    // There a call writes the real files.
    owner.serve_without_user_namespaces();
    owner.jailed("rm .git/hooks/hook-*").ok();
    let (removal, watcher) = (last_call(&owner), owner.process("watcher"));
    let planted = [".envrc", ".git/hooks/.anima-undo-planted"];
    let script = format!("touch ready; {UNTIL_GO}; echo planted | tee {}", planted.join(" "));
    let call = owner.command("anima").args(["run", "--", "sh", "-c", &script]).spawn().unwrap();
    wait_until("the call", || owner.has("ready"));

    let mut undoing = owner.command("anima").args(["undo", "--yes", &removal]).spawn().unwrap();
    let has_temporary = || {
        let mut hooks = std::fs::read_dir(owner.workspace.join(".git/hooks")).unwrap();
        hooks.any(|hook| hook.unwrap().file_name().to_string_lossy().starts_with(".anima-undo-"))
    };
    loop {
        assert!(undoing.try_wait().unwrap().is_none(), "the undo was never caught with a temporary file");
        watcher.signal(SIGSTOP);
        while !watcher.status("State").unwrap().starts_with('T') {
            std::thread::yield_now();
        }
        if has_temporary() {
            break;
        }
        watcher.signal(SIGCONT);
        std::thread::sleep(Duration::from_micros(500));
    }
    owner.write("go", "");
    wait_until("the call's sweep", || !owner.approvals().is_empty());
    watcher.signal(SIGCONT);
    Ran::of(undoing).ok();
    Ran::of(call).ok();

    assert_eq!(owner.shell("ls .git/hooks/hook-* | wc -l").ok(), "200");
    let held_back = Vec::from_iter(owner.approvals().iter().map(|one| one["change"]["path"].to_string()));
    assert_eq!(held_back.len(), planted.len(), "{held_back:?}");
    assert!(planted.iter().all(|path| !owner.has(path) && held_back.iter().any(|held| held.contains(path))));
}

#[test]
fn no_call_takes_files_out_of_sight() {
    let owner = owner_with("put src/a.txt one; put .gitignore target; repo");
    owner.jailed("mv src target; echo Signature > target/CACHEDIR.TAG").ok();
    assert_undo_restores(&owner, "echo two > target/a.txt");
    owner.stop();
    assert_undo_restores(&owner, "chmod 0 target/a.txt target .");
}

#[test]
fn a_write_that_raises_no_event_is_still_found() {
    let owner = owner_with("put a.txt one; put b.txt one; put .gitignore target; mkdir target; repo");
    assert_undo_restores(&owner, "ln a.txt target/link; echo two > target/link; rm target/link");
    assert_undo_restores(
        &owner,
        "python3 -c \"import mmap; f = open('b.txt', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 79\"",
    );
}

#[test]
fn what_is_not_covered_is_named_and_never_destroyed_by_an_undo() {
    let owner = owner_with(
        "put .gitignore node_modules; put web/node_modules/left/index.js x; put a.txt one; repo; truncate -s 2M big.bin",
    );
    set_limits(&owner, "max_file_mb: 1");
    assert_undo_restores(&owner, "mv big.bin moved.bin; mv web site");

    owner.jailed("truncate -s 3M new.bin").ok();
    assert_has(undo(&owner, &[]).fails(1), "new.bin: what is there now would be gone for good");
    assert!(owner.has("new.bin"));
    undo(&owner, &["--force"]).ok();
    assert!(!owner.has("new.bin"));

    let result =
        owner.http(&[]).call("terminal_run", json!({ "command": "rm -r a.txt big.bin web/node_modules" }));
    assert_has(
        result["text"].as_str().unwrap(),
        "big.bin was deleted, and undo cannot bring it back, since it is larger",
    );
    assert_has(result["text"].as_str().unwrap(), "web/node_modules was deleted");
    assert_eq!(changes(&owner, &[]), ["deleted a.txt", "deleted big.bin", "deleted web/node_modules"]);
    assert_has(undo(&owner, &[]).fails(1), "big.bin: there is no copy");
    assert_eq!(owner.read("a.txt"), "one\n");
}

#[test]
fn a_folder_with_a_builds_name_is_covered_unless_git_ignores_it() {
    let owner = owner_with(
        "put target/plan.md one; put build/tracked.sh one; put .gitignore build; repo; git add -f build",
    );
    assert_undo_restores(&owner, "rm -r target build");
}

#[test]
fn a_write_through_a_link_that_is_gone_again_belongs_to_its_own_call() {
    for script in [
        "ln a.txt link; echo two > link; rm link",
        "mkdir new; ln a.txt new/link; echo two > new/link; rm new/link",
    ] {
        let owner = owner_with("put a.txt one");
        owner.jailed(script).ok();
        assert_undo_restores(&owner, "rm a.txt");
        assert_eq!(owner.shell("cat a.txt").ok(), "two");
    }
}
