//! The service's process tree, as the kernel shows it.

use std::collections::HashMap;
use std::fs;

use habitat_api::ProcessInfo;
use serde::{Deserialize, Serialize};

use crate::sys::TITLE_PREFIX;

/// The supervisor, its children and the jails. What lies deeper is a command, whatever it calls itself.
pub const DEPTH_OF_JAILS: usize = 2;
const ORDER: [&str; 6] = ["gateway", "warden", "vault-keeper", "guard", "watcher", "runner"];

/// A process's files in `/proc`, unparsed.
#[derive(Serialize, Deserialize)]
pub struct ProcessSnapshot {
    pub pid: u32,
    #[serde(with = "serde_bytes")]
    pub status: Vec<u8>,
    /// A command's is never read.
    pub cmdline: Option<Vec<u8>>,
}

pub fn file(pid: u32, name: &str) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/{name}")).ok()
}

/// Parents before their children. It is empty if the supervisor is not among them.
pub fn arrange(
    supervisor: u32,
    statuses: impl Iterator<Item = (u32, impl AsRef<[u8]>)>,
    cmdline: impl Fn(u32) -> Option<Vec<u8>>,
) -> Vec<ProcessInfo> {
    let (mut tree, mut waiting, mut by_parent) = (Vec::new(), Vec::new(), HashMap::<_, Vec<_>>::new());
    for process in statuses.filter_map(|(pid, status)| read(pid, status.as_ref())) {
        let list = if process.pid == supervisor {
            &mut waiting
        } else {
            by_parent.entry(process.parent).or_default()
        };
        list.push(process);
    }
    while let Some(mut process) = waiting.pop() {
        let own = (process.depth <= DEPTH_OF_JAILS).then(|| cmdline(process.pid)).flatten();
        if let Some(title) = own.and_then(title) {
            let words: Vec<_> = title.split(' ').collect();
            process.role = words[0].to_owned();
            process.call = process.call.or_else(|| words.get(2)?.parse().ok());
            process.title = format!("{TITLE_PREFIX}{title}");
        }
        let mut children = by_parent.remove(&process.pid).unwrap_or_default();
        let rank = |child: &ProcessInfo| {
            ORDER.iter().position(|role| child.title.contains(&role[..role.len().min(6)]))
        };
        children.sort_by_key(|child| (rank(child), child.pid));
        let (depth, call) = (process.depth + 1, process.call);
        waiting.extend(children.into_iter().rev().map(|child| ProcessInfo { depth, call, ..child }));
        tree.push(process);
    }
    tree
}

fn title(cmdline: Vec<u8>) -> Option<String> {
    Some(
        String::from_utf8(cmdline)
            .ok()?
            .split('\0')
            .next()?
            .strip_prefix(TITLE_PREFIX)?
            .trim_end()
            .to_owned(),
    )
}

fn read(pid: u32, status: &[u8]) -> Option<ProcessInfo> {
    let status = String::from_utf8_lossy(status);
    let field = |name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map_or("", str::trim)
    };
    let signs = [
        ("no-capabilities", field("CapPrm").bytes().all(|digit| digit == b'0')),
        ("no-new-privs", field("NoNewPrivs") == "1"),
        ("seccomp", field("Seccomp") == "2"),
        ("namespaces", field("NSpid").contains('\t')),
    ];
    Some(ProcessInfo {
        pid,
        parent: field("PPid").parse().ok()?,
        depth: 0,
        role: "command".to_owned(),
        title: field("Name").to_owned(),
        call: None,
        memory_bytes: field("VmRSS").trim_end_matches(" kB").parse::<u64>().unwrap_or(0) << 10,
        confinement: signs.into_iter().filter(|(_, holds)| *holds).map(|(sign, _)| sign.to_owned()).collect(),
    })
}
