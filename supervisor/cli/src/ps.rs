//! `anima ps`: the process tree, as the kernel shows it.

use std::collections::HashMap;
use std::fs;

use anyhow::ensure;
use habitat_api::ProcessInfo;
use habitat_protocol::processes::{arrange, file};
use habitat_supervisor::running_pid;

use crate::environment::Environment;
use crate::print;

pub fn run(here: &Environment, json: bool) -> anyhow::Result<()> {
    let mut tree = Vec::new();
    match running_pid(&here.home)? {
        Some(supervisor) => {
            let pids =
                fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let statuses = pids.filter_map(|pid| Some((pid, file(pid, "status")?)));
            tree = arrange(supervisor, statuses, |pid| file(pid, "cmdline"));
            ensure!(!tree.is_empty(), "the service runs in another container or namespace");
        }
        None => print::notice("the service is not running"),
    }
    let branches = branches(&tree);
    print::list(&tree, json, ["PID", "PROCESS", "MEMORY", "CONFINEMENT"], |process| {
        let title = format!("{}{}", branches[&process.pid], process.title);
        [process.pid.to_string(), title, print::size(process.memory_bytes), process.confinement.join(" ")]
    })
}

/// The tree-drawing prefix for each process.
fn branches(tree: &[ProcessInfo]) -> HashMap<u32, String> {
    let last_children: HashMap<_, _> = tree.iter().map(|process| (process.parent, process.pid)).collect();
    let mut trunks = Vec::new();
    let branch = |process: &ProcessInfo| {
        let Some(above) = process.depth.checked_sub(1) else { return (process.pid, String::new()) };
        let is_last = last_children[&process.parent] == process.pid;
        let (fork, trunk) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        trunks.truncate(above);
        let branch = trunks.concat() + fork;
        trunks.push(trunk);
        (process.pid, branch)
    };
    tree.iter().map(branch).collect()
}
