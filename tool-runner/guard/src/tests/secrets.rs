//! Which files get a cover, and what the copy holds.

use std::collections::BTreeMap;

use habitat_protocol::guard::{CoverSource, Secrecy, WorkspaceAccess};

use super::Fixture;

const KEY: &str =
    "printf -- '-----BEGIN PRIVATE KEY-----\\n%s\\n-----END PRIVATE KEY-----\\n' 0123456789abcdefghij";

fn with_mounts(setup: &str) -> Fixture {
    Fixture { has_mounts: true, ..Fixture::new(setup) }
}

#[track_caller]
fn assert_served(fixture: &Fixture, patterns: &[&str], expected: &[(&str, &str)]) {
    let copies = crate::copies_of(&fixture.habitat(), &fixture.workspace).unwrap();
    let (_, covers) = fixture.begin(WorkspaceAccess::Reads, patterns).unwrap();
    let served = covers.into_iter().filter(|cover| cover.secrecy != Secrecy::None).map(|cover| {
        let content = match cover.source {
            CoverSource::Copy(number) => std::fs::read_to_string(copies.join(number.to_string())).unwrap(),
            other => format!("{other:?}"),
        };
        (fixture.relative(cover.path.as_ref()), content.trim_end().to_owned())
    });
    let expected = expected.iter().map(|(path, content)| (path.to_string(), content.to_string()));
    assert_eq!(BTreeMap::from_iter(served), BTreeMap::from_iter(expected));
}

const SERVED: &str = "KEY=anima-stand-in-for-KEY";

#[test]
fn secret_files_are_found_at_any_depth_but_not_templates_folders_or_plain_settings() {
    let fixture = with_mounts(&format!(
        "mkdir -p sub/deep .env.venv node_modules/a target; mkfifo .env.pipe; echo PORT=1 > .env.plain
         for f in .env .env.example .env.local.sample sub/deep/prod.env node_modules/a/.env target/.env; do echo KEY=x > $f; done
         {KEY} | tee a.pem deploy > source.rs; echo certificate > b.pem; printf '\\377' > .dev.vars
         chmod 100 sub"
    ));
    assert_served(
        &fixture,
        &[],
        &[
            (".dev.vars", "Unreadable"),
            (".env", SERVED),
            (".env.pipe", "Empty"),
            ("a.pem", "Unreadable"),
            ("deploy", "Unreadable"),
            ("sub/deep/prod.env", SERVED),
            ("target/.env", SERVED),
        ],
    );
}

#[test]
fn a_tracked_file_is_served_as_git_has_it_once_it_has_a_new_secret() {
    for init in [
        "git init -q",
        "git init -q --object-format=sha256",
        "git init -q; git config index.version 4",
        "git init -q; git config core.splitIndex true; git config splitIndex.maxPercentChange 100",
        "git init -q ../main; git -C ../main commit -q --allow-empty -m a; git -C ../main worktree add -q ../work",
    ] {
        let mut fixture = with_mounts(&format!(
            "{init}; echo KEY=old > .env; {KEY} > a.pem; git add .; git commit -qm a; git gc -q; \
             if git config core.splitIndex; then git update-index --split-index; fi"
        ));
        fixture.repository =
            Some(fixture.workspace.with_file_name("main").join(".git")).filter(|git| git.exists());
        assert_served(&fixture, &[], &[]);
        fixture.sh("echo PORT=1 >> .env");
        assert_served(&fixture, &[], &[]);
        fixture.sh("echo KEY=new | tee .env > .env.test");
        assert_served(&fixture, &[], &[(".env", "KEY=old"), (".env.test", SERVED)]);
        fixture.sh("echo KEY=staged > .env; git add .env; echo KEY=new > .env");
        assert_served(&fixture, &[], &[(".env", "KEY=staged"), (".env.test", SERVED)]);
        fixture.sh("git rm -qf --cached .env");
        assert_served(&fixture, &[], &[(".env", SERVED), (".env.test", SERVED)]);
    }
}

#[test]
fn a_damaged_index_reveals_nothing() {
    let fixture = with_mounts("git init -q; echo KEY=old > .env; git add .; echo KEY=new > .env");
    let whole = std::fs::read(fixture.workspace.join(".git/index")).unwrap();
    for length in 0..whole.len() {
        std::fs::write(fixture.workspace.join(".git/index"), &whole[..length]).unwrap();
        let (_, covers) = fixture.begin(WorkspaceAccess::Reads, &[]).unwrap();
        assert_eq!(covers.iter().filter(|cover| cover.secrecy == Secrecy::HoldsSecrets).count(), 1);
    }
}

#[test]
fn a_secret_file_stays_covered_wherever_its_folder_is_moved_and_after_a_restart() {
    let mut fixture = with_mounts("mkdir api node_modules; echo KEY=x > api/.env");
    fixture.passes("mv api node_modules/a");
    fixture.passes("mkdir node_modules/b; mv node_modules/a node_modules/b/c");
    fixture.link.take();
    assert_served(&fixture, &[], &[("node_modules/b/c/.env", SERVED)]);
}

#[test]
fn a_link_covers_its_target() {
    let fixture = with_mounts(
        "git init -q; mkdir conf; echo KEY=x | tee conf/dev .env.example > ../outside
         ln -s conf/dev .env; ln -s ../outside .env.a; ln -s .env.c .env.c; ln -s .env.example .env.d; ln -s . x.pem; chmod 0 conf",
    );
    assert_served(&fixture, &["*.pem"], &[("conf/dev", SERVED)]);
}

#[test]
fn patterns_match_part_by_part_or_at_any_depth() {
    let fixture = with_mounts(
        "git init -q; mkdir -p a/deep keys; touch x.db y.db a/z.db a/deep/w.db keys/k.db; git add y.db",
    );
    assert_served(&fixture, &["*.db"], &[("x.db", "Empty"), ("y.db", "Unreadable")]);
    assert_served(&fixture, &["*/*.db", "keys", "absent"], &[("a/z.db", "Empty"), ("keys", "Empty")]);
    assert_served(&fixture, &["a/**/*.db"], &[("a/deep/w.db", "Empty"), ("a/z.db", "Empty")]);
    fixture.sh("mkdir -p b/deep; rm -r a");
    assert_served(&fixture, &["**/deep", "a/**/*.db"], &[("b/deep", "Empty")]);
    assert!(fixture.begin(WorkspaceAccess::Reads, &["["]).is_err());
}
