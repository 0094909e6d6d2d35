//! The processes beneath pid 1. In the reduced jail it is their subreaper, so none can leave the family.

use std::collections::HashMap;
use std::fs;

use habitat_api::JailKind;
use nix::errno::Errno;
use nix::sys::signal::{SIGKILL, Signal, kill};
use nix::unistd::{Pid, getpid};

use crate::sys;

pub struct Member {
    pub pid: Pid,
    pub threads: u64,
    pub resident_pages: u64,
}

pub fn members() -> Vec<Member> {
    let mut by_parent: HashMap<Pid, Vec<Member>> = HashMap::new();
    for (parent, member) in all_pids().filter_map(read) {
        by_parent.entry(parent).or_default().push(member);
    }
    // In the full jail everything is family, also a process whose parent died during the scan.
    if is_pid_1() {
        return by_parent.into_values().flatten().filter(|member| member.pid != getpid()).collect();
    }
    let mut family = by_parent.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(member) = family.get(next) {
        family.extend(by_parent.remove(&member.pid).unwrap_or_default());
        next += 1;
    }
    family
}

/// Counts without reading each process, which is slow while they multiply. Only the full jail can.
pub fn quick_count() -> Option<u64> {
    is_pid_1().then(|| (all_pids().count() as u64).saturating_sub(1))
}

pub fn signal_all(kind: JailKind, signal: Signal) {
    // "Everyone" is safe to say only as pid 1 of a namespace of one's own.
    if kind == JailKind::Full && is_pid_1() {
        let _nobody_left = kill(Pid::from_raw(-1), signal);
    } else {
        for member in members() {
            let _already_gone = kill(member.pid, signal);
        }
    }
}

/// Kills and reaps until nobody is left.
pub fn end_all(kind: JailKind) {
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

/// A process's parent, and the process.
fn read(pid: Pid) -> Option<(Pid, Member)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it may hold any byte, brackets too.
    let rest = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = rest.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some((
        Pid::from_raw(field(4)?.try_into().ok()?),
        Member { pid, threads: field(20)?, resident_pages: field(24)? },
    ))
}
