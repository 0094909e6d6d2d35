use super::Scene;
use crate::Cover::{self, Empty, Folder, Unreadable};

#[track_caller]
fn assert_hidden(scene: &Scene, patterns: &[&str], expected: &[(&str, Cover)]) {
    let expected: Vec<_> = expected.iter().map(|(path, cover)| (path.to_string(), *cover)).collect();
    assert_eq!(scene.hidden(patterns), expected);
}

#[test]
fn env_files_are_hidden_but_not_templates_or_folders() {
    let mut scene = Scene::new(
        "mkdir sub far .env.venv; mkfifo .env.pipe
         for f in .env .env.local .env.example .env.local.sample .envrc sub/.env far/.env; do echo A=1 > $f; done
         chmod 100 sub",
    );
    scene.workdir = scene.workspace.join("sub");
    assert_hidden(
        &scene,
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
        let mut scene = Scene::new(&format!("{init}; mkdir a; echo A=1 | tee .env > a/.env.test; git add ."));
        scene.repository =
            Some(scene.workspace.with_file_name("main").join(".git")).filter(|git| git.exists());
        assert_hidden(&scene, &[], &[]);
        scene.sh("echo A=secret | tee .env > .env.test");
        assert_hidden(&scene, &[], &[(".env", Unreadable), (".env.test", Empty)]);
    }
}

#[test]
fn an_answer_is_remembered_until_the_index_or_the_file_changes() {
    let scene = Scene::new("git init -q; touch a; git add a; echo A=1 > .env");
    let check = |change: &str, expected: &[(&str, Cover)]| {
        scene.sh(change);
        assert_hidden(&scene, &[], expected);
        let before = scene.sh("cksum < ../memo");
        assert_hidden(&scene, &[], expected);
        assert_eq!(scene.sh("cksum < ../memo"), before, "it was looked up again after {change}");
    };
    check("true", &[(".env", Empty)]);
    assert_ne!(scene.sh("wc -c < ../memo"), "0");
    check("git add .env", &[]);
    check("echo A=2 > .env", &[(".env", Unreadable)]);
    check("git rm -qf --cached .env", &[(".env", Empty)]);
    check("echo A=1 > .env", &[(".env", Empty)]);
    for damage in ["truncate -s 33 ../memo", "head -c 1M /dev/urandom > ../memo"] {
        check(damage, &[(".env", Empty)]);
    }
}

#[test]
fn a_damaged_index_reveals_nothing() {
    let scene = Scene::new("git init -q; echo A=1 > .env; git add .; echo A=2 > .env; cp .git/index whole");
    let whole = std::fs::read(scene.workspace.join("whole")).unwrap();
    for length in 0..whole.len() {
        std::fs::write(scene.workspace.join(".git/index"), &whole[..length]).unwrap();
        assert_eq!(scene.hidden(&[]).len(), 1);
    }
}

#[test]
fn what_a_call_wrote_stays_visible_until_the_owner_changes_it() {
    let mut scene = Scene::new("true");
    scene.passes("echo A=1 > .env");
    assert_hidden(&scene, &[], &[]);
    scene.sh("echo B=secret >> .env");
    assert_hidden(&scene, &[], &[(".env", Empty)]);
    // The owner's save during a call takes the cover off.
    scene.passes("echo C=secret >> .env; ln -s .env .env.alias");
    assert_hidden(&scene, &[], &[(".env", Empty)]);
}

#[test]
fn nothing_is_learned_after_a_crash() {
    let scene = Scene::new("echo A=1 > .env");
    let baseline = scene.guard().snapshot().unwrap();
    assert!(scene.guard().sweep(&baseline, None).learned.is_empty());
    assert_eq!(scene.guard().sweep(&baseline, Some(&[])).learned.len(), 1);
}

#[test]
fn a_link_hides_its_target_unless_the_sweep_needs_it() {
    let scene = Scene::new(
        "git init -q; mkdir conf; echo A=1 | tee conf/dev .env.example > ../outside
         ln -s conf/dev .env; ln -s ../outside .env.a; ln -s .git/config .env.b; ln -s .env.c .env.c
         ln -s .env.example .env.d; ln -s . x.pem; chmod 0 conf",
    );
    assert_hidden(&scene, &["*.pem"], &[("conf/dev", Empty)]);
}

#[test]
fn patterns_match_part_by_part() {
    let scene = Scene::new(
        "git init -q; mkdir -p a/deep keys; touch x.pem y.pem a/z.pem a/deep/w.pem keys/k.pem; git add y.pem",
    );
    assert_hidden(&scene, &["*.pem"], &[("x.pem", Empty), ("y.pem", Unreadable)]);
    assert_hidden(&scene, &["*/*.pem", "keys/", "x.pem/", "absent"], &[("a/z.pem", Empty), ("keys", Folder)]);
    for pattern in ["**/*.pem", "../x", "[", ""] {
        assert!(scene.guard().hidden(&[pattern.to_owned()], &scene.memo()).is_err(), "{pattern}");
    }
}
