//! Repositories: their objects, their refs and their other worktrees.

use habitat_tests::{Owner, assert_has, assert_lacks};

use super::{assert_undo_restores, changes, host, last_call, owner_with, undo};

const IN_USE: &str =
    "put a.txt one; put src/b.txt two; repo; git tag -am first v1; git branch idea; git gc -q
    put a.txt second; git commit -qam second; put a.txt stashed; git stash -q; put a.txt staged; git add a.txt
    put a.txt unstaged; put notes.md untracked";

#[track_caller]
fn repository_detail(owner: &Owner) -> String {
    let items = owner.anima(&["changes", "--json"]).json();
    items.as_array().unwrap().iter().find(|item| item["path"] == ".git").unwrap()["detail"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_destroyed_repository_comes_back_sound_in_both_jails() {
    for is_reduced in [false, true] {
        let owner = owner_with(IN_USE);
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        for damage in [
            "rm -rf .git ./* || true",
            "for pack in .git/objects/pack/*.pack; do chmod u+w $pack; dd if=/dev/zero of=$pack bs=64 count=2 conv=notrunc; done",
            "echo nonsense > .git/packed-refs; echo nonsense > .git/index; : > .git/HEAD",
            "git stash clear; git branch -qD idea; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
        ] {
            assert_undo_restores(&owner, damage);
            owner.shell("git fsck --strict; git stash show -p | grep -q stashed").ok();
        }
        assert_eq!(owner.approvals().len(), 0);
    }
}

#[test]
fn changes_inside_a_repository_are_summed_up() {
    let owner = owner_with(IN_USE);
    owner.jailed("git commit -qam third; git commit -q --allow-empty -m fourth; git branch -qD idea; git stash drop -q").ok();
    assert_eq!(changes(&owner, &[]), ["modified .git"]);
    let detail = repository_detail(&owner);
    ["2 commits on branch main", "branch idea deleted", "1 stash dropped"]
        .iter()
        .for_each(|part| assert_has(&detail, part));
}

#[test]
fn a_refreshed_index_is_neither_a_change_nor_a_conflict() {
    let owner = owner_with(&format!("{IN_USE}; remember"));
    owner.jailed("git reset -q --hard").ok();
    let refresh = "touch -d '1 hour ago' src/b.txt; git status > /dev/null";
    owner.jailed(refresh).ok();
    owner.shell(&refresh.replace("1 hour", "2 hours")).ok();
    assert_eq!(changes(&owner, &[]), ["modified .git", "modified a.txt"]);
    host(&owner, "anima undo --yes; unchanged").ok();
}

#[test]
fn a_later_commit_of_the_owners_survives_however_the_refs_are_packed() {
    let owner = owner_with(IN_USE);
    owner.jailed("git commit -qam agent; git branch -qD idea; git branch extra; git pack-refs --all").ok();
    let mine =
        owner.shell("git commit -q --allow-empty -m mine; git pack-refs --all; git rev-parse main").ok();
    assert_has(undo(&owner, &[]).fails(1), "left alone: .git/refs/heads/main");
    assert_eq!(owner.shell("git fsck --no-dangling; git rev-parse main").ok(), mine);
    assert_eq!(owner.shell("git branch --format '%(refname:short)'").ok(), "idea\nmain");
    undo(&owner, &["--force"]).ok();
    assert_eq!(owner.shell("git fsck --no-dangling; git log -1 --format=%s").ok(), "second");
    assert_eq!(owner.shell("anima redo --yes > /dev/null; git rev-parse main").ok(), mine);
}

#[test]
fn a_new_repository_goes_whole_unless_the_owner_has_worked_in_it() {
    let owner = owner_with("put a.txt one");
    let make = "git init -q; git add .; git commit -qm first; git clone -q . copy";
    assert_undo_restores(&owner, make);
    assert!(!owner.has(".git"));
    owner.shell("anima redo --yes; git fsck; git -C copy fsck; git commit -q --allow-empty -m mine").ok();
    assert_has(undo(&owner, &[]).fails(1), "left alone: .git");
    assert_eq!(owner.shell("git fsck; git log -1 --format=%s").ok(), "mine");
    assert!(!owner.has("copy"));
}

#[test]
fn a_submodules_history_comes_back() {
    let owner = owner_with(
        "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; repo
         git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; git -C vendor/lib branch idea",
    );
    assert_undo_restores(&owner, "rm -rf .git/modules vendor");
    owner.shell("git -C vendor/lib fsck; git -C vendor/lib rev-parse idea").ok();
}

#[test]
fn a_linked_worktree_undoes_its_own_work_and_never_moves_anothers_branch() {
    let mut owner = owner_with("put a.txt one; repo; git worktree add -q ../side; git branch spare");
    let main = std::mem::replace(&mut owner.workspace, owner.home.join("src/side"));
    let first = owner.shell("git rev-parse HEAD").ok();
    let script = "echo two > a.txt; git commit -qam side; git branch -qD spare; touch ready; until [ -e go ]; do sleep 0.02; done";
    let call = owner.command("anima").args(["run", "--", "bash", "-ec", script]).spawn().unwrap();
    let in_main = format!(
        "until [ -e ready ]; do sleep 0.02; done; (cd {}; put b.txt new; git add .; git commit -qm mine); touch go",
        main.display()
    );
    host(&owner, &in_main).ok();
    habitat_tests::Ran::of(call).ok();
    let (id, mine) = (last_call(&owner), owner.shell("git rev-parse main").ok());
    assert_lacks(repository_detail(&owner), "main");
    assert_has(undo(&owner, &[]).fails(1), "refs/heads/main: another worktree");
    undo(&owner, &[&id, "--force"]);
    assert_eq!(owner.shell("git rev-parse side spare main").ok(), format!("{first}\n{first}\n{mine}"));
    assert_eq!(owner.shell("git status --short; git -C ../project status --short; cat a.txt").ok(), "one");
}

#[test]
fn other_worktrees_records_come_back_and_one_that_a_call_has_added_goes() {
    let owner = owner_with("put a.txt one; repo; git worktree add -q ../side");
    assert_undo_restores(&owner, "rm -rf .git/* || true");
    assert_eq!(owner.shell("git -C ../side status --short --branch").ok(), "## side");
    assert_undo_restores(&owner, "git worktree add -q inner");
    assert_lacks(owner.shell("git worktree list").ok(), "inner");
}
