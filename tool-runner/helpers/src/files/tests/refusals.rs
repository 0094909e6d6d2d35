use std::fs;
use std::path::Path;

use rustix::fs::OFlags;
use serde_json::json;

use super::Fixture;
use crate::files::{PathPolicy, path_policy};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary\n";

fn fixture() -> Fixture {
    let canaries = [".env", "../.anima/note", "../.ssh/work", "deploy/id_rsa"].map(|name| (name, "canary"));
    let fixture = Fixture::new(&canaries);
    fixture.put("renamed", KEY);
    fixture.link("habitat", "../.anima");
    fs::hard_link(fixture.workspace.join(".env"), fixture.workspace.join("twin")).unwrap();
    fixture
}

#[test]
fn every_tool_refuses_a_protected_file_by_any_route() {
    let fixture = fixture();
    for path in [
        ".env",
        "x/../.env",
        "twin",
        "~/.anima/note",
        "habitat/note",
        "habitat/../.ssh/work",
        "deploy/id_rsa",
        "renamed",
    ] {
        for (tool, mut arguments) in [
            ("read", json!({})),
            ("search", json!({"pattern": "canary"})),
            ("write", json!({"content": "x"})),
            ("patch", json!({"old_string": "canary", "new_string": "x"})),
            ("delete", json!({})),
        ] {
            arguments["path"] = json!(path);
            let (text, outcome) = fixture.call(tool, arguments);
            assert!(outcome.is_error && text.starts_with("blocked"), "{tool} {path}: {text}");
        }
    }
    fixture.link("dangling", "../.anima/new");
    fixture.fails("write", json!({"path": "dangling", "content": "x"}), "blocked");
    assert_eq!((fixture.content(".env"), fixture.content("renamed")), ("canary".into(), KEY.into()));
}

#[test]
fn search_skips_protected_files_but_not_their_neighbours() {
    let fixture = fixture();
    let neighbours = ["~/.anima2/note", "~/.ssh/work.pub", ".env.example", "deploy/id_rsa.pub"];
    for path in neighbours {
        fixture.ok("write", json!({"path": path, "content": "canary"}));
        assert_eq!(fixture.ok("read", json!({"path": path})), "1|canary\n");
    }
    let found = fixture.ok("search", json!({"pattern": "canary", "path": "~", "output_mode": "files_only"}));
    assert_eq!(found.replace(fixture.home.to_str().unwrap(), "~").lines().collect::<Vec<_>>(), neighbours);
}

#[test]
fn system_folders_are_refused_unless_the_workspace_is_there() {
    let (owner_home, habitat_home) = (Path::new("/home/a"), Path::new("/home/a/.anima"));
    for (workspace, path, is_refused) in [
        ("/work", "/etc/passwd", true),
        ("/work", "/proc/1/environ", true),
        ("/work", "/sys", true),
        ("/work", "/dev/zero", true),
        ("/work", "/etcetera/a", false),
        ("/work", "/dev/shm/a", false),
        ("/etc/nixos", "/etc/nixos/flake.nix", false),
        ("/etc/nixos", "/etc/nixos-old/flake.nix", true),
        ("/home/a/.ssh/notes", "/home/a/.ssh/notes/a", false),
    ] {
        let policy = PathPolicy {
            workspace: workspace.as_ref(),
            owner_home,
            habitat_home,
            hidden: &[],
            masks: &Default::default(),
        };
        assert_eq!(policy.refusal(path.as_ref()).is_some(), is_refused, "{path}");
    }
}

#[test]
fn a_parent_swapped_after_the_check_is_not_followed() {
    let fixture = fixture();
    fixture.put("folder/note", "plain");
    let judged = fixture.workspace.join("folder/note");
    assert!(path_policy::open(&judged, OFlags::RDONLY).is_ok());
    fs::rename(fixture.workspace.join("folder"), fixture.workspace.join("moved")).unwrap();
    fixture.link("folder", "../.anima");
    assert!(path_policy::open(&judged, OFlags::RDONLY).is_err());
    assert!(crate::files::write::save(&judged, b"x", None).is_err());
    assert_eq!(fixture.content("../.anima/note"), "canary");
}
