//! Every message that one of Habitat's processes can send another.

use serde::{Deserialize, Serialize};

use crate::boot::{Boot, JailSettings};
use crate::call::{
    Answer, BrokerSetup, CallControl, ClientControl, DescriptorKind, DriverRequest, Go, JailPlan, Outcome,
    Plan, Prepared, SocketOrder, Stream, Task, WorkerEvent,
};
use crate::conditions::Conditions;
use crate::processes::Sighting;
use crate::vault::{SealedFields, Sealing, Source, Unlocked};
use habitat_api::network::{Endpoint, Traffic};
use habitat_api::progress::Progress;
use habitat_api::secret::Secret;
use habitat_api::{Bound, Bytes, Context, Fault, Head, Reply, Request, Scope, WrappedKeys};

/// Changes with any change to a message. `Hello`, `Welcome` and `Failed` stay first and as they are, so that
/// two releases can tell each other that they differ.
pub const PROTOCOL_VERSION: u32 = 3;

/// A message, and the number that ties an answer to its question. It is 0 where there is no question.
#[derive(Serialize, Deserialize)]
pub struct Packet {
    pub id: u64,
    pub message: Message,
}

#[derive(Serialize, Deserialize, strum::EnumDiscriminants)]
#[strum_discriminants(name(Kind), derive(strum::EnumIter))]
pub enum Message {
    Hello {
        version: u32,
        token: Secret,
    },
    Welcome,
    Failed(String),
    Done,

    // Between the supervisor and its children.
    Boot(Box<Boot>),
    RunnerToken(Secret),
    Ready,
    /// A runner has had a call for long enough that its successor will not slow that call down.
    Taken,
    /// Asks for a runner in the user and network namespaces that come with it.
    SpawnJoining {
        ticket: u64,
    },
    OpenSettings(SettingsFile),
    /// `Opened` then comes with the link to a dialer, on which the next `Opened` brings the connection.
    DialDatabase,
    /// The same for the ACME server.
    DialAcme,
    /// `Opened` then comes with the owner's certificate and key.
    OpenCertificate,
    /// `Opened` then comes with the link to a certifier.
    Certify,
    /// Comes with the file or the socket, unless there is none.
    Opened,
    /// Names variables of the service. With a secret channel their values go in that, and `Values` is empty.
    ReadVariables(Vec<String>),
    Values(Vec<String>),
    /// A request waits for the owner. It has no text, so that no caller's words reach the desktop.
    Notify,
    ShowTree,
    Sightings(Vec<Sighting>),
    Probed(JailSettings),

    // From the certifier to the gateway, until `Done` or `Failed`.
    Certificate {
        /// The chain and its key, in PEM.
        identity: Secret,
        /// The local authority's certificate, in PEM.
        authority: Option<String>,
    },
    /// The gateway says `Done` once it would give this answer to the ACME server.
    Challenge {
        token: String,
        answer: String,
    },

    // Between a client and the warden.
    /// Judges a token, and a scope if one is given, and nothing else.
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
    Answer(Result<Box<Reply>, Fault>),
    /// Nobody waits for this packet's answer any more.
    Cancel,
    CallControl(CallControl),
    ClientControl(ClientControl),
    /// Any number of these come before the answer, with its id.
    Progress(Progress),
    /// Asks a warden that has been quiet for `Done`.
    Ping,
    /// A command's first message. The answer is `Shortfalls` or `Leaving`.
    Introduce {
        conditions: Box<Conditions>,
        runs_commands: bool,
        /// It would start another service, if this one left.
        may_replace: bool,
    },
    /// What the service cannot give this caller's commands.
    Shortfalls(Vec<String>),
    /// The service makes way for one with better conditions.
    Leaving,
    /// `Done` comes once the warden has room for the streams of one `Run` on this connection.
    AwaitTurn,

    // Between the warden and the vault-keeper.
    /// Carries the wrapped data key, unless the store is new.
    Unlock {
        wrapped: Option<Vec<u8>>,
    },
    Unlocked(Unlocked),
    /// Comes with a secret channel of changes, unless there are none.
    Seal(Vec<Sealing>),
    Sealed(Vec<SealedFields>),
    /// Comes with an empty secret channel, for single values.
    Deliver(Vec<Source>),
    /// Comes with an empty secret channel, for whole items.
    Reveal(Vec<Bound>),
    /// Under the key in its secret channel or, if it has none, under the next machine key. `Unlock` ends a rotation.
    Rewrap(WrappedKeys),
    Rewrapped(WrappedKeys),
    ShowPublicKey,
    PublicKey(Bytes),
    Anchor(Head),

    // Between the owner's commands and the key-holder.
    Wrap(Vec<Secret>),
    Wrapped(Vec<Bytes>),
    Unwrap(Vec<Bytes>),
    Unwrapped(Vec<Option<Secret>>),

    // Between the warden, a runner and its jail.
    /// Comes with the runner's empty secret channel.
    Waiting {
        ticket: Option<u64>,
    },
    /// Comes with the caller's streams, if it has any.
    Call(Box<Plan>),
    /// Comes with the command's stdin, stdout and stderr.
    Build {
        jail: Box<JailPlan>,
        task: Box<Task>,
        broker_setup: BrokerSetup,
    },
    /// Comes with one descriptor for each, before `Prepared`.
    Descriptors(Vec<DescriptorKind>),
    OpenSocket(SocketOrder),
    /// Comes with the jail's user and network namespaces; from the jail, also with its terminal.
    Prepared(Prepared),
    Go(Go),
    /// `Go`, and the variables that hold secrets. A file tool gets the masked values that it must not overwrite.
    Launch {
        go: Go,
        secrets: Vec<(String, Secret)>,
    },
    Output {
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        /// How many places of the call's output have been masked so far.
        masked: u64,
    },
    Traffic(Box<Traffic>),
    Worker(Box<WorkerEvent>),
    /// No rule covers this host, and the profile says to ask the owner.
    MayConnect(Endpoint),
    Answered(u64, Box<Answer>),
    /// From the driver of a job's agent. `Query::Met` has the same number.
    DriverRequest(u64, Box<DriverRequest>),
    Finished(Box<Outcome>),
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

impl Message {
    pub fn kind(&self) -> Kind {
        self.into()
    }
}
