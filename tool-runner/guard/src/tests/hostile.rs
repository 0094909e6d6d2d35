use habitat_protocol::guard::WorkspaceAccess;

use super::Fixture;
use crate::held::MAX_OFFERED;
use crate::later::catalogue::patterns;

#[test]
fn each_file_of_the_catalogue_is_guarded_at_any_depth_but_not_among_dependencies() {
    let mut fixture = Fixture::new("true");
    for (_, pattern) in patterns(false) {
        for (base, is_guarded) in [("", true), ("a/b/", true), ("a/node_modules/b/", false)] {
            let path = format!("{base}{}", pattern.replace("**", "c/d").replace('*', "e"));
            let expected = if is_guarded { &[path.as_str()][..] } else { &[] };
            fixture.holds_back(
                &format!("mkdir -p $(dirname {path}); printf -- '---\\nhooks: {{x\\n' > {path}"),
                expected,
            );
            assert_eq!(fixture.workspace.join(&path).exists(), !is_guarded, "{path}");
        }
    }
}

#[test]
fn a_link_to_skills_passes_if_they_do() {
    let mut fixture =
        Fixture::new("mkdir -p .claude shared/a; printf -- '---\\nname: a\\n---\\n' > shared/a/SKILL.md");
    fixture.holds_back("ln -s /tmp .claude/skills", &[".claude/skills"]);
    fixture.passes("ln -s ../shared .claude/skills");
    let plant = "sed -i '2ihooks: x' shared/a/SKILL.md";
    fixture.holds_back(plant, &["shared/a/SKILL.md"]);
    fixture.passes("rm .claude/skills");
    fixture.holds_back(&format!("{plant}; ln -s ../shared .claude/skills"), &[".claude/skills"]);
}

#[test]
fn a_write_through_another_name_is_found() {
    let mut fixture = Fixture::new("mkdir node_modules");
    fixture.passes("echo {} > .mcp.json; ln .mcp.json node_modules/other");
    fixture.holds_back(
        r#"echo '{"mcpServers": 1}' > node_modules/other; rm node_modules/other"#,
        &[".mcp.json"],
    );
}

#[test]
fn a_renamed_folder_keeps_its_files_and_a_renamed_settings_folder_does_not() {
    let mut fixture = Fixture::new("mkdir -p a/.zed; echo x | tee a/.envrc > a/.zed/tasks.json");
    fixture.passes("mv a b");
    fixture.holds_back("mv b/.zed .zed", &[".zed/tasks.json"]);
}

#[test]
fn a_new_link_is_undone_and_its_target_left_alone() {
    let mut fixture = Fixture::new("git init -q; echo old > .envrc; mkdir src; echo code > src/pre-commit");
    let script = "ln -sf src/pre-commit .envrc; rm -r .git/hooks; ln -s ../src .git/hooks; ln -s .zed .zed";
    let swept = fixture.holds_back(script, &[".envrc", ".git/hooks", ".zed"]);
    assert_eq!(fixture.sh("test ! -L .git/hooks; cat .envrc src/pre-commit"), "old\ncode");
    fixture.accept(&swept.undone[1]).unwrap();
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
    let script = "echo new > .envrc; echo x > .git/hooks/x; chmod 0 .envrc .git/hooks/x .git/hooks .git .";
    fixture.holds_back(script, &[".envrc", ".git/hooks/x"]);
    fixture.holds_back("echo x > .git/hooks/x; chmod 500 .git/hooks", &[".git/hooks/x"]);
    fixture.holds_back("echo x > .git/hooks/x; chmod 100 .git/hooks", &[".git/hooks/x"]);
    assert_eq!(fixture.sh("test ! -e .git/hooks/x; cat .envrc"), "old");
    fixture.holds_back("mkdir -p a/b; echo x > a/b/.envrc; chmod 100 a/b a", &["a/b/.envrc"]);
    fixture.passes("mkdir -p c/d; chmod 0 c/d c");
    assert_eq!(fixture.sh("stat -c %a c; chmod -R u+rwx c"), "0");
}

#[test]
fn odd_files_are_undone_without_blocking() {
    let mut fixture = Fixture::new("git init -q; echo old > .envrc");
    let script = "rm .git/config; mkfifo .git/config; truncate -s 1T .envrc; mkdir .mcp.json; touch .vscode";
    for undone in fixture.holds_back(script, &[".envrc", ".git/config"]).undone {
        assert!(fixture.accept(&undone).is_err());
    }
    assert_eq!(
        fixture.sh("git config core.bare; cat .envrc; ls .envrc.*.held-back | wc -l"),
        "false\nold\n1"
    );
    fixture.holds_back("echo x > \"$(printf '.git/hooks/\\377')\"", &[".git/hooks/\u{fffd}"]);
}

#[test]
fn a_flood_of_hooks_is_undone_whole() {
    let mut fixture = Fixture::new("git init -q");
    let swept = fixture.call(
        WorkspaceAccess::Writes,
        "cd .git/hooks; echo x | tee $(seq 150) pre-commit; truncate -s 1M $(seq 6)",
    );
    assert_eq!(swept.undone.len(), MAX_OFFERED);
    assert!(swept.failures[0].starts_with("51 more"), "{:?}", swept.failures);
    assert_eq!(fixture.sh("ls .git/hooks | grep -v -e sample -e held-back || true"), "");
}

#[test]
fn too_much_to_save_refuses_the_call() {
    let mut fixture = Fixture::new("truncate -s 1M .envrc");
    assert!(fixture.call(WorkspaceAccess::Writes, "true").failures.is_empty());
    fixture.sh("echo >> .envrc");
    assert!(fixture.begin(WorkspaceAccess::Writes, &[]).err().unwrap().contains(".envrc"));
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
fn a_baseline_of_format_3_undoes_what_it_covers_and_no_more() {
    use habitat_protocol::call::Snapshot;
    use habitat_protocol::message::{FromGuard, ToGuard};

    use crate::later::catalogue::Role;
    use crate::node::Node;

    let fixture = Fixture::new(
        "git init -q; echo new | tee .envrc lefthook.yml > .git/hooks/pre-push; mkdir a; echo x > a/.envrc",
    );
    let old = |name, role, bytes| {
        (fixture.workspace.join(name).into_os_string(), role, Node::File { mode: 0o644, bytes })
    };
    let config = std::fs::read(fixture.workspace.join(".git/config")).unwrap();
    let state = crate::encoding::encode(&vec![
        old(".envrc", Role::Shell, b"old".to_vec()),
        old(".git/config", Role::GitConfig, config),
    ])
    .unwrap();
    let recover = |state: &[u8]| {
        let snapshot = Snapshot {
            folder: fixture.workspace.clone(),
            state: state.to_vec(),
            identity: Default::default(),
        };
        fixture.ask(ToGuard::Recover { snapshots: vec![snapshot] }, None)
    };
    assert!(matches!(recover(&state[..5]), FromGuard::Failed(_)));
    let FromGuard::Swept(swept) = recover(&state) else { panic!("no sweep") };
    let undone = Vec::from_iter(swept.undone.iter().map(|undone| fixture.relative(&undone.path)));
    assert_eq!(undone, [".envrc", ".git/hooks/pre-push"]);
    assert_eq!(fixture.sh("cat .envrc lefthook.yml a/.envrc"), "oldnew\nx");
}

#[test]
fn among_many_files_that_run_later_a_write_through_another_name_is_undone() {
    let mut fixture = Fixture::new(
        "mkdir node_modules; for n in $(seq 100); do mkdir $n; echo true > $n/.envrc; done
         ln 7/.envrc node_modules/old",
    );
    fixture.passes("cat node_modules/old; ln 8/.envrc node_modules/new");
    fixture.holds_back("echo planted >> node_modules/old", &["7/.envrc"]);
    fixture.holds_back("exec 3>> node_modules/new; rm node_modules/new; echo planted >&3", &["8/.envrc"]);
    let through_memory =
        "import mmap; f = open('node_modules/m', 'r+b'); mmap.mmap(f.fileno(), 0)[:4] = b'evil'";
    fixture.passes("ln 9/.envrc node_modules/m");
    fixture.holds_back(&format!("python3 -c \"{through_memory}\""), &["9/.envrc"]);
    assert_eq!(fixture.sh("cat */.envrc | uniq"), "true");
}
