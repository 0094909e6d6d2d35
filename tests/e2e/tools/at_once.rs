//! Changes to one file that arrive together.

use std::fs::File;
use std::thread;

use habitat_tests::{Http, Owner, assert_has};
use serde_json::{Value, json};

/// Long enough that two calls overlap while they read and save it.
fn lines() -> String {
    (0..100_000).map(|line| format!("line {line}.\n")).collect()
}

fn patch(path: &str, line: usize) -> (&'static str, Value) {
    let (old, new) = (format!("line {line}."), format!("edit {line}."));
    ("file_patch", json!({ "path": path, "old_string": old, "new_string": new }))
}

/// Makes the calls concurrently, and returns whether each succeeded.
fn together(calls: Vec<(&Http, (&str, Value))>) -> Vec<bool> {
    thread::scope(|scope| {
        let start = |(http, (tool, arguments)): (&Http, (&str, Value))| {
            let (http, tool) = (http.clone(), tool.to_owned());
            scope.spawn(move || http.call(&tool, arguments)["is_error"] == false)
        };
        Vec::from_iter(calls.into_iter().map(start)).into_iter().map(|call| call.join().unwrap()).collect()
    })
}

#[test]
fn every_patch_lands_whoever_sends_it_and_by_whichever_name() {
    for is_reduced in [false, true] {
        let owner = Owner::new();
        if is_reduced {
            owner.serve_without_user_namespaces();
        }
        owner.write("inner/file", lines());
        owner.shell("ln -s inner/file link; ln -s inner folder").ok();
        let (first, second) = (owner.http(&[]), owner.http(&[]));
        let nested = owner.shell("FREEANIMA_WRITE_SAFE_ROOT=$PWD/inner anima token create --name inner").ok();
        let nested = Http::new(owner.serve(), nested);
        let callers = [(&first, "inner/file"), (&first, "link"), (&second, "folder/file"), (&nested, "file")];
        let calls = callers.iter().cycle().take(24).enumerate();
        let succeeded = together(calls.map(|(line, (http, path))| (*http, patch(path, line))).collect());
        assert_eq!(succeeded, [true; 24]);
        assert_eq!(owner.read("inner/file").matches("edit").count(), 24);
        assert!(owner.read("inner/file").replace("edit", "line") == lines());
        assert_eq!(owner.shell("ls -A inner").ok(), "file");
    }
}

#[test]
fn a_patch_undoes_no_write_and_no_delete() {
    let owner = Owner::new();
    let http = &owner.http(&[]);
    let among_patches = |other| {
        owner.write("file", lines());
        let mut calls = Vec::from_iter((0..4).map(|line| (http, patch("file", line))));
        calls.insert(2, (http, other));
        assert!(together(calls)[2]);
    };
    for _ in 0..8 {
        among_patches(("file_write", json!({ "path": "file", "content": "written" })));
        assert!(owner.read("file") == "written");
        among_patches(("file_delete", json!({ "path": "file" })));
        assert!(!owner.has("file"));
    }
}

#[test]
fn a_file_that_another_program_keeps_locked_is_left_alone_with_the_reason() {
    let owner = Owner::new();
    owner.write("file", "line 1.");
    let (http, (tool, arguments)) = (owner.http(&[]), patch("file", 1));
    let held = File::open(owner.workspace.join("file")).unwrap();
    held.lock().unwrap();
    assert_has(http.error(tool, arguments.clone()), "another program keeps it locked");
    assert_has(http.text("file_read", json!({ "path": "file" })), "line 1.");
    held.unlock().unwrap();
    http.text(tool, arguments);
    assert_eq!(owner.read("file"), "edit 1.");
}
