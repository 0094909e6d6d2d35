use super::Fixture;
use crate::Cover::{self, Empty, Folder, Unreadable};

#[track_caller]
fn assert_hidden(fixture: &Fixture, patterns: &[&str], expected: &[(&str, Cover)]) {
    let expected: Vec<_> = expected.iter().map(|(path, cover)| (path.to_string(), *cover)).collect();
    assert_eq!(fixture.hidden(patterns), expected);
}

#[test]
fn env_files_are_hidden_but_not_templates_or_folders() {
    let mut fixture = Fixture::new(
        "mkdir sub far .env.venv; mkfifo .env.pipe
         for f in .env .env.local .env.example .env.local.sample .envrc sub/.env far/.env; do echo A=1 > $f; done
         chmod 100 sub",
    );
    fixture.workdir = fixture.workspace.join("sub");
    assert_hidden(
        &fixture,
        &[],
        &[(".env", Empty), (".env.local", Empty), (".env.pipe", Empty), ("sub/.env", Empty)],
    );
}

#[test]
fn a_tracked_file_is_hidden_only_once_it_differs() {
    for init in [
        "git init -q",
        "git init -q --object-format=sha256",
        "git init -q; git config index.version 4",
        "git init -q; git config core.splitIndex true",
        "git init -q ../main; git -C ../main commit -q --allow-empty -m a; git -C ../main worktree add -q ../work",
    ] {
        let mut fixture =
            Fixture::new(&format!("{init}; mkdir a; echo A=1 | tee .env > a/.env.test; git add ."));
        fixture.repository =
            Some(fixture.workspace.with_file_name("main").join(".git")).filter(|git| git.exists());
        assert_hidden(&fixture, &[], &[]);
        fixture.sh("echo A=secret | tee .env > .env.test");
        assert_hidden(&fixture, &[], &[(".env", Unreadable), (".env.test", Empty)]);
    }
}

#[test]
fn an_answer_is_remembered_until_the_index_or_the_file_changes() {
    let fixture = Fixture::new("git init -q; touch a; git add a; echo A=1 > .env");
    let check = |change: &str, expected: &[(&str, Cover)]| {
        fixture.sh(change);
        assert_hidden(&fixture, &[], expected);
        let before = fixture.sh("cksum < ../cache");
        assert_hidden(&fixture, &[], expected);
        assert_eq!(fixture.sh("cksum < ../cache"), before, "it was looked up again after {change}");
    };
    check("true", &[(".env", Empty)]);
    assert_ne!(fixture.sh("wc -c < ../cache"), "0");
    check("git add .env", &[]);
    check("echo A=2 > .env", &[(".env", Unreadable)]);
    check("git rm -qf --cached .env", &[(".env", Empty)]);
    check("echo A=1 > .env", &[(".env", Empty)]);
    for damage in ["truncate -s 33 ../cache", "head -c 1M /dev/urandom > ../cache"] {
        check(damage, &[(".env", Empty)]);
    }
}

#[test]
fn a_damaged_index_reveals_nothing() {
    let fixture =
        Fixture::new("git init -q; echo A=1 > .env; git add .; echo A=2 > .env; cp .git/index whole");
    let whole = std::fs::read(fixture.workspace.join("whole")).unwrap();
    for length in 0..whole.len() {
        std::fs::write(fixture.workspace.join(".git/index"), &whole[..length]).unwrap();
        assert_eq!(fixture.hidden(&[]).len(), 1);
    }
}

#[test]
fn what_a_call_wrote_stays_visible_until_the_owner_changes_it() {
    let mut fixture = Fixture::new("true");
    fixture.passes("echo A=1 > .env");
    assert_hidden(&fixture, &[], &[]);
    fixture.sh("echo B=secret >> .env");
    assert_hidden(&fixture, &[], &[(".env", Empty)]);
    // When the owner saves the file during a call, the cover is lost.
    fixture.passes("echo C=secret >> .env; ln -s .env .env.alias");
    assert_hidden(&fixture, &[], &[(".env", Empty)]);
}

#[test]
fn nothing_is_learned_after_a_crash() {
    let fixture = Fixture::new("echo A=1 > .env");
    let baseline = fixture.guard().snapshot().unwrap();
    assert!(fixture.guard().sweep(&baseline, None).learned.is_empty());
    assert_eq!(fixture.guard().sweep(&baseline, Some(&[])).learned.len(), 1);
}

#[test]
fn a_link_hides_its_target_unless_the_sweep_needs_it() {
    let fixture = Fixture::new(
        "git init -q; mkdir conf; echo A=1 | tee conf/dev .env.example > ../outside
         ln -s conf/dev .env; ln -s ../outside .env.a; ln -s .git/config .env.b; ln -s .env.c .env.c
         ln -s .env.example .env.d; ln -s . x.pem; chmod 0 conf",
    );
    assert_hidden(&fixture, &["*.pem"], &[("conf/dev", Empty)]);
}

#[test]
fn patterns_match_part_by_part() {
    let fixture = Fixture::new(
        "git init -q; mkdir -p a/deep keys; touch x.pem y.pem a/z.pem a/deep/w.pem keys/k.pem; git add y.pem",
    );
    assert_hidden(&fixture, &["*.pem"], &[("x.pem", Empty), ("y.pem", Unreadable)]);
    assert_hidden(
        &fixture,
        &["*/*.pem", "keys/", "x.pem/", "absent"],
        &[("a/z.pem", Empty), ("keys", Folder)],
    );
    for pattern in ["**/*.pem", "../x", "[", ""] {
        assert!(fixture.guard().hidden(&[pattern.to_owned()], &fixture.cache()).is_err(), "{pattern}");
    }
}
