//! Which processes there are, what they show, and what they inherit.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Stdio;

use habitat_tests::{Owner, Process, Ran, assert_has, assert_lacks};

use super::support::{OpenCall, READY_RUNNERS, at_rest, inspect, once_settled, with_role};

/// Each process as the chain of titles from the root.
fn title_chains(tree: &[Process]) -> Vec<String> {
    let mut by_pid: HashMap<i32, String> = HashMap::new();
    for process in tree {
        let above = by_pid.get(&process.parent).map_or(String::new(), |above| format!("{above} > "));
        by_pid.insert(process.pid, above + &process.title);
    }
    let mut title_chains: Vec<_> = by_pid.into_values().collect();
    title_chains.sort();
    title_chains
}

fn expected_with(call: &[String]) -> Vec<String> {
    let fixed = ["anima: gateway", "anima: warden", "anima: vault-keeper"];
    let spare = ["anima: runner ready", "anima: runner ready > anima: jail"].repeat(READY_RUNNERS);
    let children = fixed.into_iter().chain(spare).chain(call.iter().map(String::as_str));
    let mut expected: Vec<_> = children.map(|child| format!("anima: supervisor > {child}")).collect();
    expected.push("anima: supervisor".to_owned());
    expected.sort();
    expected
}

fn once_replenished(owner: &Owner) -> Vec<Process> {
    once_settled(owner, "a spare runner in place of the taken one", |tree| {
        tree.iter().filter(|process| process.title == "anima: runner ready").count() == READY_RUNNERS
    })
}

#[test]
fn ps_and_pstree_show_the_tree_at_rest_and_during_a_call() {
    let owner = Owner::new();
    assert!(owner.processes().is_empty());
    owner.serve();
    assert_eq!(title_chains(&at_rest(&owner)), expected_with(&[]));

    let call = OpenCall::start(&owner, &[], "");
    let id = &owner.anima(&["audit", "list", "--limit", "1", "--json"]).json()[0]["id"];
    let (watcher, guard) = (|| "anima: watcher".to_owned(), || "anima: guard".to_owned());
    let runner = format!("anima: runner call {id} terminal_run");
    let branch = [
        runner.clone(),
        format!("{runner} > anima: jail"),
        format!("{runner} > anima: jail > cat"),
        watcher(),
        guard(),
    ];
    assert_eq!(title_chains(&once_replenished(&owner)), expected_with(&branch));
    assert!(call.jail.status("NSpid").unwrap().ends_with("\t1"));

    let drawn = owner.anima(&["ps"]).ok();
    for part in
        [" anima: supervisor", "├─ anima: gateway", &format!("─ {runner}"), "└─ anima: jail", "└─ cat"]
    {
        assert_has(&drawn, part);
    }
    let pstree = owner.shell(&format!("pstree -AlT {}", owner.process("supervisor").pid)).ok();
    for part in ["anima: supervis-+-", "anima: gateway", "anima: warden", "anima: vault-ke"] {
        assert_has(&pstree, part);
    }
    assert_has(pstree, "anima: runner---anima: jail---cat");
    call.finish().ok();
    assert_eq!(title_chains(&at_rest(&owner)), expected_with(&[watcher(), guard()]));
}

#[test]
fn titles_hold_no_arguments() {
    let owner = Owner::new();
    let call = OpenCall::start(&owner, &[], "exec cat - /dev/null --show-tabs");
    let command_line =
        |process: &Process| fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap();
    assert_has(command_line(&call.command), "--show-tabs");
    for process in once_replenished(&owner).iter().filter(|process| process.role != "command") {
        assert_eq!(command_line(process).trim_end_matches(['\0', ' ']), process.title);
        assert_lacks(&process.title, "cat");
    }
    assert_lacks(owner.anima(&["ps"]).ok() + &owner.anima(&["ps", "--json"]).ok(), "show-tabs");
    call.finish().ok();
}

#[test]
fn children_have_a_cleared_environment_and_only_their_own_descriptors() {
    let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
    owner.write("left-open", "");
    let start = "unshare --user --map-current-user anima service start --port 0";
    owner.shell(&format!("STARTERS_OWN=1 {start} 7< left-open")).ok();
    let call = OpenCall::start(&owner, &[], "ls /proc/self/fd");
    assert_has(inspect::environment(&call.command), "PATH=");
    assert_lacks(inspect::environment(&call.command), "STARTERS_OWN");

    let (tree, mut socket_holders) = (once_replenished(&owner), HashMap::new());
    for process in tree.iter().filter(|process| process.role != "command") {
        assert_eq!(inspect::environment(process), "", "{process:?}");
        let own: &[&str] = match process.role.as_str() {
            "supervisor" => &["service.log", "run/lock"],
            "warden" => &["service.log", "store/"],
            "vault-keeper" => &["service.log", "vault/audit-head"],
            "watcher" => &["service.log", "checkpoints/"],
            "guard" => &["service.log", "guards/"],
            "jail" => &["run/jail", "homes/"],
            _ => &["service.log"],
        };
        for target in inspect::descriptors(process) {
            if target.starts_with(owner.top.to_str().unwrap()) {
                let is_own = |name: &&str| target.starts_with(owner.habitat.join(name).to_str().unwrap());
                // It works through descriptors, so that moving a folder hides nothing.
                let is_its_workspace =
                    process.role == "guard" && target.starts_with(owner.workspace.to_str().unwrap());
                let is_the_lock = process.role == "supervisor" && owner.habitat.as_os_str() == &*target;
                assert!(
                    is_its_workspace || is_the_lock || own.iter().any(is_own),
                    "{process:?} holds {target}"
                );
            } else if target.starts_with("socket:") && process.role != "supervisor" {
                let holder = *socket_holders.entry(target).or_insert(process.pid);
                assert_eq!(holder, process.pid, "{process:?} shares a socket");
            }
        }
    }
    let warden = with_role(&tree, "warden").next().unwrap();
    assert!(inspect::descriptors(warden).iter().any(|target| target.ends_with("habitat.db")));
    assert!(socket_holders.values().any(|holder| *holder == warden.pid));
    // The last is the folder that `ls` reads.
    assert_eq!(call.finish().ok(), "0\n1\n2\n3");
}

#[test]
fn sockets_have_mode_600_and_the_whole_home_is_private_whatever_the_umask() {
    let owner = Owner::on(habitat_tests::StoreKind::Sqlite);
    owner.shell("umask 0; anima service start --port 0").ok();
    let (mut sockets, mut folders) = (Vec::new(), vec![owner.habitat.clone()]);
    let uid = fs::metadata(&owner.home).unwrap().uid();
    while let Some(folder) = folders.pop() {
        assert_eq!(fs::metadata(&folder).unwrap().mode() & 0o777, 0o700, "{folder:?}");
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let metadata = entry.metadata().unwrap();
            if metadata.is_dir() {
                folders.push(entry.path());
                continue;
            }
            assert_eq!((metadata.mode() & 0o777, metadata.uid()), (0o600, uid), "{entry:?}");
            sockets.extend(metadata.file_type().is_socket().then(|| entry.file_name()));
        }
    }
    sockets.sort();
    assert_eq!(
        sockets,
        ["cli.sock", "client.sock", "gateway.sock", "runner.sock", "supervisor.sock", "warden.sock"]
    );
}

#[test]
fn after_calls_in_twenty_workspaces_at_once_sixteen_keep_a_guard_and_a_watcher() {
    let owner = Owner::new();
    owner.jailed("true").ok();
    let calls = Vec::from_iter((0..20).map(|number| {
        let workspace = owner.home.join(format!("src/{number}"));
        owner.write(workspace.join("file"), "");
        let mut call = owner.command("anima");
        call.args(["run", "--", "cat"]).current_dir(workspace).stdin(Stdio::piped()).spawn().unwrap()
    }));
    once_settled(&owner, "all to run", |tree| with_role(tree, "command").count() == calls.len());
    for mut call in calls {
        drop(call.stdin.take());
        Ran::of(call).ok();
    }
    once_settled(&owner, "the others to leave", |tree| {
        ["guard", "watcher"].iter().all(|role| with_role(tree, role).count() == 16)
    });
}
