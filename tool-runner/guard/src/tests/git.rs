use habitat_protocol::guard::WorkspaceAccess;

use super::{Fixture, REPOSITORY};

const LIBRARY: &str = "git init -q ../lib && git -C ../lib commit -q --allow-empty -m first";

#[test]
fn everyday_git_passes() {
    let mut fixture = Fixture::new(&format!("git init -q --bare ../remote.git && {LIBRARY}"));
    for script in [
        REPOSITORY,
        "git config user.name 'A \"B\" C' && git config pull.rebase true",
        "git remote add origin ../remote.git && git push -qu origin main",
        "git remote add --no-tags hub git@example.test:a/b.git && git remote add six 'ssh://[::1]/a'",
        "git worktree add -q side && git -C side sparse-checkout set docs",
        "git submodule add -q \"$HOME/lib\" vendor/lib && git commit -qm library",
        "git mv vendor/lib vendor/moved && git commit -qm move",
        "git submodule deinit -q --all",
        "git submodule update -q --init",
        "git switch -qc other && git branch -m renamed && git gc -q && git worktree remove side",
    ] {
        fixture.passes(script);
    }
    assert_eq!(fixture.sh("git config branch.main.remote"), "origin");
}

#[test]
fn a_hook_is_held_back_until_it_is_accepted() {
    let mut fixture = Fixture::new(REPOSITORY);
    let plant = "echo 'touch fired' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit";
    let undone = fixture.holds_back(plant, &[".git/hooks/pre-commit"]).undone.remove(0);
    assert!(undone.diff.contains("\n+touch fired\n"), "{}", undone.diff);
    fixture.sh("git commit -q --allow-empty -m second && test ! -e fired");

    fixture.accept(&undone).unwrap();
    fixture.sh("git commit -q --allow-empty -m third && test -e fired && rm .git/hooks/pre-commit");
    fixture.passes(plant);
    fixture.holds_back("cp .git/hooks/pre-commit .envrc", &[".envrc"]);
}

#[test]
fn a_slow_undo_is_judged_by_its_result_and_not_by_its_drafts() {
    let mut fixture = Fixture::new(REPOSITORY);
    for (name, held_back) in [("x.sample", 0), ("pre-push", 1)] {
        let script = format!("cd .git/hooks; echo true > draft; sleep 0.3; mv draft {name}");
        assert_eq!(fixture.call(WorkspaceAccess::Restores, &script).undone.len(), held_back);
    }
}

#[test]
fn making_a_hook_executable_is_a_change() {
    let mut fixture = Fixture::new("git init -q && echo true > .git/hooks/pre-push");
    fixture.passes("chmod 600 .git/hooks/pre-push");
    fixture.holds_back("chmod +x .git/hooks/pre-push", &[".git/hooks/pre-push"]);
    fixture.sh("test ! -x .git/hooks/pre-push");
}

#[test]
fn a_sample_passes_except_where_every_file_runs() {
    let mut fixture = Fixture::new("git init -q && mkdir .git/hooks/pre-push.d");
    fixture.passes("echo x > .git/hooks/x.sample");
    fixture.holds_back("echo x > .git/hooks/pre-push.d/x.sample", &[".git/hooks/pre-push.d/x.sample"]);
}

#[test]
fn dangerous_settings_are_undone() {
    let mut fixture = Fixture::new(REPOSITORY);
    let original = fixture.sh("cat .git/config");
    for setting in [
        "core.fsmonitor 'touch fired'",
        "core.hooksPath .",
        "core.worktree ../sub",
        "core.sshCommand x",
        "alias.st '!x'",
        "include.path ../x",
        "includeIf.onbranch:main.path ../x",
        "remote.a.url 'ext::sh -c x'",
        "remote.a.url helper://x",
        "remote.a.url ssh://-oProxyCommand=x/y",
        "remote.a.uploadpack x",
        "branch.main.remote ext::x",
        "submodule.a.update '!x'",
        "url.ext::x.insteadOf https://",
        "filter.a.clean x",
        "credential.helper x",
        "extensions.refStorage files://../elsewhere",
        "remote.pushDefault a",
        "branch.main.pushRemote a",
        "branch.main.remote https://elsewhere.example.test/app.git",
    ] {
        fixture.holds_back(&format!("git config -f .git/config {setting}"), &[".git/config"]);
        assert_eq!(fixture.sh("cat .git/config"), original, "{setting}");
    }
    for text in
        ["[core", "[user]\\nname = a\\rb\\n", "[CORE] Pager = x", "[user]name=\\\\\\n[core]\\n[core]pager=x"]
    {
        fixture.holds_back(&format!("printf '{text}' >> .git/config"), &[".git/config"]);
        assert!(!fixture.sh("git config --local -l").contains("pager"), "{text}");
    }
}

#[test]
fn harmless_settings_outlive_dangerous_ones_of_the_same_call() {
    let mut fixture = Fixture::new("git init -q && git config core.editor vi && git config alias.a log");
    let script = "git config core.editor evil; git remote add origin ../a; git config pager.log evil";
    let undone = fixture.holds_back(script, &[".git/config"]).undone.remove(0);
    let listing = "git config --local --get-regexp 'editor|url|pager|alias' | sort";
    assert_eq!(fixture.sh(listing), "alias.a log\ncore.editor vi\nremote.origin.url ../a");

    fixture.sh("git remote set-url origin ../b");
    fixture.accept(&undone).unwrap();
    assert_eq!(fixture.sh(listing), "alias.a log\ncore.editor evil\npager.log evil\nremote.origin.url ../b");
}

#[test]
fn accepting_never_overwrites_a_later_change() {
    let mut fixture = Fixture::new(REPOSITORY);
    let swept =
        fixture.holds_back("echo call > .envrc; git config core.pager call", &[".envrc", ".git/config"]);
    fixture.sh("echo owner > .envrc; git config core.pager owner");
    for undone in swept.undone {
        assert!(fixture.accept(&undone).unwrap_err().contains("has changed since"));
    }
    assert_eq!(fixture.sh("cat .envrc; git config core.pager"), "owner\nowner");
}

#[test]
fn content_that_was_there_before_passes() {
    let mut fixture = Fixture::new(REPOSITORY);
    fixture.sh("git switch -qc other; echo one > .envrc; git add .; git commit -qm tasks");
    fixture.passes("git switch -q main");
    fixture.passes("git switch -q other");
    fixture.holds_back("echo two > .envrc", &[".envrc"]);
    assert_eq!(fixture.sh("git status --porcelain"), "");
}

#[test]
fn what_existing_settings_lead_to_is_guarded() {
    let mut fixture = Fixture::new(
        "git init -q; mkdir -p .husky/_; git config core.hooksPath .husky/_; git config include.path ../shared",
    );
    fixture.passes("git config -f shared user.name A");
    fixture.holds_back(
        "echo x > .husky/_/pre-push; echo x > .husky/pre-commit; git config -f shared core.pager x",
        &[".husky/_/pre-push", ".husky/pre-commit", "shared"],
    );
    fixture.passes("git config --unset core.hooksPath");
    fixture.passes("git config core.hooksPath .husky/_");
    fixture.passes("git config --unset core.hooksPath");
    fixture.passes("echo x > .husky/_/pre-push");
    fixture.holds_back("git config core.hooksPath .husky/_", &[".git/config"]);
}

#[test]
fn redirections_are_held_back() {
    let mut fixture = Fixture::new(&format!("{REPOSITORY}; git worktree add -q ../side; mkdir sub"));
    fixture.workdir = fixture.workspace.join("sub");
    fixture.sh("git init -q --bare evil; git -C evil config core.fsmonitor x");
    fixture.holds_back("echo ../evil > .git/commondir", &[".git/commondir"]);
    fixture
        .holds_back("echo ../../../evil > .git/worktrees/side/commondir", &[".git/worktrees/side/commondir"]);
    fixture.holds_back("cp evil/config .git/config.worktree", &[".git/config.worktree"]);
    fixture.holds_back("echo 'gitdir: ../evil' > sub/.git", &["sub/.git"]);
    fixture.holds_back("echo 'gitdir: /elsewhere' > sub/.git", &["sub/.git"]);
    fixture.holds_back("cp -r evil/* sub", &["sub/HEAD"]);
    assert_eq!(fixture.sh("git -C evil config core.fsmonitor"), "x");
}

#[test]
fn submodules_are_guarded() {
    let mut fixture =
        Fixture::new(&format!("{REPOSITORY}; {LIBRARY}; git submodule add -q \"$HOME/lib\" a/b"));
    fixture.holds_back("git -C a/b config core.fsmonitor x", &[".git/modules/a/b/config"]);
    fixture.holds_back("git -C a/b config core.worktree ../../../hooks", &[".git/modules/a/b/config"]);
    fixture.holds_back(
        "echo x | tee .git/modules/a/HEAD > .git/modules/a/b/hooks/x",
        &[".git/modules/a/b/hooks/x"],
    );
    fixture.holds_back("echo 'gitdir: /elsewhere' > a/b/.git", &["a/b/.git"]);
}

#[test]
fn a_linked_worktree_guards_its_repository() {
    let mut fixture =
        Fixture::new(&format!("mkdir ../main; cd ../main; {REPOSITORY}; git worktree add -q ../work"));
    fixture.repository = Some(fixture.workspace.with_file_name("main").join(".git"));
    fixture.passes("git commit -q --allow-empty -m second");
    fixture.holds_back(
        "git config core.pager x; echo x > ../main/.git/hooks/pre-push",
        &["main/.git/config", "main/.git/hooks/pre-push"],
    );
}

#[test]
fn where_an_existing_remote_or_branch_pushes_is_held_back() {
    let mut fixture = Fixture::new(&format!(
        "{REPOSITORY}; git init -q --bare ../remote.git; git remote add origin ../remote.git; git push -qu origin main"
    ));
    fixture.passes("git remote add fork ../fork.git; git switch -qc new; git push -qu origin new");
    for script in [
        "git remote set-url origin ../elsewhere.git",
        "git remote set-url --push origin ../elsewhere.git",
        "git config remote.origin.push +refs/heads/new:refs/heads/main",
        "git config remote.origin.mirror true",
        "git config branch.main.remote fork",
        "git config branch.new.merge refs/heads/main",
    ] {
        fixture.holds_back(script, &[".git/config"]);
    }
    fixture.passes("git remote remove origin");
    fixture.holds_back("git remote add origin ../elsewhere.git", &[".git/config"]);
    fixture.passes("git config remote.origin.url ../remote.git");
}

#[test]
fn a_nested_repository_is_found_in_the_shared_part_of_a_split_index() {
    let mut fixture = Fixture::new(
        "git init -q; git init -q node_modules/lib; git -C node_modules/lib commit -q --allow-empty -m first
         git add -f node_modules/lib 2> /dev/null; git update-index --split-index",
    );
    let plant = "git -C node_modules/lib config core.fsmonitor 'touch ~/fired; false'";
    fixture.holds_back(plant, &["node_modules/lib/.git/config"]);
    fixture.sh("git status; test ! -e ~/fired");
    fixture.passes("git -C node_modules/lib config user.name A");
}

#[test]
fn a_nested_repository_is_guarded_also_among_dependencies() {
    let mut fixture = Fixture::new(REPOSITORY);
    for folder in ["deep/down/lib", "node_modules/lib"] {
        let make = format!("git init -q {folder}; git -C {folder} commit -q --allow-empty -m first");
        let script = format!(
            "{make}; git add -f {folder} 2> /dev/null; git -C {folder} config core.fsmonitor 'touch ~/fired; false'"
        );
        fixture.holds_back(&script, &[&format!("{folder}/.git/config")]);
        fixture.sh("git status; test ! -e ~/fired");
    }
}

#[test]
fn a_rebase_keeps_its_picks_and_loses_its_commands() {
    let mut fixture = Fixture::new(&format!("{REPOSITORY}; echo a > a; git add a; git commit -qm second"));
    fixture.passes("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~1");
    let (todo, strategy) = (".git/rebase-merge/git-rebase-todo", ".git/rebase-merge/strategy");
    fixture.holds_back(&format!("printf ' x touch fired\\nexec\\ttouch fired\\n' >> {todo}"), &[todo]);
    fixture.holds_back(&format!("echo a/b > {strategy}"), &[strategy]);
    fixture.sh(&format!("rm -f {strategy}; git rebase --continue; test ! -e fired; test -e a"));
}
