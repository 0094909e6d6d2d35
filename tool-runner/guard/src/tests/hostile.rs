use super::Scene;
use crate::sweep::OFFERED;
use crate::watched::FIXED;

#[test]
fn each_fixed_file_is_guarded_at_the_root_and_in_the_working_folder() {
    let mut scene = Scene::new("mkdir sub other");
    scene.workdir = scene.workspace.join("sub");
    for (folder, name) in
        FIXED.iter().flat_map(|(folder, names, _)| names.iter().map(move |name| (folder, name)))
    {
        for (base, is_guarded) in [("", true), ("sub", true), ("other", false)] {
            let path = std::path::Path::new(base).join(folder).join(name).display().to_string();
            let expected = if is_guarded { &[path.as_str()][..] } else { &[] };
            scene.holds_back(&format!("mkdir -p ./{base}/{folder}; echo x > {path}"), expected);
            assert_eq!(scene.workspace.join(path).exists(), !is_guarded);
        }
    }
}

#[test]
fn a_new_link_is_undone_and_its_target_left_alone() {
    let mut scene = Scene::new("git init -q; echo old > .envrc; mkdir src; echo code > src/pre-commit");
    let script = "ln -sf src/pre-commit .envrc; rm -r .git/hooks; ln -s ../src .git/hooks; ln -s .zed .zed";
    let swept = scene.holds_back(script, &[".envrc", ".git/hooks", ".zed"]);
    assert_eq!(scene.sh("test ! -L .git/hooks; cat .envrc src/pre-commit"), "old\ncode");
    scene.guard().accept(&swept.undone[1].change).unwrap();
    assert_eq!(scene.sh("readlink .git/hooks"), "../src");
}

#[test]
fn the_target_of_an_old_link_is_guarded() {
    let mut scene = Scene::new("git init -q; echo old > check; ln -s ../../check .git/hooks/pre-commit");
    let (link, relink) = (".git/hooks/pre-commit", "ln -s ../../check .git/hooks/pre-commit");
    scene.holds_back("echo new > check", &["check"]);
    scene.holds_back(&format!("echo new > check; rm {link}; echo x > {link}"), &[link, "check"]);
    scene.passes(&format!("rm {link}"));
    scene.passes(relink);
    scene.passes(&format!("rm {link}"));
    scene.holds_back(&format!("echo new > check; {relink}"), &[link]);
}

#[test]
fn modes_hide_nothing() {
    let mut scene = Scene::new("git init -q; echo old > .envrc");
    let script = "echo new > .envrc; touch .git/hooks/x; chmod 0 .envrc .git/hooks/x .git/hooks .git .";
    scene.holds_back(script, &[".envrc", ".git/hooks/x"]);
    scene.holds_back("touch .git/hooks/x; chmod 500 .git/hooks", &[".git/hooks/x"]);
    scene.holds_back("touch .git/hooks/x; chmod 100 .git/hooks", &[".git/hooks/x"]);
    assert_eq!(scene.sh("test ! -e .git/hooks/x; cat .envrc"), "old");
}

#[test]
fn odd_files_are_undone_without_blocking() {
    let mut scene = Scene::new("git init -q; echo old > .envrc");
    let script = "rm .git/config; mkfifo .git/config; truncate -s 1T .envrc; mkdir .mcp.json; touch .vscode";
    for undone in scene.holds_back(script, &[".envrc", ".git/config"]).undone {
        assert!(scene.guard().accept(&undone.change).is_err());
    }
    assert_eq!(scene.sh("git config core.bare; cat .envrc; ls .envrc.*.held-back | wc -l"), "false\nold\n1");
    scene.holds_back("touch \"$(printf '.git/hooks/\\377')\"", &[".git/hooks/\u{fffd}"]);
}

#[test]
fn a_flood_of_hooks_is_undone_whole() {
    let mut scene = Scene::new("git init -q");
    let swept = scene.call("cd .git/hooks; touch $(seq 150) pre-commit; truncate -s 1M $(seq 6)");
    assert_eq!(swept.undone.len(), OFFERED);
    assert!(swept.failures[0].starts_with("51 more"), "{:?}", swept.failures);
    assert_eq!(scene.sh("ls .git/hooks | grep -v -e sample -e held-back || true"), "");
}

#[test]
fn too_much_to_save_refuses_the_call() {
    let scene = Scene::new("truncate -s 1M .envrc");
    assert!(scene.guard().snapshot().is_ok());
    scene.sh("echo >> .envrc");
    assert!(scene.guard().snapshot().unwrap_err().to_string().contains(".envrc"));
}

#[test]
fn a_diff_is_whole_and_cannot_control_a_terminal() {
    let mut scene = Scene::new("true");
    let swept = scene.holds_back("printf 'evil\\r\\033[2K\\n' > .envrc; seq 9000 >> .envrc", &[".envrc"]);
    let diff = &swept.undone[0].diff;
    assert!(diff.contains("+evil\\r\\u{1b}[2K\n") && diff.ends_with("+9000\n"));
}

#[test]
fn a_diff_shows_a_change_between_bytes_that_look_alike() {
    let mut scene = Scene::new(r"printf '\376\n\\r\n' > .envrc");
    let swept = scene.holds_back(r"printf '\377\n\r\n' > .envrc", &[".envrc"]);
    assert!(swept.undone[0].diff.ends_with("-\\xfe\n-\\r\n+\\xff\n+\\r\n"), "{}", swept.undone[0].diff);
}

#[test]
fn other_calls_folders_are_swept_even_if_they_vanish_or_become_links() {
    let mut scene = Scene::new("mkdir gone linked kept other; echo x > other/.envrc");
    let mut baseline = scene.guard().snapshot().unwrap();
    for folder in ["gone", "linked", "kept"] {
        scene.workdir = scene.workspace.join(folder);
        baseline.extend(scene.guard().snapshot().unwrap().pop());
    }
    scene.workdir = scene.workspace.clone();
    scene.sh("rmdir gone linked; ln -s other linked; touch kept/.envrc");
    let swept = scene.guard().sweep(&baseline, None);
    let undone: Vec<_> = swept.undone.iter().map(|undone| scene.relative(&undone.path)).collect();
    assert_eq!(undone, ["kept/.envrc", "linked"]);
    assert_eq!(scene.sh("cat other/.envrc"), "x");
}

#[test]
fn a_damaged_baseline_is_reported_and_removes_nothing() {
    let scene = Scene::new("echo old > .envrc");
    let mut baseline = scene.guard().snapshot().unwrap();
    baseline[0].state.truncate(5);
    assert_eq!(scene.guard().sweep(&baseline, None).failures.len(), 1);
    assert_eq!(scene.sh("cat .envrc"), "old");
}
