//! Enforces the limits on memory, processes and temporary space. A cgroup makes the first two hard limits. Without
//! one, they are sampled.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use habitat_api::JailKind;
use habitat_protocol::call::{Limits, Stop};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::statvfs::statvfs;

use crate::cgroup::Cgroup;
use crate::descendants::{self, Process};

const PERIOD: Duration = Duration::from_millis(100);
/// How many threads each permitted process may have, on average.
const TASKS_PER_PROCESS: u64 = 8;
/// After measuring a folder, wait this many times as long before measuring again.
const WALK_PAUSE_FACTOR: u32 = 50;

/// Where the jail's temporary files are.
pub struct Tmp {
    /// Whether there is a tmpfs, whose size enforces the limit.
    pub in_memory: bool,
    /// A folder on disk, which has to be measured.
    pub folder: Option<PathBuf>,
}

pub struct Watchdog {
    limits: Limits,
    tmp: Tmp,
    cgroup: Option<Cgroup>,
    due: Instant,
    walk_due: Instant,
    last_usage: Option<u64>,
}

impl Watchdog {
    pub fn new(limits: Limits, tmp: Tmp, mut cgroup: Option<Cgroup>, kind: JailKind) -> anyhow::Result<Self> {
        let tasks = most_tasks(limits);
        if let Some(cgroup) = &mut cgroup {
            cgroup.limit(bytes(limits.memory_mb), tasks).context("cannot set the cgroup's limits")?;
        } else if kind == JailKind::Full {
            // A backstop between samples. The kernel counts it within the user namespace, and does not apply it to
            // root.
            let most = getrlimit(Resource::RLIMIT_NPROC)?.1.min(tasks.saturating_add(1));
            setrlimit(Resource::RLIMIT_NPROC, most, most)?;
        }
        let now = Instant::now();
        Ok(Self { limits, tmp, cgroup, due: now, walk_due: now, last_usage: None })
    }

    /// Delays the first sample, so that a short command is never sampled.
    pub fn start(&mut self, now: Instant) {
        self.due = now + PERIOD;
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn check(&mut self, now: Instant) -> Option<Stop> {
        if now < self.due {
            return None;
        }
        self.cgroup.iter_mut().for_each(Cgroup::leave);
        let exceeded_limit = self.hard_limit_hit().or_else(|| self.check_processes());
        self.due = now + (now.elapsed() * 10).clamp(PERIOD, PERIOD * 10);
        exceeded_limit.or_else(|| self.check_folder(now))
    }

    /// A hard limit that has been hit, which may be why the command failed.
    pub fn hard_limit_hit(&self) -> Option<Stop> {
        let is_full = self.tmp.in_memory && statvfs("/dev/shm").is_ok_and(|space| space.blocks_free() == 0);
        self.cgroup.as_ref().and_then(Cgroup::exceeded_limit).or(is_full.then_some(Stop::Tmp))
    }

    fn check_processes(&self) -> Option<Stop> {
        if descendants::quick_count() > Some(self.limits.processes) {
            return Some(Stop::Processes);
        }
        let processes = descendants::list();
        let threads: u64 = processes.iter().map(|process| process.threads).sum();
        if processes.len() as u64 > self.limits.processes || threads >= most_tasks(self.limits) {
            return Some(Stop::Processes);
        }
        // Resident size is cheap to read but overcounts shared pages, so an excess is confirmed with the exact
        // measure.
        let is_over = |measure: fn(&Process) -> u64| {
            processes.iter().map(measure).sum::<u64>() > bytes(self.limits.memory_mb)
        };
        (self.cgroup.is_none() && is_over(resident) && is_over(anonymous_share)).then_some(Stop::Memory)
    }

    /// A folder that is shrinking passes, so that a later call can clean up one that is over the limit.
    fn check_folder(&mut self, now: Instant) -> Option<Stop> {
        let usage = disk_usage(self.tmp.folder.as_ref().filter(|_| now >= self.walk_due)?);
        self.walk_due = now + now.elapsed() * WALK_PAUSE_FACTOR;
        let is_not_shrinking = self.last_usage.replace(usage).is_some_and(|before| usage >= before);
        (is_not_shrinking && usage > bytes(self.limits.tmp_mb)).then_some(Stop::Tmp)
    }
}

fn most_tasks(limits: Limits) -> u64 {
    limits.processes.saturating_mul(TASKS_PER_PROCESS)
}

fn bytes(megabytes: u64) -> u64 {
    megabytes.saturating_mul(1 << 20)
}

fn resident(process: &Process) -> u64 {
    process.resident_pages.saturating_mul(rustix::param::page_size() as u64)
}

/// The process's proportional share of anonymous and shared memory.
fn anonymous_share(process: &Process) -> u64 {
    match fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)) {
        Ok(text) => (text.lines())
            .filter_map(|line| line.strip_prefix("Pss_Anon:").or(line.strip_prefix("Pss_Shmem:")))
            .filter_map(|value| value.trim_end_matches("kB").trim().parse::<u64>().ok())
            .map(|kilobytes| kilobytes << 10)
            .sum(),
        Err(_) => resident(process),
    }
}

/// The size of a folder on disk. It follows no link and enters no other mount.
pub fn disk_usage(folder: &Path) -> u64 {
    let mut folders = vec![folder.to_owned()];
    let mut total = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            total += metadata.blocks() * 512;
            if metadata.is_dir() && !is_mount_point(&entry.path()) {
                folders.push(entry.path());
            }
        }
    }
    total
}

fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}
