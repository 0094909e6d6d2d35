//! The jail's cgroup, if the service can delegate one. Its files are opened early, because the jail's root lacks
//! them.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use habitat_protocol::call::Stop;
use rustix::fs::{Mode, OFlags, openat};

pub struct Cgroup {
    memory_max: File,
    pids_max: File,
    memory_events: File,
    pids_events: File,
    /// The service's `cgroup.procs`, kept so that pid 1 can move back there.
    service_procs: Option<File>,
    tasks: u64,
}

impl Cgroup {
    /// Moves this process into the cgroup. That is slow, so it is done before there is a call.
    pub fn enter(folder: OwnedFd) -> io::Result<Self> {
        let open = |name, how| openat(&folder, name, how | OFlags::CLOEXEC, Mode::empty()).map(File::from);
        open("cgroup.procs", OFlags::WRONLY)?.write_all(b"0")?;
        // Otherwise a command past its limit would fill the swap instead. The file is absent without swap support.
        if let Ok(mut swap) = open("memory.swap.max", OFlags::WRONLY) {
            swap.write_all(b"0")?;
        }
        Ok(Self {
            memory_max: open("memory.max", OFlags::WRONLY)?,
            pids_max: open("pids.max", OFlags::WRONLY)?,
            memory_events: open("memory.events", OFlags::RDONLY)?,
            pids_events: open("pids.events", OFlags::RDONLY)?,
            service_procs: Some(open("../service/cgroup.procs", OFlags::WRONLY)?),
            tasks: 0,
        })
    }

    pub fn limit(&mut self, bytes: u64, tasks: u64) -> io::Result<()> {
        /// The largest value that `pids.max` accepts.
        const MAX_TASKS: u64 = 1 << 22;
        self.memory_max.write_all(bytes.to_string().as_bytes())?;
        self.tasks = tasks.min(MAX_TASKS);
        self.pids_max.write_all(self.tasks.to_string().as_bytes())
    }

    /// Moves pid 1 out of the cgroup. When tmpfs files fill it, the kernel kills its largest process, which must not
    /// be pid 1. Moving is slow, so a short call skips it.
    pub fn leave(&mut self) {
        if self.service_procs.take().is_some_and(|mut service| service.write_all(b"0").is_ok()) {
            let _best_effort = self.pids_max.write_all((self.tasks - 1).to_string().as_bytes());
        }
    }

    pub fn exceeded_limit(&self) -> Option<Stop> {
        let has_counted = |file: &File, event: &str| {
            let mut text = [0; 512];
            let length = file.read_at(&mut text, 0).unwrap_or_default();
            let text = String::from_utf8_lossy(&text[..length]);
            text.lines()
                .filter_map(|line| line.split_once(' '))
                .any(|(name, count)| name == event && count != "0")
        };
        let memory = has_counted(&self.memory_events, "oom_kill").then_some(Stop::Memory);
        memory.or_else(|| has_counted(&self.pids_events, "max").then_some(Stop::Processes))
    }
}
