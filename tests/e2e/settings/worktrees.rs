//! The worktrees of one repository share their grants.

use habitat_tests::{Owner, assert_has};

#[test]
fn a_grant_holds_in_every_worktree_until_it_is_taken_back_in_any() {
    let owner = Owner::new();
    ["data/a", "more/b"].iter().for_each(|name| owner.write(owner.home.join(name), "read"));
    owner.write("untracked", "read");
    let script = "git init -q; git commit -q --allow-empty -m first; anima allow ~/data; anima allow a.test:443
        anima allow untracked; git worktree add -q ../first; git worktree add -q ../second; git clone -q . ../clone";
    owner.shell(script).ok();
    let within = |folder: &str, script: &str| owner.shell(&format!("cd ../{folder}; {script}"));
    assert_eq!(within("first", "anima run cat ~/data/a").ok(), "read");
    assert_has(within("first", "anima allow --list").ok(), "a.test");
    within("first", "anima run cat ../project/untracked").fails(1);
    within("clone", "anima run cat ~/data/a").fails(1);

    within("first", "anima allow ~/more").ok();
    assert_eq!(within("second", "anima run cat ~/more/b").ok(), "read");
    within("second", "anima allow --remove ~/data").ok();
    ["project", "first"].iter().for_each(|folder| drop(within(folder, "anima run cat ~/data/a").fails(1)));
}

#[test]
fn a_folder_that_only_claims_to_be_a_worktree_gets_none() {
    let owner = Owner::new();
    owner.write(owner.home.join("data/a"), "read");
    owner.shell("git init -q; git commit -q --allow-empty -m first; anima allow ~/data; git worktree add -q ../real").ok();
    owner.shell("mkdir ../copy; cp ../real/.git ../copy; cd ../copy; anima run cat ~/data/a").fails(1);
}
