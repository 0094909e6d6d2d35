//! The priority, processors and resource limits that a process inherits. A command gets its caller's, although the
//! service starts it. Without privileges nobody can raise a hard limit or lower a nice value, so the service's own
//! are a ceiling.

use std::io;
use std::sync::OnceLock;

use libc::{RLIM_INFINITY, SCHED_BATCH, SCHED_IDLE, SCHED_OTHER};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::Resource::{self, *};
use nix::sys::resource::{getrlimit, setrlimit};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::sys;

/// Each with what it limits, and the flag of the shell's `ulimit`.
const RESOURCES: [(Resource, &str, char); 16] = [
    (RLIMIT_AS, "bytes of address space", 'v'),
    (RLIMIT_CORE, "bytes in a core dump", 'c'),
    (RLIMIT_CPU, "seconds of processor time", 't'),
    (RLIMIT_DATA, "bytes of data", 'd'),
    (RLIMIT_FSIZE, "bytes in a file", 'f'),
    (RLIMIT_LOCKS, "file locks", 'x'),
    (RLIMIT_MEMLOCK, "bytes of locked memory", 'l'),
    (RLIMIT_MSGQUEUE, "bytes in message queues", 'q'),
    (RLIMIT_NICE, "steps of priority", 'e'),
    (RLIMIT_NOFILE, "open files", 'n'),
    (RLIMIT_NPROC, "processes", 'u'),
    (RLIMIT_RSS, "bytes of resident memory", 'm'),
    (RLIMIT_RTPRIO, "steps of real-time priority", 'r'),
    (RLIMIT_RTTIME, "microseconds of real-time running", 'R'),
    (RLIMIT_SIGPENDING, "pending signals", 'i'),
    (RLIMIT_STACK, "bytes of stack", 's'),
];

/// A service outgrows any of these that was meant for one command.
const OUTGROWN: [Resource; 4] = [RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE];
/// The kernel's own soft limits. Some programs fail with higher ones.
const USUAL: [(Resource, u64); 3] = [(RLIMIT_CORE, 0), (RLIMIT_NOFILE, 1024), (RLIMIT_STACK, 8 << 20)];
const THIS_PROCESS: Pid = Pid::from_raw(0);

#[derive(Clone, Serialize, Deserialize)]
pub struct Conditions {
    nice: i32,
    policy: i32,
    io_priority: i32,
    processors: Processors,
    /// In the order of `RESOURCES`.
    limits: [Limit; RESOURCES.len()],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Limit {
    soft: u64,
    hard: u64,
}

impl Conditions {
    /// As they were when this process first asked.
    pub fn inherited() -> &'static Self {
        static INHERITED: OnceLock<Conditions> = OnceLock::new();
        INHERITED.get_or_init(|| Self {
            nice: sys::nice(),
            policy: sys::scheduling_policy(),
            io_priority: sys::io_priority(),
            processors: Processors::current(),
            limits: RESOURCES.map(|(resource, ..)| Limit::current(resource)),
        })
    }

    /// The most that this process can give a child. The first call must come before seccomp.
    pub fn ceiling() -> &'static Self {
        static CEILING: OnceLock<Conditions> = OnceLock::new();
        CEILING.get_or_init(|| {
            let own = Self::inherited();
            // The kernel leaves out those that the cgroup withholds.
            Processors::ALL.apply();
            let processors = Processors::current();
            own.processors.apply();
            let lowest_allowed = 20 - own.limit(RLIMIT_NICE).soft.min(40) as i32;
            let policy = if lowest_allowed <= own.nice { SCHED_OTHER } else { own.policy };
            Self { nice: own.nice.min(lowest_allowed), policy, processors, ..own.clone() }
        })
    }

    /// Gives this process as much of them as it can have. It allocates nothing.
    pub fn apply(&self) -> io::Result<()> {
        // Before the limits, which may forbid them. The caller has been told of what cannot be had.
        self.apply_scheduling();
        for ((resource, ..), wanted) in RESOURCES.into_iter().zip(self.limits) {
            let hard = wanted.hard.min(getrlimit(resource)?.1);
            setrlimit(resource, wanted.soft.min(hard), hard)?;
        }
        Ok(())
    }

    fn apply_scheduling(&self) {
        // A real-time policy would let a command starve the process that enforces its limits.
        let policy = if matches!(self.policy, SCHED_BATCH | SCHED_IDLE) { self.policy } else { SCHED_OTHER };
        let _needs_a_privilege = [
            sys::set_scheduling_policy(policy),
            sys::set_nice(self.nice),
            sys::set_io_priority(self.io_priority),
        ];
        self.processors.apply();
    }

    /// What a command would get from this ceiling in place of what `caller` has, each as a phrase.
    pub fn shortfalls(&self, caller: &Self) -> Vec<String> {
        let mut found = Vec::new();
        if self.nice > caller.nice {
            found.push(format!("nice {}, not {}", self.nice, caller.nice));
        }
        if self.policy == SCHED_IDLE && caller.policy != SCHED_IDLE {
            found.push("only idle processor time (chrt --idle)".to_owned());
        }
        let missing = caller.processors.count_outside(&self.processors);
        if missing > 0 {
            found
                .push(format!("other processors, since {missing} of yours are outside the service's cgroup"));
        }
        for (resource, what, flag) in RESOURCES {
            let (most, wanted) = (self.limit(resource).hard, caller.limit(resource).soft);
            // The units forbid core dumps on purpose.
            if most < wanted && resource != RLIMIT_CORE {
                let wanted =
                    if wanted == RLIM_INFINITY { "unlimited".to_owned() } else { wanted.to_string() };
                found.push(format!("at most {most} {what}, not {wanted} (ulimit -{flag})"));
            }
        }
        found
    }

    /// Whether a service that `caller` started would serve it better than one with this ceiling, and nobody worse.
    pub fn is_bettered_by(&self, caller: &Self, runs_commands: bool) -> bool {
        let gains = |resource| self.limit(resource).hard < caller.limit(resource).hard;
        let loses = |resource| self.limit(resource).hard > caller.limit(resource).hard;
        let gives_more =
            || !self.shortfalls(caller).is_empty() || RESOURCES.iter().any(|(resource, ..)| gains(*resource));
        // Processor time is used up, and only a new process has all of it again.
        let is_running_out = self.limit(RLIMIT_CPU).hard != RLIM_INFINITY;
        !OUTGROWN.into_iter().any(loses)
            && (is_running_out || OUTGROWN.into_iter().any(gains) || runs_commands && gives_more())
    }

    pub fn most_open_files(&self) -> usize {
        self.limit(RLIMIT_NOFILE).hard.try_into().unwrap_or(usize::MAX)
    }

    /// For a failure of a service that has these, since the store's own error does not name the limit.
    pub fn file_size_hint(&self) -> Option<String> {
        let most = self.limit(RLIMIT_FSIZE).hard;
        (most != RLIM_INFINITY).then(|| {
            format!(
                "the service cannot write a file past {most} bytes (ulimit -f), which its store may need; \
                 run `anima service restart` in a shell without that limit"
            )
        })
    }

    fn limit(&self, wanted: Resource) -> Limit {
        let mut all = RESOURCES.iter().zip(self.limits);
        all.find(|((resource, ..), _)| *resource == wanted).map_or(Limit::NONE, |(_, limit)| limit)
    }
}

/// Lifts from a service what it has inherited and can lift. One that a command has started is not that command's, so
/// it sheds everything. One that the owner has started keeps all but the limits that it would outgrow.
pub fn lift_for_a_service(is_on_demand: bool) -> io::Result<()> {
    for (resource, ..) in RESOURCES {
        let Limit { soft, hard } = Limit::current(resource);
        let usual = USUAL.iter().find(|(other, _)| *other == resource).map(|(_, usual)| soft.max(*usual));
        if is_on_demand || OUTGROWN.contains(&resource) || resource == RLIMIT_NOFILE {
            setrlimit(resource, usual.unwrap_or(hard).min(hard), hard)?;
        }
    }
    if is_on_demand {
        let own = Conditions::inherited().clone();
        Conditions {
            nice: own.nice.min(0),
            policy: SCHED_OTHER,
            io_priority: 0,
            processors: Processors::ALL,
            ..own
        }
        .apply_scheduling();
    }
    Ok(())
}

impl Limit {
    const NONE: Self = Self { soft: RLIM_INFINITY, hard: RLIM_INFINITY };

    fn current(resource: Resource) -> Self {
        getrlimit(resource).map_or(Self::NONE, |(soft, hard)| Self { soft, hard })
    }
}

/// One bit for each.
#[derive(Clone, Serialize, Deserialize)]
struct Processors([u64; 16]);

impl Processors {
    const ALL: Self = Self([u64::MAX; 16]);

    /// Empty on a machine with more than libc's set holds. Applying that changes nothing.
    fn current() -> Self {
        let (set, mut words) = (sched_getaffinity(THIS_PROCESS).unwrap_or_default(), [0; 16]);
        for number in (0..words.len() * 64).filter(|number| set.is_set(*number) == Ok(true)) {
            words[number / 64] |= 1 << (number % 64);
        }
        Self(words)
    }

    fn apply(&self) {
        let mut set = CpuSet::new();
        for number in (0..self.0.len() * 64).filter(|number| self.0[number / 64] >> (number % 64) & 1 == 1) {
            let _always_within_the_set = set.set(number);
        }
        let _none_is_within_reach = sched_setaffinity(THIS_PROCESS, &set);
    }

    fn count_outside(&self, other: &Self) -> u32 {
        self.0.iter().zip(other.0).map(|(ours, theirs)| (ours & !theirs).count_ones()).sum()
    }
}
