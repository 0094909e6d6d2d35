//! The messages between Habitat's processes. Each direction of each link has an enum of its own, so a message of
//! another link does not decode. [`crate::permit`] says which role may send which of them.

use std::ffi::OsString;
use std::path::PathBuf;

use habitat_api::network::Traffic;
use habitat_api::progress::Progress;
use habitat_api::secret::Secret;
use habitat_api::{
    Bound, Bytes, Changes, ChangingCall, Context, Fault, Head, Reply, Request, Restored, Scope, WrappedKeys,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::boot::{Boot, JailSettings};
use crate::call::{
    Answer, Attempt, BrokerSetup, CallControl, ClientControl, DescriptorKind, DriverRequest, End, Go,
    JailPlan, JailView, Outcome, Plan, Prepared, Query, SocketAction, Stream, Task, WorkerEvent,
};
use crate::call::{Snapshot, Swept};
use crate::checkpoints::{Detail, Restore, Selection, WatchedCall};
use crate::conditions::Conditions;
use crate::guard::{AnsweredChange, Covers, GuardedCall};
use crate::processes::ProcessSnapshot;
use crate::vault::{SealedFields, Sealing, Source, Unlocked};
use habitat_api::Digest;

/// Changes with any change to a message.
pub const PROTOCOL_VERSION: u32 = 5;

/// A message, and the number that ties an answer to its question. It is 0 where there is no question.
#[derive(Serialize, Deserialize)]
pub struct Packet<M> {
    pub id: u64,
    pub message: M,
}

/// Opens a connection to a listening socket. It never changes, so that two releases can tell each other that they
/// differ.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum Handshake {
    Hello { version: u32, token: Secret },
    Welcome,
    Failed(String),
}

/// To a process from the one that has started it, which is usually the supervisor.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToChild {
    Boot(Box<Boot>),
    RunnerToken(Secret),
    Done,
    Failed(String),
    /// Comes with the file or the socket, unless there is none.
    Opened,
    Values(Vec<String>),
    Processes(Vec<ProcessSnapshot>),
}

/// The way back. The supervisor hands the link of a dialer, a watcher or a guard to the role that has asked for it.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromChild {
    Ready,
    Failed(String),
    /// A runner has had a call for long enough that its successor will not slow that call down.
    Taken,
    /// Asks for a runner in the user and network namespaces that come with it.
    SpawnJoining {
        ticket: u64,
    },
    /// `Opened` then comes with the link to a watcher.
    SpawnWatcher {
        workspace: PathBuf,
        repository: Option<PathBuf>,
    },
    /// `Opened` then comes with the link to a guard.
    SpawnGuard {
        workspace: PathBuf,
        repository: Option<PathBuf>,
    },
    OpenSettings(SettingsFile),
    /// `Opened` then comes with the link to a dialer.
    DialDatabase,
    /// The same for the ACME server.
    DialAcme,
    /// From a dialer, with the connected socket.
    Connected,
    /// `Opened` then comes with the owner's certificate and key.
    OpenCertificate,
    /// `Opened` then comes with the link to a certifier.
    Certify,
    /// Names variables of the service. With a secret channel their values go in that, and `Values` is empty.
    ReadVariables(Vec<String>),
    /// A request waits for the owner. It has no text, so that no caller's words reach the desktop.
    Notify,
    ShowTree,
    Probed(JailSettings),
}

/// To the gateway, until `Done` or `Failed`.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromCertifier {
    Certificate {
        /// The chain and its key, in PEM.
        identity: Secret,
        /// The local authority's certificate, in PEM.
        authority: Option<String>,
    },
    Challenge {
        token: String,
        answer: String,
    },
    Done,
    Failed(String),
}

/// From the gateway.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToCertifier {
    /// The gateway now gives the ACME server the answer to the last `Challenge`.
    ChallengeServed,
}

/// To the warden from the gateway, the owner's commands or a token's.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromClient {
    /// Checks a token, and a scope if one is given, and does nothing else.
    Check {
        bearer: Secret,
        scope: Option<Scope>,
    },
    /// Comes with a secret channel, if plaintext goes with the request or its reply.
    WithToken {
        bearer: Secret,
        request: Box<Request>,
    },
    AsOwner {
        context: Box<Context>,
        request: Box<Request>,
    },
    /// With the rights of an agent's token that was made for `profile`.
    AsAgent {
        context: Box<Context>,
        profile: Option<String>,
        request: Box<Request>,
    },
    /// From an agent program's jail. The socket that it has come through says whose it is.
    InSession(Box<Request>),
    /// Nobody waits for this packet's answer any more.
    Cancel,
    ClientControl(ClientControl),
    /// Asks a warden that has been quiet for `Done`.
    Ping,
    /// A command's first message. The answer is `Shortfalls` or `Leaving`.
    Introduce {
        conditions: Box<Conditions>,
        runs_commands: bool,
        /// It would start another service, if this one left.
        may_replace: bool,
    },
    /// `Done` comes once the warden has room for the streams of one `Run` on this connection.
    AwaitTurn,
}

/// From the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToClient {
    Done,
    Answer(Result<Box<Reply>, Fault>),
    /// Any number of these come before the answer, with its id.
    Progress(Progress),
    /// The resource limits that the service cannot give this caller's commands.
    Shortfalls(Vec<String>),
    /// The service makes way for one with higher limits.
    Leaving,
}

/// From the warden to the vault-keeper.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToKeeper {
    /// Carries the wrapped data key, unless the store is new.
    Unlock {
        wrapped: Option<Vec<u8>>,
    },
    /// Comes with a secret channel of changes, unless there are none.
    Seal(Vec<Sealing>),
    /// Comes with an empty secret channel, for single values.
    Deliver(Vec<Source>),
    /// Comes with an empty secret channel, for whole items.
    Reveal(Vec<Bound>),
    /// Under the key in its secret channel or, if it has none, under the next machine key. `Unlock` ends a rotation.
    Rewrap(WrappedKeys),
    ShowPublicKey,
    Anchor(Head),
}

/// To the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromKeeper {
    Done,
    Failed(String),
    Unlocked(Unlocked),
    Sealed(Vec<SealedFields>),
    Rewrapped(WrappedKeys),
    PublicKey(Bytes),
}

/// From the owner's commands to the key-holder.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToHolder {
    Wrap(Vec<Secret>),
    Unwrap(Vec<Bytes>),
}

/// To the owner's commands.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromHolder {
    Wrapped(Vec<Bytes>),
    Unwrapped(Vec<Option<Secret>>),
}

/// From the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToRunner {
    /// Comes with the caller's streams, if it has any, and then the link to the guard, if the task needs one.
    Call(Box<Plan>),
    Go(Go),
    CallControl(CallControl),
}

/// To the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromRunner {
    /// Comes with the runner's empty secret channel.
    Waiting {
        ticket: Option<u64>,
    },
    /// Comes with the jail's user and network namespaces, and then any agent program's socket.
    Prepared(Prepared),
    Output {
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        /// How many places of the call's output have been masked so far.
        masked: u64,
    },
    Traffic(Box<Traffic>),
    Worker(Box<WorkerEvent>),
    AskOwner(Attempt),
    Answered(u64, Box<Answer>),
    /// From the driver of a job's agent. `Query::Reply` has the same number.
    DriverRequest(u64, Box<DriverRequest>),
    /// What has been held back while the call goes on.
    HeldBack(Swept),
    Suspended,
    Lingering(End),
    Finished(Box<Outcome>),
}

/// From the warden.
#[derive(Clone, Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToWatcher {
    /// `Done` comes once the workspace's present state can be restored.
    Checkpoint {
        repository: Option<PathBuf>,
    },
    /// It has no answer, and must be sent before the call can change anything.
    Started(WatchedCall),
    /// `Uncovered` comes once the watcher knows which paths the call has changed. It stores them afterwards.
    Ended {
        call: i64,
        /// The files whose changes the call's sweep has undone.
        held_back: Vec<PathBuf>,
    },
    List(Selection),
    Show(Selection, Detail),
    Restore(Restore),
}

/// To the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromWatcher {
    /// Any number of these come before the answer, with its id.
    Progress(Progress),
    Done,
    Failed(String),
    /// The workspace, its repository or its checkpoints are not the ones that this watcher began with, so it leaves.
    Outdated,
    /// A sentence for each of the call's changes that undo cannot take back.
    Uncovered(Vec<String>),
    Listed(Vec<ChangingCall>),
    Shown(Box<Changes>),
    Restored {
        restored: Box<Restored>,
        repository: Option<PathBuf>,
    },
}

/// From the warden.
#[derive(Clone, Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToGuard {
    /// Content that the workspace has held before, or that the owner has accepted. A guard is told once, and then
    /// keeps the list itself.
    Known(Vec<Digest>),
    /// Comes with the link on which a new call sends its `GuardRequest`s.
    Join {
        repository: Option<PathBuf>,
    },
    /// Judges all changes so far, for a call that cannot ask by itself.
    Sweep {
        call: i64,
        /// Its jail is ending, and is waited for.
        is_lost: bool,
    },
    /// The same after a crash, when earlier reports may be lost. Only a store of format 3 has snapshots.
    Recover {
        snapshots: Vec<Snapshot>,
    },
    Accept(AnsweredChange),
    Reject(AnsweredChange),
}

/// To the warden.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromGuard {
    Done,
    Failed(String),
    /// The workspace or its repository is not the one that this guard began with. It serves its open calls, and leaves.
    Outdated,
    Swept(Swept),
}

/// From a jail's pid 1 to its workspace's guard.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum GuardRequest {
    /// `Ready` has all that the jail must cover. It is repeated if one of those files has moved since.
    Begin(GuardedCall),
    /// The command of the call with this id starts. It has no answer.
    Start(i64),
    /// The command is about to open this path for writing. `Created` means that the file is new, and now exists.
    Write(OsString),
    /// The command is about to write what may be a private key of its own. It has no answer.
    Claim(OsString),
    /// The command removes a covered file, which the kernel would refuse.
    Remove(OsString),
    /// Git is about to make this lock file its index.
    WriteIndex(OsString),
    /// No process of the call is left. The answer is `Ended`.
    End,
}

/// To pid 1.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum GuardReply {
    Ready(Covers),
    Failed(String),
    Done,
    Created,
    Refused,
    Ended(Swept),
    /// These two come unasked, at any time after `Ready`.
    MoreCovers(Covers),
    HeldBack(Swept),
}

/// From a runner to its jail's pid 1.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToJail {
    /// Comes with the command's stdin, stdout and stderr, its further descriptors, and any link to the guard.
    Build {
        jail: Box<JailPlan>,
        task: Box<Task>,
        broker_setup: BrokerSetup,
    },
    /// Starts the command, with the variables that hold secrets. A file tool gets the masked values that it must not overwrite.
    Launch {
        call_id: i64,
        secrets: Vec<(String, Secret)>,
    },
    CallControl(CallControl),
}

/// To the runner.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromJail {
    Ready,
    Failed(String),
    /// It knows what it will show, and has the guard's answer. Comes with its user and network namespaces.
    Planned(JailView),
    /// Comes with one descriptor for each, before `Mounted`.
    Descriptors(Vec<DescriptorKind>),
    /// Comes with the command's terminal.
    Mounted,
    HeldBack(Swept),
    /// A signal from inside the jail has stopped the command.
    Suspended,
    /// The command has ended, and what it has started goes on.
    Lingering(End),
    Finished(Box<Outcome>),
}

/// From a runner's broker to pid 1, which can make sockets in the jail's network.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum SocketRequest {
    OpenSocket(SocketAction),
    HasListener(u16),
}

/// To the broker.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum SocketReply {
    /// Comes with the socket.
    Opened,
    Listening(bool),
    Failed(String),
}

/// From a runner to the driver in its jail.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum ToDriver {
    Ask(u64, Query),
}

/// To the runner, which masks and passes them on.
#[derive(Serialize, Deserialize, IntoStaticStr, VariantNames)]
pub enum FromDriver {
    Answered(u64, Box<Answer>),
    DriverRequest(u64, Box<DriverRequest>),
}

/// One direction of a link.
pub trait Message: Serialize + DeserializeOwned + VariantNames + Send + 'static {
    /// The other direction.
    type Opposite: Message;

    fn name(&self) -> &'static str;
}

macro_rules! links {
    ($($one:ty => $other:ty),* $(,)?) => {$(
        impl Message for $one {
            type Opposite = $other;

            fn name(&self) -> &'static str {
                self.into()
            }
        }
    )*};
}

links! {
    Handshake => Handshake,
    ToChild => FromChild, FromChild => ToChild,
    ToCertifier => FromCertifier, FromCertifier => ToCertifier,
    ToClient => FromClient, FromClient => ToClient,
    ToKeeper => FromKeeper, FromKeeper => ToKeeper,
    ToHolder => FromHolder, FromHolder => ToHolder,
    ToRunner => FromRunner, FromRunner => ToRunner,
    ToWatcher => FromWatcher, FromWatcher => ToWatcher,
    ToGuard => FromGuard, FromGuard => ToGuard,
    GuardRequest => GuardReply, GuardReply => GuardRequest,
    ToJail => FromJail, FromJail => ToJail,
    SocketRequest => SocketReply, SocketReply => SocketRequest,
    ToDriver => FromDriver, FromDriver => ToDriver,
}

/// The files that the warden may have the supervisor open for it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SettingsFile {
    Profiles,
    Masks,
}

impl SettingsFile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Profiles => "profiles.yaml",
            Self::Masks => "masks.yaml",
        }
    }
}
