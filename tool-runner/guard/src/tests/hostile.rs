use super::Fixture;
use crate::sweep::MAX_OFFERED;
use crate::watched::FIXED;

#[test]
fn each_fixed_file_is_guarded_at_the_root_and_in_the_working_folder() {
    let mut fixture = Fixture::new("mkdir sub other");
    fixture.workdir = fixture.workspace.join("sub");
    for (folder, name) in
        FIXED.iter().flat_map(|(folder, names, _)| names.iter().map(move |name| (folder, name)))
    {
        for (base, is_guarded) in [("", true), ("sub", true), ("other", false)] {
            let path = std::path::Path::new(base).join(folder).join(name).display().to_string();
            let expected = if is_guarded { &[path.as_str()][..] } else { &[] };
            fixture.holds_back(&format!("mkdir -p ./{base}/{folder}; echo x > {path}"), expected);
            assert_eq!(fixture.workspace.join(path).exists(), !is_guarded);
        }
    }
}

#[test]
fn a_new_link_is_undone_and_its_target_left_alone() {
    let mut fixture = Fixture::new("git init -q; echo old > .envrc; mkdir src; echo code > src/pre-commit");
    let script = "ln -sf src/pre-commit .envrc; rm -r .git/hooks; ln -s ../src .git/hooks; ln -s .zed .zed";
    let swept = fixture.holds_back(script, &[".envrc", ".git/hooks", ".zed"]);
    assert_eq!(fixture.sh("test ! -L .git/hooks; cat .envrc src/pre-commit"), "old\ncode");
    fixture.guard().accept(&swept.undone[1].change).unwrap();
    assert_eq!(fixture.sh("readlink .git/hooks"), "../src");
}

#[test]
fn the_target_of_an_old_link_is_guarded() {
    let mut fixture = Fixture::new("git init -q; echo old > check; ln -s ../../check .git/hooks/pre-commit");
    let (link, relink) = (".git/hooks/pre-commit", "ln -s ../../check .git/hooks/pre-commit");
    fixture.holds_back("echo new > check", &["check"]);
    fixture.holds_back(&format!("echo new > check; rm {link}; echo x > {link}"), &[link, "check"]);
    fixture.passes(&format!("rm {link}"));
    fixture.passes(relink);
    fixture.passes(&format!("rm {link}"));
    fixture.holds_back(&format!("echo new > check; {relink}"), &[link]);
}

#[test]
fn modes_hide_nothing() {
    let mut fixture = Fixture::new("git init -q; echo old > .envrc");
    let script = "echo new > .envrc; touch .git/hooks/x; chmod 0 .envrc .git/hooks/x .git/hooks .git .";
    fixture.holds_back(script, &[".envrc", ".git/hooks/x"]);
    fixture.holds_back("touch .git/hooks/x; chmod 500 .git/hooks", &[".git/hooks/x"]);
    fixture.holds_back("touch .git/hooks/x; chmod 100 .git/hooks", &[".git/hooks/x"]);
    assert_eq!(fixture.sh("test ! -e .git/hooks/x; cat .envrc"), "old");
}

#[test]
fn odd_files_are_undone_without_blocking() {
    let mut fixture = Fixture::new("git init -q; echo old > .envrc");
    let script = "rm .git/config; mkfifo .git/config; truncate -s 1T .envrc; mkdir .mcp.json; touch .vscode";
    for undone in fixture.holds_back(script, &[".envrc", ".git/config"]).undone {
        assert!(fixture.guard().accept(&undone.change).is_err());
    }
    assert_eq!(
        fixture.sh("git config core.bare; cat .envrc; ls .envrc.*.held-back | wc -l"),
        "false\nold\n1"
    );
    fixture.holds_back("touch \"$(printf '.git/hooks/\\377')\"", &[".git/hooks/\u{fffd}"]);
}

#[test]
fn a_flood_of_hooks_is_undone_whole() {
    let mut fixture = Fixture::new("git init -q");
    let swept = fixture.call("cd .git/hooks; touch $(seq 150) pre-commit; truncate -s 1M $(seq 6)");
    assert_eq!(swept.undone.len(), MAX_OFFERED);
    assert!(swept.failures[0].starts_with("51 more"), "{:?}", swept.failures);
    assert_eq!(fixture.sh("ls .git/hooks | grep -v -e sample -e held-back || true"), "");
}

#[test]
fn too_much_to_save_refuses_the_call() {
    let fixture = Fixture::new("truncate -s 1M .envrc");
    assert!(fixture.guard().snapshot().is_ok());
    fixture.sh("echo >> .envrc");
    assert!(fixture.guard().snapshot().unwrap_err().to_string().contains(".envrc"));
}

#[test]
fn a_diff_is_whole_and_cannot_control_a_terminal() {
    let mut fixture = Fixture::new("true");
    let swept = fixture.holds_back("printf 'evil\\r\\033[2K\\n' > .envrc; seq 9000 >> .envrc", &[".envrc"]);
    let diff = &swept.undone[0].diff;
    assert!(diff.contains("+evil\\r\\u{1b}[2K\n") && diff.ends_with("+9000\n"));
}

#[test]
fn a_diff_shows_a_change_between_bytes_that_look_alike() {
    let mut fixture = Fixture::new(r"printf '\376\n\\r\n' > .envrc");
    let swept = fixture.holds_back(r"printf '\377\n\r\n' > .envrc", &[".envrc"]);
    assert!(swept.undone[0].diff.ends_with("-\\xfe\n-\\r\n+\\xff\n+\\r\n"), "{}", swept.undone[0].diff);
}

#[test]
fn other_calls_folders_are_swept_even_if_they_vanish_or_become_links() {
    let mut fixture = Fixture::new("mkdir gone linked kept other; echo x > other/.envrc");
    let mut baseline = fixture.guard().snapshot().unwrap();
    for folder in ["gone", "linked", "kept"] {
        fixture.workdir = fixture.workspace.join(folder);
        baseline.extend(fixture.guard().snapshot().unwrap().pop());
    }
    fixture.workdir = fixture.workspace.clone();
    fixture.sh("rmdir gone linked; ln -s other linked; touch kept/.envrc");
    let swept = fixture.guard().sweep(&baseline, None);
    let undone: Vec<_> = swept.undone.iter().map(|undone| fixture.relative(&undone.path)).collect();
    assert_eq!(undone, ["kept/.envrc", "linked"]);
    assert_eq!(fixture.sh("cat other/.envrc"), "x");
}

#[test]
fn a_damaged_baseline_is_reported_and_removes_nothing() {
    let fixture = Fixture::new("echo old > .envrc");
    let mut baseline = fixture.guard().snapshot().unwrap();
    baseline[0].state.truncate(5);
    assert_eq!(fixture.guard().sweep(&baseline, None).failures.len(), 1);
    assert_eq!(fixture.sh("cat .envrc"), "old");
}
