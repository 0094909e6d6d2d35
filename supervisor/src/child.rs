//! One child process, and the link to it.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Instant;

use habitat_protocol::boot::{Boot, Settings};
use habitat_protocol::channel::Channel;
use habitat_protocol::message::ToChild;
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub struct Child {
    pub role: Role,
    pub pid: Pid,
    /// Absent once the child has hung up, or broken the protocol.
    pub link: Option<Channel<ToChild>>,
    pub born: Instant,
    pub is_ready: bool,
    /// A runner that has a call, or was made for one.
    pub is_taken: bool,
    /// The supervisor has killed it on purpose, to replace it.
    pub is_being_replaced: bool,
    pub cgroup: Option<PathBuf>,
    /// The role that a dialer or a certifier was started for.
    pub helper_of: Option<Role>,
}

impl Child {
    pub fn spawn(
        settings: &Settings,
        role: Role,
        boot: Boot,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        Self::spawn_as(settings, role, role, boot, descriptors)
    }

    /// Starts a child. In the system service it runs under the account of the role `whose`.
    pub fn spawn_as(
        settings: &Settings,
        whose: Role,
        role: Role,
        boot: Boot,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        let boot = match settings.accounts.as_ref().map(|accounts| accounts.of(whose)) {
            Some(Some(account)) => Boot::As(account.clone(), Box::new(boot)),
            Some(None) => return Err(io::Error::other("it has no account")),
            None => boot,
        };
        let (ours, theirs) = socket::pair()?;
        let link = Channel::new(ours, Role::Supervisor, role);
        link.send(ToChild::Boot(Box::new(boot)), descriptors)?;
        let pid = Pid::from_raw(startup::command(role, theirs).spawn()?.id().cast_signed());
        let born = Instant::now();
        Ok(Self {
            role,
            pid,
            link: Some(link),
            born,
            is_ready: false,
            is_taken: false,
            is_being_replaced: false,
            cgroup: None,
            helper_of: None,
        })
    }

    pub fn kill_to_replace(&mut self) {
        self.is_being_replaced = true;
        self.signal(Signal::SIGKILL);
    }

    /// Signals the child. Its pid cannot have been reused, because a `Child` is dropped when it is reaped.
    pub fn signal(&self, signal: Signal) {
        let _already_dead = kill(self.pid, signal);
    }
}
