//! Known credential files. No denial suggests granting one, a folder's grant excludes them, and granting one
//! directly needs confirmation.

use habitat_tests::{Owner, assert_has, assert_lacks};
use serde_json::json;

use super::why;
use crate::approvals::terminal::Running;
use crate::jail::CANARY;

const SECRET: [&str; 8] = [
    ".aws/credentials",
    ".aws/sso/cache/login.json",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".netrc",
    ".npmrc",
    ".ssh/id_ed25519",
    ".ssh/work-key",
];
const PLAIN: [&str; 4] = [".aws/alias", ".config/gh/config.yml", ".ssh/authorized_keys", ".ssh/work-key.pub"];

fn owner_with_credentials() -> Owner {
    let owner = Owner::new();
    SECRET.iter().for_each(|path| owner.write(owner.home.join(path), CANARY));
    PLAIN.iter().for_each(|path| owner.write(owner.home.join(path), "plain,"));
    owner
}

fn in_both_jails(test: impl Fn(&Owner)) {
    for is_reduced in [false, true] {
        let owner = owner_with_credentials();
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        test(&owner);
    }
}

/// The owner's shell expands `~`, since the reduced jail has another `HOME`.
fn read_all(owner: &Owner, run: &str) -> String {
    let paths = String::from_iter(SECRET.iter().chain(&PLAIN).map(|path| format!(" ~/{path}")));
    owner.shell(&format!("{run} -- cat{paths}")).stdout
}

#[test]
fn a_denial_and_why_advise_the_vault() {
    let owner = owner_with_credentials();
    let http = owner.http(&[]);
    let fix = |script: String| http.shell(&script)["result"]["denials"][0]["fix"].to_string();
    for is_granted in [false, true] {
        // A jail can read its copy of `.npmrc`, so that has no denial.
        assert_has(why(&owner, "~/.npmrc")["fix"].to_string(), "anima vault add");
        for path in SECRET.into_iter().filter(|path| *path != ".npmrc") {
            for advice in [fix(format!("cat ~/{path}")), why(&owner, &format!("~/{path}"))["fix"].to_string()]
            {
                assert_has(&advice, "anima vault add");
                assert_lacks(&advice, "anima allow");
            }
        }
        if !is_granted {
            PLAIN.iter().for_each(|path| assert_has(fix(format!("cat ~/{path}")), "anima allow"));
            let written = http.text("file_write", json!({ "path": "~/.pypirc", "content": "" }));
            assert_has(written, "anima vault add");
            owner.shell("anima allow ~").ok();
        }
    }
}

#[test]
fn no_way_of_granting_a_folder_takes_them_in() {
    in_both_jails(|owner| {
        let plain = "plain,".repeat(PLAIN.len());
        owner.write(
            owner.habitat.join("profiles.yaml"),
            "profiles: {wide: {read: ['~']}, named: {read: [~/.npmrc, ~/.aws/sso/cache/login.json, ~/.aws/alias]}}",
        );
        assert_eq!(read_all(owner, "anima run --read ~"), plain);
        assert_eq!(read_all(owner, "anima run --write ~/.aws --write ~/.config --read ~/.ssh"), plain);
        assert_eq!(read_all(owner, "FREEANIMA_READ_SAFE_ROOT=~ anima run"), plain);
        assert_eq!(read_all(owner, "anima run --profile wide"), plain);
        assert_eq!(read_all(owner, "anima run --profile named"), "plain,");

        let told = owner.shell("anima allow ~/.ssh").fails(0);
        assert_has(&told, "work-key stays unreadable");
        assert_lacks(&told, ".pub");
        owner.shell("anima allow ~/.aws; anima allow ~/.config/gh").ok();
        assert_eq!(read_all(owner, "anima run"), plain);
        assert_eq!(why(owner, "~/.aws/credentials")["access"], json!(null));
        assert_eq!(why(owner, "~/.aws/alias")["access"], "read");
        let http = owner.http(&[]);
        assert_has(http.error("file_read", json!({ "path": "~/.aws/credentials" })), "anima vault add");
        let search = |pattern| http.text("file_search", json!({ "pattern": pattern, "path": "~/.aws" }));
        assert_lacks(search(&CANARY[..5]), CANARY);
        assert_has(search("plain"), "plain,");
    });
}

#[test]
fn they_are_found_behind_links_and_in_other_folders() {
    in_both_jails(|owner| {
        owner.shell("mkdir -p ~/dotfiles ~/copy ~/src/other/.env.d ~/venv/.env; cd ~; mv .npmrc dotfiles/npm
             ln -s dotfiles/npm .npmrc; cp -r .aws copy; cp .netrc src/other/.env; echo -n plain, > venv/.env/lib").ok();
        let run = "anima run --read ~/dotfiles --read ~/copy --read ../other --read ~/venv -- \
                   cat ~/dotfiles/npm ~/copy/.aws/{credentials,alias} ../other/.env ~/venv/.env/lib";
        assert_eq!(owner.shell(run).stdout, "plain,plain,");
        assert_has(why(owner, "~/.npmrc")["fix"].to_string(), "anima vault add npm");
        assert_has(owner.shell("anima allow ~/dotfiles/npm").fails(1), "tokens for npm registries");
        owner.shell("anima allow ~/dotfiles").ok();
        assert_eq!(why(owner, "~/dotfiles/npm")["access"], json!(null));
    });
}

#[test]
fn a_write_grant_can_neither_move_them_into_view_nor_destroy_them() {
    in_both_jails(|owner| {
        owner
            .shell("cd ~/.config; mkdir -p kept/git; cp ~/.netrc kept/git/credentials; ln -s kept/git git")
            .ok();
        let config = owner.home.join(".config").display().to_string();
        let run = |script: &str| {
            owner.anima(&["run", "--write", &config, "--", "bash", "-c", &format!("cd {config}; {script}")])
        };
        for change in [
            "mv gh/hosts.yml gh/moved",
            "ln gh/hosts.yml gh/linked",
            "mv gh moved",
            "rm git",
            "mv kept moved",
            "echo > gh/hosts.yml",
            "rm gh/hosts.yml",
        ] {
            assert_ne!(run(change).status, 0, "{change}");
            assert_lacks(run("grep -r '' .").stdout, CANARY);
        }
        run("chmod 0 gh kept").ok();
        assert_lacks(run("chmod 700 gh kept; cat gh/hosts.yml kept/git/credentials").stdout, CANARY);
        owner.shell("chmod 700 ~/.config/{gh,kept}").ok();
        assert_eq!(owner.read(owner.home.join(".config/gh/hosts.yml")), CANARY);
        assert_eq!(
            run("echo more >> gh/config.yml; cat gh/config.yml; ls git/").ok(),
            "plain,more\ncredentials"
        );
    });
}

#[test]
fn a_grant_of_the_file_itself_says_what_it_gives_away_and_needs_a_yes() {
    let owner = owner_with_credentials();
    for grant in ["~/.npmrc", "--write ~/.npmrc", "~/.npmrc --json"] {
        let refusal = owner.shell(&format!("yes | anima allow {grant}")).fails(1);
        assert_has(&refusal, "holds tokens for npm registries");
        assert_has(&refusal, "--yes");
    }
    assert_has(owner.shell("anima run --read ~/.npmrc -- cat ~/.npmrc").fails(125), "--yes");
    assert_eq!(owner.shell("anima run --yes --read ~/.npmrc -- cat ~/.npmrc").ok(), CANARY);
    assert_has(owner.shell("FREEANIMA_READ_SAFE_ROOT=~/.npmrc anima run -- true").fails(125), "anima allow");
    for (answer, status, read) in [("n", 1, ""), ("y", 0, CANARY)] {
        let mut allow = Running::on_a_terminal(&owner, "anima allow ~/.npmrc");
        assert_has(allow.reply("[y/N] ", answer), "any command with this grant can read");
        assert_eq!(allow.status(), Some(status));
        assert_eq!(owner.jailed("cat ~/.npmrc").stdout, read);
    }
    assert_has(owner.anima(&["allow", "--list"]).fails(0), "holds tokens for npm registries");
}

#[test]
fn a_confirmed_file_shows_in_a_granted_folder_and_its_neighbours_do_not() {
    in_both_jails(|owner| {
        owner.write(owner.home.join(".aws/sso/cache/other.json"), "other");
        owner.shell("anima allow ~/.aws; anima allow --yes ~/.aws/sso/cache/login.json").ok();
        let read = "anima run -- cat ~/.aws/credentials ~/.aws/sso/cache/{login,other}.json";
        assert_eq!(owner.shell(read).stdout, CANARY);
        owner.shell("anima allow --yes ~/.aws/credentials").ok();
        assert_eq!(owner.shell(read).stdout, CANARY.repeat(2));
        assert_eq!(why(owner, "~/.aws/credentials")["access"], "read");
    });
}
