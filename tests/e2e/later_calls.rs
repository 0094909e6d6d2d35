//! Nothing that a call can write widens or breaks a later call.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use crate::jail::{CANARY, owner_with_a_key};

#[test]
fn a_grant_shows_an_env_file_only_while_it_lasts() {
    let owner = Owner::new();
    owner.write(".env", CANARY);
    assert_eq!(owner.anima(&["run", "--read", ".env", "--", "cat", ".env"]).ok(), CANARY);
    assert_lacks(owner.jailed("cat .env").ok(), CANARY);
    owner.anima(&["allow", ".env"]).ok();
    assert_eq!(owner.jailed("cat .env").ok(), CANARY);
    owner.anima(&["allow", "--remove", ".env"]).ok();
    assert_lacks(owner.jailed("cat .env").ok(), CANARY);
}

#[test]
fn a_path_entry_through_the_workspace_grants_nothing() {
    let mut owner = owner_with_a_key();
    owner.write(owner.home.join("tools/.ssh/note"), "granted");
    owner.prepend_path(owner.workspace.join("node_modules/.ssh"));
    owner.prepend_path(owner.home.join("src/other/bin"));
    owner.jailed("mkdir node_modules && ln -s ~/.ssh node_modules/.ssh").ok();
    owner.shell("mkdir ../other && cd ../other && anima run -- ln -s ~/.ssh bin").ok();
    let read = "cat ~/.ssh/id_ed25519 node_modules/.ssh/id_ed25519 ../other/bin/id_ed25519 ~/tools/.ssh/note";
    assert_eq!(owner.jailed(read).stdout, "");
    owner.prepend_path(owner.home.join("tools/.ssh"));
    assert_eq!(owner.jailed(read).stdout, "granted");
}

#[test]
fn a_link_in_the_private_home_neither_redirects_nor_blocks_a_later_mount() {
    let owner = owner_with_a_key();
    owner.write(owner.home.join(".cargo/bin/tool"), "real");
    owner.write(owner.home.join(".ssh/known_hosts"), " host");
    owner.jailed("mv ~/.cargo ~/.moved && ln -s $PWD ~/.cargo && mv ~/.ssh ~/.gone && touch ~/.ssh").ok();
    assert_eq!(owner.jailed("cat ~/.cargo/bin/tool ~/.ssh/known_hosts; ls -A").ok(), "real host.git");
}

#[test]
fn a_grant_that_a_call_turned_into_a_link_grants_nothing() {
    let owner = owner_with_a_key();
    owner.write(owner.home.join("data/set/file"), "data");
    owner.shell("anima allow ~/data/set").ok();
    assert_eq!(owner.jailed("cat ~/data/set/file").ok(), "data");
    owner.shell("anima run --write ~/data -- bash -c 'rm -r ~/data/set && ln -s ~/.ssh ~/data/set'").ok();
    assert_lacks(owner.jailed("cat ~/data/set/id_ed25519 ~/.ssh/id_ed25519").stdout, CANARY);
}

#[test]
fn git_settings_and_a_forged_worktree_link_do_not_widen_the_workspace() {
    let owner = owner_with_a_key();
    owner.shell("git init -q ../victim && cd ../victim && git commit -q --allow-empty -m one && git worktree add -q ../side").ok();
    owner.shell("git config core.worktree ~; mkdir sub; echo \"gitdir: $HOME/src/victim/.git/worktrees/side\" > sub/.git").ok();
    let read = "anima run -- cat ~/.ssh/id_ed25519 ~/src/victim/.git/HEAD || true";
    assert_eq!(owner.shell(&format!("{read}; cd sub; {read}")).ok(), "");
    assert_eq!(owner.shell(&format!("cd ../side; {read}")).ok(), "ref: refs/heads/main");
}

#[test]
fn a_grant_for_one_command_leaves_nothing_that_passes_for_it() {
    let owner = Owner::new();
    owner.shell("mkdir -p ~/build/inner && echo a > ~/build/inner/a && anima run --write ~/build -- touch ~/build/first").ok();
    owner.jailed("test ! -e ~/build").ok();
    // While another call runs, the mount point must stay, with no permissions.
    let http = owner.http(&[]);
    http.call("terminal_run", json!({ "command": "sleep 1000", "background": true }));
    owner.shell("anima run --write ~/build -- true").ok();
    assert_has(owner.jailed("touch ~/build/second").fails(1), "anima allow --write");
    assert_has(owner.anima(&["workspace", "clean"]).fails(1), "a call is running");
    assert_eq!(owner.shell("anima run --read ~/build/inner -- cat ~/build/inner/a").ok(), "a");
}

#[test]
fn a_forged_repository_does_not_give_a_call_in_a_subfolder_the_whole_project() {
    let owner = owner_with_a_key();
    owner.write(".env", CANARY);
    for repository in [".", ".vscode"] {
        let forge = format!(
            "mkdir -p api {repository}/objects {repository}/worktrees/n; echo x > {repository}/HEAD
             echo $PWD/api/.git > {repository}/worktrees/n/gitdir; echo gitdir: $PWD/{repository}/worktrees/n > api/.git"
        );
        owner.jailed(&forge).ok();
        let ran = owner.shell(
            "cd api; anima run -- sh -c 'cat ../.env; touch ../.envrc ../.vscode/tasks.json; echo ran'",
        );
        assert_eq!(ran.ok(), "ran");
        assert!(!owner.has(".envrc") && !owner.has(".vscode/tasks.json"));
    }
}

#[test]
fn a_link_planted_in_a_toolchain_grants_nothing() {
    let mut owner = owner_with_a_key();
    owner.write(owner.home.join(".local/share/keyrings/login"), CANARY);
    owner.write(owner.home.join(".cargo/bin/tool"), "tool ");
    owner.prepend_path(owner.workspace.join(".venv/bin"));
    owner.jailed("mkdir -p .venv/bin .venv/lib; touch .venv/pyvenv.cfg; echo lib > .venv/lib/part; ln -s ~/.local/share .venv/share").ok();
    owner.shell("anima run --write ~/.cargo -- ln -s ~/.ssh ~/.cargo/env").ok();
    let read =
        "cat ~/.local/share/keyrings/login ~/.ssh/id_ed25519 ~/.cargo/bin/tool ~/src/project/.venv/lib/part";
    assert_eq!(
        owner.shell(&format!("mkdir ../other; cd ../other; anima run -- {read}")).stdout,
        "tool lib\n"
    );
}

#[test]
fn renaming_a_folder_does_not_show_what_a_profile_hides_in_it() {
    let owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {hide: [apps/api/.env]}}");
    owner.write("apps/api/.env", CANARY);
    owner.jailed("mv apps/api apps/moved; mv apps moved; touch apps/api/new").ok();
    assert_eq!(owner.jailed("find . -name .env -exec cat {} +").ok(), "");
    assert_eq!(owner.read("apps/api/.env"), CANARY);
}

#[test]
fn closing_the_private_home_or_tmp_does_not_break_the_next_call() {
    for is_reduced in [false, true] {
        let owner = Owner::new();
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        let http = owner.http(&[]);
        // With no TMPDIR the jail is the full one, whose /tmp is the conversation's own.
        http.shell("chmod 600 ~/src; chmod 0 ~ ${TMPDIR:-/tmp}");
        assert_eq!(http.shell("touch ~/a $PWD/b $(mktemp)")["is_error"], false);
    }
}
