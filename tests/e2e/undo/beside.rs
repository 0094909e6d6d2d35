//! Work that would land beside the workspace, and the records of other worktrees.

use std::os::unix::fs::PermissionsExt;

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::{host, owner_with};

#[test]
fn a_write_beside_the_workspace_fails_with_the_fix() {
    let mut owner = Owner::new();
    let temporary = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&temporary, PermissionsExt::from_mode(0o777)).unwrap();
    for workspace in [owner.workspace.clone(), owner.home.join("src/acme/app"), temporary.path().join("app")]
    {
        owner.make_folder(&workspace);
        owner.workspace = workspace;
        host(&owner, "put notes/plan.md draft; repo").ok();
        for script in [
            "mv notes ../notes",
            "mv notes/plan.md ..",
            "git worktree add -q --detach ../wt",
            "echo x > ../out.txt",
        ] {
            let ran = owner.jailed(script);
            assert_ne!(ran.status, 0, "{script}");
            assert_has(&ran.stderr, "it is beside the workspace");
            assert_has(&ran.stderr, "anima allow --write");
        }
        assert_eq!(owner.read("notes/plan.md"), "draft\n");
        owner.jailed("mkdir -p ~/.cache/tool ~/.config/tool; touch ~/.toolrc /tmp/scratch inside").ok();
        owner.shell("mkdir ../wt; anima run --write ../wt -- git worktree add -q --detach ../wt; test -e ../wt/notes/plan.md").ok();
    }
    assert_has(
        owner.http(&[]).error("file_write", json!({ "path": "../out.txt", "content": "x" })),
        "anima allow --write",
    );
}

#[test]
fn directly_in_the_home_the_file_is_named_undo_brings_it_back_and_clean_asks() {
    let mut owner = Owner::new();
    owner.workspace = owner.home.join("app");
    owner.write("notes.md", "draft");
    assert_eq!(owner.jailed("mkdir -p ~/.cache/tool; touch ~/.cache/tool/entry").fails(0), "");
    let notice = owner.jailed("mv notes.md ../notes.md").fails(0);
    assert_has(&notice, &format!("{}/notes.md went to the jail's private home", owner.home.display()));
    assert_has(owner.anima(&["workspace", "clean"]).fails(1), "/home/notes.md");
    owner.anima(&["undo", "--yes"]).ok();
    assert_eq!(owner.read("notes.md"), "draft");
    owner.anima(&["workspace", "clean", "--yes"]).ok();
    owner.shell("anima run -- touch ~/.toolrc; anima workspace clean").ok();
}

#[test]
fn prune_and_gc_keep_the_records_of_other_worktrees_and_drop_stale_ones() {
    let owner = owner_with(
        "put a.txt one; repo; git config gc.worktreePruneExpire now
         for place in ../side ~/elsewhere/far ~/../outside ../gone; do git worktree add -q $place; done; rm -r ../gone",
    );
    owner.jailed("git worktree prune; git gc -q").ok();
    owner.shell("cd ../side; anima run -- git worktree prune").ok();
    owner.shell("for place in ../side ~/elsewhere/far ~/../outside; do git -C $place status; done").ok();
    assert_lacks(owner.shell("ls .git/worktrees").ok(), "gone");
    assert_eq!(owner.jailed("cat ../side/a.txt ../side/.git").stdout, "");
    owner.anima(&["workspace", "clean"]).ok();
}

#[test]
fn a_forged_record_does_not_tell_whether_a_file_exists() {
    let owner = owner_with("repo; git init -q ~/private");
    owner.jailed("mkdir -p .git/worktrees/x; echo ~/private/.git > .git/worktrees/x/gitdir").ok();
    owner.jailed("test ! -e ~/private").ok();
}
