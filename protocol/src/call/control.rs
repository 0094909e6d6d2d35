//! The messages that start a prepared call, and control it while it runs.

use serde::{Deserialize, Serialize};

use super::{PathGrant, Query};
use habitat_api::network::{Endpoint, Push};
use habitat_api::{Json, WindowSize};

/// The warden may commit the call.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub masked_input: Option<Json>,
}

/// What the runner keeps, to explain denials.
#[derive(Serialize, Deserialize)]
pub struct JailView {
    /// The real places that the jail shows.
    pub granted: Vec<PathGrant>,
    /// The ports that the owner's ssh settings give to hosts.
    pub ssh_ports: Vec<(String, u16)>,
}

/// The call is in the audit, and may start.
#[derive(Serialize, Deserialize)]
pub struct Go {
    pub call_id: i64,
    pub tool: String,
    /// So many other runners are ready that this one's successor is not urgent.
    pub has_spares: bool,
}

/// All that a client can do to its running command. Input goes through the descriptor that came with its request.
#[derive(Serialize, Deserialize)]
pub enum ClientControl {
    Signal(i32),
    Pause(bool),
    Resize(WindowSize),
}

impl From<ClientControl> for CallControl {
    fn from(control: ClientControl) -> Self {
        match control {
            ClientControl::Signal(number) => Self::Signal(number),
            ClientControl::Pause(pauses) => Self::Pause(pauses),
            ClientControl::Resize(size) => Self::Resize(size),
        }
    }
}

/// What the warden can do to a running command.
#[derive(Serialize, Deserialize)]
pub enum CallControl {
    Input {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        close: bool,
    },
    Signal(i32),
    /// Stops all its processes and its time limit, or lets them go on.
    Pause(bool),
    Resize(WindowSize),
    Stop(Stop),
    /// The answer to `FromRunner::AskOwner`.
    Verdict(Attempt, Result<(), Withheld>),
    /// For a call with a driver. `FromRunner::Answered` has the same number.
    Ask(u64, Query),
}

/// What a running command has tried, and the owner must approve.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Attempt {
    /// No rule covers this host, and the profile says to ask.
    Connect(Endpoint),
    Push(Box<Push>),
}

impl Attempt {
    pub fn host(&self) -> &Endpoint {
        match self {
            Self::Connect(host) => host,
            Self::Push(push) => &push.host,
        }
    }
}

/// Why an attempt that the owner was asked about does not go on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Withheld {
    pub reason: String,
    pub fix: String,
    /// The owner has said no, so this call does not ask again.
    pub is_final: bool,
}

/// Why Habitat ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Time,
    Memory,
    Processes,
    Tmp,
    Output,
    /// A worker has had its `max_turns`.
    Turns,
    /// Its caller asked, or went away.
    Caller,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdin,
    Stdout,
    Stderr,
}
