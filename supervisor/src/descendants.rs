//! Reads the process tree from `/proc` for the warden, which cannot open it. Only the kernel's lists of ids are
//! parsed here.

use std::collections::VecDeque;
use std::fs;

use habitat_protocol::processes::{DEPTH_OF_JAILS, ProcessSnapshot, file};

/// Bounds the work, so that a jail full of threads cannot stall the supervisor. The deepest processes are left
/// out first.
const MAX_THREADS: usize = 2048;

pub fn snapshot() -> Vec<ProcessSnapshot> {
    let (mut seen, mut waiting, mut budget) =
        (Vec::new(), VecDeque::from([(std::process::id(), 0)]), MAX_THREADS);
    while let Some((pid, depth)) = waiting.pop_front().filter(|_| seen.len() < MAX_THREADS) {
        let Some(status) = file(pid, "status") else { continue };
        let cmdline = (depth <= DEPTH_OF_JAILS).then(|| file(pid, "cmdline")).flatten();
        seen.push(ProcessSnapshot { pid, status, cmdline });
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            waiting.extend(
                children.split_whitespace().filter_map(|child| Some((child.parse().ok()?, depth + 1))),
            );
        }
    }
    seen
}
