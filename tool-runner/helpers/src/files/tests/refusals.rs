use std::fs;
use std::path::Path;

use rustix::fs::OFlags;
use serde_json::json;

use super::Scene;
use crate::files::{Places, places};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary\n";

fn scene() -> Scene {
    let canaries = [".env", "../.anima/note", "../.ssh/work", "deploy/id_rsa"].map(|name| (name, "canary"));
    let scene = Scene::new(&canaries);
    scene.put("renamed", KEY);
    scene.link("habitat", "../.anima");
    fs::hard_link(scene.workspace.join(".env"), scene.workspace.join("twin")).unwrap();
    scene
}

#[test]
fn every_tool_refuses_a_protected_file_by_any_route() {
    let scene = scene();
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
            let (text, outcome) = scene.call(tool, arguments);
            assert!(outcome.is_error && text.starts_with("blocked"), "{tool} {path}: {text}");
        }
    }
    scene.link("dangling", "../.anima/new");
    scene.fails("write", json!({"path": "dangling", "content": "x"}), "blocked");
    assert_eq!((scene.content(".env"), scene.content("renamed")), ("canary".into(), KEY.into()));
}

#[test]
fn search_skips_protected_files_but_not_their_neighbours() {
    let scene = scene();
    let neighbours = ["~/.anima2/note", "~/.ssh/work.pub", ".env.example", "deploy/id_rsa.pub"];
    for path in neighbours {
        scene.ok("write", json!({"path": path, "content": "canary"}));
        assert_eq!(scene.ok("read", json!({"path": path})), "1|canary\n");
    }
    let found = scene.ok("search", json!({"pattern": "canary", "path": "~", "output_mode": "files_only"}));
    assert_eq!(found.replace(scene.home.to_str().unwrap(), "~").lines().collect::<Vec<_>>(), neighbours);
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
        let places = Places {
            workspace: workspace.as_ref(),
            owner_home,
            habitat_home,
            hidden: &[],
            masks: &Default::default(),
        };
        assert_eq!(places.refusal(path.as_ref()).is_some(), is_refused, "{path}");
    }
}

#[test]
fn a_parent_swapped_after_the_check_is_not_followed() {
    let scene = scene();
    scene.put("folder/note", "plain");
    let judged = scene.workspace.join("folder/note");
    assert!(places::open(&judged, OFlags::RDONLY).is_ok());
    fs::rename(scene.workspace.join("folder"), scene.workspace.join("moved")).unwrap();
    scene.link("folder", "../.anima");
    assert!(places::open(&judged, OFlags::RDONLY).is_err());
    assert!(crate::files::write::save(&judged, b"x", None).is_err());
    assert_eq!(scene.content("../.anima/note"), "canary");
}
