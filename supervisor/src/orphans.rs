//! Kills processes left over from a reduced jail. That jail has no PID namespace, so if its first process is
//! killed, the supervisor adopts the rest.

use std::fs;

use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::{Pid, getpid};

/// Kills the adopted children that come from a jail, and returns them. Their own children are adopted next, so
/// call it after every exit.
pub fn kill_all(is_role: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let pids = children.split_whitespace().filter_map(|pid| pid.parse().ok().map(Pid::from_raw));
    // As a container's pid 1, the supervisor also adopts unrelated processes. Only a jail's have more seccomp
    // filters than it has.
    let is_orphan = |pid: &Pid| !is_role(*pid) && seccomp_filters(*pid) > seccomp_filters(getpid());
    let orphans: Vec<_> = pids.filter(is_orphan).collect();
    for orphan in &orphans {
        // The pid cannot have been reused, because only this process reaps it.
        let _already_dead = kill(*orphan, SIGKILL);
    }
    orphans
}

fn seccomp_filters(pid: Pid) -> Option<u32> {
    // The file includes the process's name, which may not be UTF-8.
    let status = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
    status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:")?.trim().parse().ok())
}
