//! A kill or an overflow at any moment gives the same result as none.

use habitat_tests::{Owner, Ran, is_alive, wait_until};
use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};

use super::{changes, host, last_call, owner_with, undo};
use crate::jobs::UNTIL_GO;

const MANY_FILES: &str = "mkdir many; seq 4000 | split -l 1 -a 4 - many/; put z.txt one; remember";

fn kill(owner: &Owner, role: &str) {
    let process = owner.process(role);
    process.signal(SIGKILL);
    wait_until("it to end", || !is_alive(process.pid));
}

#[test]
fn a_kill_during_a_call_leaves_that_call_undoable() {
    for role in ["watcher", "warden", "supervisor"] {
        let owner = owner_with("put a.txt one; put b.txt one; put c.txt one; remember");
        let script = format!("echo two > a.txt; rm b.txt; sleep 0.2; touch ready; {UNTIL_GO}; rm go");
        let call = owner.command("anima").args(["run", "--", "sh", "-c", &script]).spawn().unwrap();
        wait_until("the damage", || owner.has("ready"));
        owner.shell("rm ready; sleep 0.1").ok();
        kill(&owner, role);
        if role == "watcher" {
            owner.write("go", "");
        }
        Ran::of(call);
        host(&owner, "anima undo --yes; unchanged").ok();
    }
}

#[test]
fn a_kill_during_a_checkpoint_loses_neither_the_calls_changes_nor_the_owners_later_ones() {
    let owner = owner_with(MANY_FILES);
    let http = owner.http(&[]);
    http.shell("true");
    let watcher = owner.process("watcher");
    http.shell("for file in many/*; do echo more >> $file; done; echo two > z.txt");
    watcher.signal(SIGKILL);
    host(&owner, "sleep 0.05; put z.txt mine; put mine.txt mine").ok();
    undo(&owner, &[]).fails(1);
    assert_eq!(owner.shell("cat z.txt mine.txt").ok(), "mine\nmine");
    host(&owner, "rm mine.txt; put z.txt one; unchanged").ok();
}

#[test]
fn a_kill_during_an_undo_loses_nothing_and_repeating_it_finishes_it() {
    for role in ["watcher", "supervisor"] {
        let owner = owner_with(&format!("put a.txt one; {MANY_FILES}"));
        owner.jailed("rm -r many; echo two | tee a.txt z.txt").ok();
        let (call, process) = (last_call(&owner), owner.process(role));
        owner.write("a.txt", "mine\n");
        let undoing = owner.command("anima").args(["undo", "--yes", "--force"]).spawn().unwrap();
        while !owner.has("many/aaab") {
            std::thread::yield_now();
        }
        process.signal(SIGKILL);
        let was_cut_off = Ran::of(undoing).status != 0;
        assert!(was_cut_off && owner.read("z.txt") == "two\n", "the undo had ended before the kill");
        host(&owner, &format!("anima undo --yes {call}; unchanged")).ok();
        owner.shell("anima redo --yes; anima redo --yes").ok();
        assert_eq!(owner.shell("ls -A; cat a.txt z.txt").ok(), "a.txt\nz.txt\nmine\ntwo");
    }
}

#[test]
fn an_inotify_overflow_gives_the_same_result_as_none() {
    let queued: usize =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let listed = [0, queued].map(|events| {
        let owner = owner_with("put a.txt one; put d/b.txt one; put e/c.txt one; touch x y; remember");
        let flood = format!("python3 -c \"import os; [os.utime(name) for _ in range({events}) for name in 'xy']\"");
        let script = format!("touch ready; {UNTIL_GO}; {flood}; echo two > a.txt; mv d f; rm -r e go; echo new > f/g.txt; rm ready");
        let call = owner.command("anima").args(["run", "--", "sh", "-c", &script]).spawn().unwrap();
        wait_until("the call", || owner.has("ready"));
        let watcher = owner.process("watcher");
        watcher.signal(SIGSTOP);
        owner.write("go", "");
        wait_until("the changes", || !owner.has("ready"));
        watcher.signal(SIGCONT);
        assert_eq!(Ran::of(call).fails(0), "");
        let listed = changes(&owner, &[]);
        host(&owner, "anima undo --yes; unchanged").ok();
        listed
    });
    assert_eq!(
        listed[0],
        ["modified a.txt", "deleted d/b.txt", "deleted e/c.txt", "added f/b.txt", "added f/g.txt"]
    );
    assert_eq!(listed[0], listed[1]);
}

#[test]
fn what_a_power_cut_has_torn_off_is_noticed_and_stored_again() {
    let owner = owner_with("put a.txt one; put b.txt two; remember");
    owner.jailed("true").ok();
    kill(&owner, "supervisor");
    owner.shell("cd ~/.anima/checkpoints/*; truncate -s 2 *.segment; echo torn >> journal").ok();
    owner.jailed("rm a.txt b.txt").ok();
    host(&owner, "anima undo --yes; unchanged").ok();
}

#[test]
fn a_damaged_copy_is_never_restored_and_its_file_is_left_where_it_is() {
    let owner = owner_with("put a.txt one");
    owner.jailed("mv a.txt b.txt").ok();
    owner.shell("anima changes; cd ~/.anima/checkpoints/*; echo eno > 0.segment").ok();
    habitat_tests::assert_has(undo(&owner, &[]).fails(1), "damaged");
    assert_eq!(owner.shell("ls; cat b.txt").ok(), "b.txt\none");
}

#[test]
fn a_workspace_that_is_replaced_gets_checkpoints_of_its_own() {
    let owner = owner_with("put a.txt one");
    owner.jailed("true").ok();
    host(&owner, "cd ..; mv project old; mkdir project; cd project; put b.txt two; remember").ok();
    owner.jailed("rm b.txt").ok();
    host(&owner, "anima undo --yes; unchanged; test -e ../old/a.txt").ok();
}
