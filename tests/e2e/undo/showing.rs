//! What the list and the diffs show, and what they keep to themselves.

use habitat_tests::{assert_has, assert_lacks};

use super::{changes, host, owner_with};

#[test]
fn what_runs_at_the_next_build_or_commit_is_marked() {
    let owner = owner_with(r#"put package.json '{"version": "1"}'; put web/package.json '{"scripts": {}}'"#);
    owner
        .jailed(
            r#"echo '{"version": "2"}' > package.json; echo '{"scripts": {"prepare": "x"}}' > web/package.json
            mkdir -p .github/workflows .husky; touch build.rs web/Makefile .github/workflows/ci.yml .husky/pre-commit lefthook.yml main.rs"#,
        )
        .ok();
    let items = owner.anima(&["changes", "--json"]).json();
    let unmarked = items.as_array().unwrap().iter().filter(|item| item["runs_later"].is_null());
    assert_eq!(
        Vec::from_iter(unmarked.map(|item| item["path"].as_str().unwrap())),
        ["main.rs", "package.json"]
    );
    assert_has(owner.anima(&["changes"]).ok(), "added    ! build.rs  (runs at the next build)");
}

#[test]
fn no_diff_shows_a_secret_and_ordinary_code_stays_readable() {
    let owner = owner_with(
        "put .env 'PORT=3000\\nSESSION=plum-orbit-lantern-42'; put api/.env 'TOKEN=only-in-a-nested-file'; put hidden/notes only-in-a-hidden-file
         put deploy '-----BEGIN OPENSSH PRIVATE KEY-----\\nonly-in-a-key'; put db.yml 'port: 5432\\npassword: hunter2'",
    );
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {strict: {hide: [hidden]}}");
    owner.add_secret("demo", "correct horse battery staple");
    let script = r#"rm -r hidden; echo PORT=1 >> api/.env; echo "-----BEGIN OPENSSH PRIVATE KEY----- only-in-a-key" > new.txt; sed -i s/5432/5433/ db.yml; echo "$DEMO" > used.txt; touch "$DEMO"
        echo 'session is plum-orbit-lantern-42 on port 3000' > copied.md
        printf '%s\n' 'url = "postgres://app:s3cr3t@db/app"' 'client(ghp_Zk3Q9vXw7Lm2Np5Rt8YbC4dF6hJ1sA0eUiOq)' 'token = read_token(path)' > app.py"#;
    owner.anima(&["run", "--secret", "demo", "--", "sh", "-c", script]).ok();
    let shown = owner.shell("anima changes --patch; anima changes --patch --json; anima undo --dry-run").ok();
    for secret in ["only-in-a", "hunter2", "battery", "plum-orbit", "s3cr3t", "Zk3Q9"] {
        assert_lacks(&shown, secret);
    }
    for plain in [
        "-port: 5432",
        "+port: 5433",
        "on port 3000",
        "+token = read_token(path)",
        "postgres://app:***@db/app",
        "api/.env",
        " TOKEN=",
        "+PORT=1",
    ] {
        assert_has(&shown, plain);
    }
    assert_eq!(owner.shell("anima undo --yes > /dev/null; cat api/.env").ok(), "TOKEN=only-in-a-nested-file");
}

#[test]
fn names_and_contents_cannot_steer_the_terminal() {
    let owner = owner_with("true");
    owner.jailed(r"printf '\033[2J\n' > $'a\033[1m\nb'; printf '\0' > $'\xff'").ok();
    let shown = owner.anima(&["changes", "--patch"]).ok();
    assert_lacks(&shown, "\x1b");
    assert_has(&shown, "a\\u{1b}[1m\\nb\n");
    assert_has(&shown, "\\xff\n(not shown: the file is not text)");
    owner.shell(r"anima undo --yes -- $'\xff'").ok();
    assert_eq!(changes(&owner, &[]), ["added a\x1b[1m\nb"]);
}

#[test]
fn checkpoints_are_in_no_jail_and_no_backup() {
    let owner = owner_with("put .env TOKEN=kept-by-a-checkpoint; head -c 4M /dev/urandom > data.bin");
    let search = "grep -rl kept-by-a-checkpoint ~/.anima";
    let top = owner.top.to_str().unwrap();
    assert_eq!(owner.anima(&["run", "--read", top, "--", "sh", "-c", search]).stdout, "");
    assert_has(owner.shell(search).ok(), "checkpoints/");
    assert_eq!(owner.shell("find ~/.anima/checkpoints -perm /077").ok(), "");
    owner.anima_with_input(&["backup", "../backup"], "a long passphrase for it\n").ok();
    host(&owner, "test $(stat -c %s ../backup) -lt 1000000").ok();
}
