//! The service's processes, as `anima ps` reports them.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::command::status;
use crate::{Owner, wait_for};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub role: String,
    pub title: String,
    pub call: Option<i64>,
}

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid), signal).unwrap();
    }

    /// A line of its `/proc/PID/status`, without the name.
    pub fn status(&self, name: &str) -> Option<String> {
        status(self.pid, name)
    }

    /// One of the amounts of memory there.
    pub fn kib(&self, name: &str) -> u64 {
        self.status(name).unwrap().trim_end_matches(" kB").parse().unwrap()
    }
}

impl Owner {
    pub fn processes(&self) -> Vec<Process> {
        let listed = self.anima(&["ps", "--json"]).json();
        let read = |one: &serde_json::Value| Process {
            pid: one["pid"].as_i64().unwrap() as i32,
            parent: one["parent"].as_i64().unwrap() as i32,
            role: one["role"].as_str().unwrap().to_owned(),
            title: one["title"].as_str().unwrap().to_owned(),
            call: one["call"].as_i64(),
        };
        listed.as_array().unwrap().iter().map(read).collect()
    }

    /// Waits for a process with this role or title.
    #[track_caller]
    pub fn process(&self, name: &str) -> Process {
        wait_for(name, || {
            self.processes().into_iter().find(|process| process.role == name || process.title == name)
        })
    }
}
