//! The calls that are open in the workspace, and the link to each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

use globset::GlobMatcher;
use habitat_protocol::channel::{Channel, log_end};
use habitat_protocol::codec::Wait;
use habitat_protocol::guard::{GuardedCall, WorkspaceAccess};
use habitat_protocol::message::{GuardReply, GuardRequest, Packet};
use habitat_protocol::role::Role;
use serde::{Deserialize, Serialize};

use crate::disk::Stamp;

/// Past this many, a key that the call writes counts as the owner's.
const MAX_CLAIMS: usize = 1 << 16;
/// A command must not be able to keep the guard reading.
const MAX_MESSAGES_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(u64);

impl CallId {
    /// A call of an earlier guard.
    pub const UNKNOWN: Self = Self(0);
}

pub struct Call {
    /// Absent once the jail has gone.
    channel: Option<Channel<GuardReply>>,
    queue: VecDeque<GuardRequest>,
    claims: HashSet<PathBuf>,
    /// Absent until it has begun.
    pub plan: Option<GuardedCall>,
    /// Its id in the audit, once its command has started.
    pub started_as: Option<i64>,
    pub gone_since: Option<Instant>,
    pub hide: Vec<(String, GlobMatcher)>,
    /// The covers that it has: each copy's number with its generation, and each hidden path.
    pub covers: HashMap<u64, u32>,
    pub hidden: HashMap<PathBuf, Stamp>,
    pub hook_folders: BTreeSet<PathBuf>,
    /// How many changes have been offered to the owner in its name.
    pub offered: usize,
    pub warnings: BTreeSet<String>,
}

#[derive(Default)]
pub struct Calls {
    all: BTreeMap<CallId, Call>,
    last: CallId,
}

impl Call {
    pub fn access(&self) -> Option<WorkspaceAccess> {
        Some(self.plan.as_ref()?.access)
    }

    pub fn is_granted(&self, path: &Path) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.granted.iter().any(|granted| path.starts_with(granted)))
    }

    /// It never waits. A jail that does not read loses its link, and then ends its command.
    pub fn send(&mut self, message: GuardReply) {
        let sent = self
            .channel
            .as_ref()
            .map(|channel| channel.send_packet(&Packet { id: 0, message }, &[], Wait::No));
        if let Some(Err(_)) = sent {
            self.hang_up();
        }
    }

    pub fn hang_up(&mut self) {
        self.channel = None;
        self.gone_since.get_or_insert_with(Instant::now);
    }

    fn receive(&mut self) {
        for _ in 0..MAX_MESSAGES_AT_ONCE {
            match self.channel.as_ref().map(|channel| channel.receive_packet(Wait::No)) {
                Some(Ok((Packet { message: GuardRequest::Start(id), .. }, _))) => self.started_as = Some(id),
                Some(Ok((Packet { message: GuardRequest::Claim(path), .. }, _))) => {
                    self.claims.extend((self.claims.len() < MAX_CLAIMS).then(|| path.into()));
                }
                Some(Ok((packet, _))) => self.queue.push_back(packet.message),
                Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => {
                    if error.kind() != ErrorKind::ConnectionReset {
                        log_end(Role::Jail, &error);
                    }
                    self.hang_up();
                }
                _ => return,
            }
        }
    }
}

impl Calls {
    pub fn add(&mut self, socket: OwnedFd) {
        self.last.0 += 1;
        let channel = Some(Channel::new(socket, Role::Guard, Role::Jail));
        let (
            queue,
            claims,
            plan,
            started_as,
            gone_since,
            hide,
            covers,
            hidden,
            hook_folders,
            offered,
            warnings,
        ) = Default::default();
        let call = Call {
            channel,
            queue,
            claims,
            plan,
            started_as,
            gone_since,
            hide,
            covers,
            hidden,
            hook_folders,
            offered,
            warnings,
        };
        self.all.insert(self.last, call);
    }

    pub fn get(&mut self, id: CallId) -> Option<&mut Call> {
        self.all.get_mut(&id)
    }

    pub fn remove(&mut self, id: CallId) -> Option<Call> {
        self.all.remove(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.all.iter().map(|(id, call)| (*id, call))
    }

    pub fn begun(&mut self) -> impl Iterator<Item = &mut Call> {
        self.all.values_mut().filter(|call| call.plan.is_some())
    }

    pub fn writers(&self) -> impl Iterator<Item = CallId> {
        self.iter().filter(|(_, call)| call.access().is_some_and(WorkspaceAccess::writes)).map(|(id, _)| id)
    }

    pub fn has_writers(&self) -> bool {
        self.writers().next().is_some()
    }

    pub fn started_as(&self, call: i64) -> Option<CallId> {
        self.iter().find(|(_, one)| one.started_as == Some(call)).map(|(id, _)| id)
    }

    pub fn any_with(&self, access: WorkspaceAccess) -> bool {
        self.all.values().any(|call| call.access() == Some(access))
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.all.values().filter_map(|call| Some(call.channel.as_ref()?.as_fd()))
    }

    pub fn receive(&mut self) {
        self.all.values_mut().for_each(Call::receive);
    }

    pub fn has_requests(&self) -> bool {
        self.all.values().any(|call| !call.queue.is_empty())
    }

    pub fn next_request(&mut self) -> Option<(CallId, GuardRequest)> {
        self.all.iter_mut().find_map(|(id, call)| Some((*id, call.queue.pop_front()?)))
    }

    /// Whether a call has said that it writes this file. It says so before it does.
    pub fn has_claim(&mut self, path: &Path) -> bool {
        self.receive();
        self.all.values().any(|call| call.claims.contains(path))
    }
}
