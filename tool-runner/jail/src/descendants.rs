//! Lists and signals the processes beneath pid 1. In the reduced jail pid 1 is their subreaper, so orphans stay its
//! descendants.

use std::collections::HashMap;
use std::fs;

use habitat_api::JailKind;
use nix::errno::Errno;
use nix::sys::signal::{SIGKILL, Signal, kill};
use nix::unistd::{Pid, getpid};

use crate::sys;

pub struct Process {
    pub pid: Pid,
    pub threads: u64,
    pub resident_pages: u64,
}

pub fn list() -> Vec<Process> {
    let mut by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
    for (parent, process) in all_pids().filter_map(read) {
        by_parent.entry(parent).or_default().push(process);
    }
    // In a pid namespace every process counts, even one whose parent died during the scan.
    if is_pid_1() {
        return by_parent.into_values().flatten().filter(|process| process.pid != getpid()).collect();
    }
    let mut found = by_parent.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(by_parent.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Counts processes without reading each one, which is too slow during a fork bomb. Returns `None` in the reduced
/// jail.
pub fn quick_count() -> Option<u64> {
    is_pid_1().then(|| (all_pids().count() as u64).saturating_sub(1))
}

pub fn signal_all(kind: JailKind, signal: Signal) {
    // `kill(-1)` is safe only inside the jail's own pid namespace.
    if kind == JailKind::Full && is_pid_1() {
        let _no_process_left = kill(Pid::from_raw(-1), signal);
    } else {
        for process in list() {
            let _already_gone = kill(process.pid, signal);
        }
    }
}

/// Kills and reaps processes until none is left.
pub fn kill_all(kind: JailKind) {
    loop {
        match sys::wait_for_child(false) {
            Ok(Some(_)) | Err(Errno::EINTR) => {}
            Ok(None) => {
                signal_all(kind, SIGKILL);
                let _reaped = sys::wait_for_child(true);
            }
            Err(_) => return,
        }
    }
}

fn is_pid_1() -> bool {
    getpid().as_raw() == 1
}

fn all_pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// Reads a process, and its parent's id.
fn read(pid: Pid) -> Option<(Pid, Process)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields follow the last `)`, because the process's name may contain brackets.
    let rest = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = rest.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some((
        Pid::from_raw(field(4)?.try_into().ok()?),
        Process { pid, threads: field(20)?, resident_pages: field(24)? },
    ))
}
