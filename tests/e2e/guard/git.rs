//! Git in the jail, on a project that has files that run later.

use habitat_tests::Owner;

use super::{Session, host, owner_with, servers};

/// `theirs` changes one such file, adds another and removes a third.
fn with_a_teammate() -> Owner {
    owner_with(&format!(
        "put a one; put .mcp.json {}; put old/.envrc old; repo; git switch -qc theirs
         put .mcp.json {}; put new/.envrc new; git rm -qr old; git add .; git commit -qm theirs; git switch -q main",
        servers("old"),
        servers("new"),
    ))
}

#[test]
fn a_days_work_gives_the_same_commits_as_without_a_jail() {
    let steps = [
        "git switch -qc mine; echo two > a; git commit -qam mine",
        "git switch -q theirs; git switch -q mine",
        "git rebase -q -x true theirs",
        "echo three > a; git stash -q; git stash pop -q; git add -A; git commit -qm more",
        "sed -i s/new/newer/ .mcp.json; git commit -qam server",
        "git switch -q main; git merge -q --no-edit --no-ff theirs; git cherry-pick mine > /dev/null",
        "git clone -q . inner; cd inner; echo b > b; git add -A; git commit -qm inner; git push -q origin HEAD:inner; cd ..; rm -rf inner",
    ];
    let commits = |run: &dyn Fn(&Owner, &str)| {
        let owner = with_a_teammate();
        steps.iter().for_each(|step| run(&owner, step));
        host(
            &owner,
            "for branch in main mine inner; do git log --first-parent --format='%s %T' $branch; done",
        )
    };
    let bare = commits(&|owner, step| drop(host(owner, step)));
    assert_eq!(commits(&|owner, step| drop(owner.jailed(&format!("set -e; {step}")).ok())), bare);
    let all = |owner: &Owner, step: &str| {
        drop((step == steps[0]).then(|| owner.jailed(&format!("set -e; {}", steps.join("\n"))).ok()))
    };
    assert_eq!(commits(&all), bare);
}

#[test]
fn the_owners_git_commits_no_revert_during_the_call_or_after_it_and_sees_the_files_once_answered() {
    for answer in ["allow", "deny"] {
        let owner = with_a_teammate();
        let commit = "echo more >> a; git commit -qam owner; git show --name-only --format=";
        let mut session = Session::start(&owner);
        assert_eq!(session.run("git merge -q theirs"), "");
        assert_eq!(host(&owner, commit), "a");
        session.end().ok();
        assert_eq!(host(&owner, &format!("git add -A; {commit}; grep -o old .mcp.json")), "a\nold");
        host(&owner, &format!("anima approvals {answer} 1; anima approvals {answer} 2"));
        let expected = if answer == "allow" { "" } else { " M .mcp.json\n D new/.envrc" };
        assert_eq!(host(&owner, "git status --short; git ls-files -t | grep ^S || true"), expected);
    }
}

#[test]
fn an_undo_brings_back_no_mark_that_an_answer_has_cleared() {
    let owner = with_a_teammate();
    owner.jailed("git merge -q theirs").ok();
    owner.jailed("echo two > a; git commit -qam two").ok();
    host(&owner, "anima approvals allow --held-back; anima undo --yes --force");
    assert_eq!(host(&owner, "git status --short; git ls-files -t | grep ^S || true"), "");
}

#[test]
fn a_rebase_with_commands_goes_on_in_the_next_call() {
    let owner = with_a_teammate();
    owner.jailed("git switch -q theirs; echo two > a; git commit -qam two; git rebase -q -x 'echo >> runs; test -e go' main").fails(1);
    assert_eq!(host(&owner, "cut -d' ' -f1 .git/rebase-merge/git-rebase-todo"), "pick");
    owner.jailed("touch go; git rebase --continue").ok();
    assert_eq!(host(&owner, "wc -l < runs; git log -1 --format=%s"), "2\ntwo");
    assert!(owner.approvals().iter().all(|one| !one["change"]["path"].as_str().unwrap().contains("todo")));
}
