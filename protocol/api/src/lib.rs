//! What a client can ask of the warden, and what it gets back. The same types are the JSON of the HTTP API
//! and of the CLI's `--json`.
//!
//! They also travel as bincode, which is not self-describing: no `flatten`, `untagged` or
//! `skip_serializing_if` here.

pub mod classify;
pub mod env_name;
pub mod inherited;
pub mod item;
pub mod json;
pub mod limits;
pub mod network;
pub mod path;
pub mod programs;
pub mod progress;
pub mod secret;
pub mod tools;
#[cfg(feature = "yaml")]
pub mod yaml;

mod approvals;
mod audit;
mod backup;
mod calls;
mod changes;
mod console;
mod events;
mod fault;
mod grants;
mod hosted;
mod jobs;
mod mask;
mod master;
mod outcome;
mod scalars;
mod sealed;
mod settings;
mod terminal;
mod tokens;
mod vault;
mod worker;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    approvals::*, audit::*, backup::*, calls::*, changes::*, console::*, events::*, fault::*, grants::*,
    hosted::*, jobs::*, mask::*, master::*, outcome::*, programs::Program, scalars::*, sealed::*,
    settings::*, terminal::*, tokens::*, tools::ToolInfo, vault::*, worker::*,
};

/// Declares each request with its arguments, its reply, and the scope that a token needs for it. A request
/// with no scope is for the owner at the control socket alone.
macro_rules! requests {
    ($($name:ident -> $reply:ty, $scope:expr;)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum Request {
            $($name($name),)*
        }

        #[derive(Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a reply always travels boxed")]
        pub enum Reply {
            $($name($reply),)*
        }

        impl Request {
            pub fn scope(&self) -> Option<Scope> {
                match self {
                    $(Self::$name(_) => $name::SCOPE,)*
                }
            }
        }

        $(impl Method for $name {
            type Reply = $reply;
            const SCOPE: Option<Scope> = $scope;

            fn into_request(self) -> Request {
                Request::$name(self)
            }

            fn from_reply(reply: Reply) -> Option<$reply> {
                match reply {
                    Reply::$name(reply) => Some(reply),
                    _ => None,
                }
            }
        })*
    };
}

/// Ties a request to its reply.
pub trait Method {
    type Reply;
    const SCOPE: Option<Scope>;

    fn into_request(self) -> Request;
    fn from_reply(reply: Reply) -> Option<Self::Reply>;
}

requests! {
    ListTools -> List<ToolInfo>, Some(Scope::Tools);
    CallTool -> ToolResult, Some(Scope::Tools);
    Run -> RunOutcome, Some(Scope::Tools);
    CreateConversation -> Conversation, Some(Scope::Tools);
    CloseConversation -> Done, Some(Scope::Tools);
    ListAudit -> List<AuditRecord>, Some(Scope::Read);
    GetAudit -> AuditDetail, Some(Scope::Read);
    ExportAudit -> List<AuditDetail>, Some(Scope::Read);
    ListEvents -> Events, Some(Scope::Read);
    JobSubmit -> Job, Some(Scope::Submit);
    SubmitAsOwner -> Job, Some(Scope::Full);
    JobList -> List<Job>, Some(Scope::Read);
    JobGet -> (Job, JobContent), Some(Scope::Read);
    JobControl -> (Job, Warning), Some(Scope::Control);
    ListChanges -> List<ChangingCall>, Some(Scope::Admin);
    GetChanges -> Changes, Some(Scope::Admin);
    UndoChanges -> Restored, Some(Scope::Admin);
    RedoChanges -> Restored, Some(Scope::Admin);
    ListTokens -> List<TokenInfo>, Some(Scope::Admin);
    CreateToken -> CreatedToken, Some(Scope::Admin);
    RevokeToken -> TokenInfo, Some(Scope::Admin);
    ListApprovals -> List<Approval>, Some(Scope::Admin);
    DecideApproval -> Done, Some(Scope::Admin);
    GetStatus -> Status, Some(Scope::Admin);
    ListServers -> List<HostedServer>, Some(Scope::Admin);
    CheckServer -> HostedServer, Some(Scope::Admin);
    GetSettings -> Json, Some(Scope::Admin);
    PatchSection -> StoredSection, Some(Scope::Admin);
    ReplaceSection -> StoredSection, Some(Scope::Admin);
    AddItem -> Item, Some(Scope::Vault);
    EditItem -> Item, Some(Scope::Vault);
    ListItems -> List<Item>, Some(Scope::Vault);
    ShowItem -> Item, Some(Scope::Vault);
    RevealItem -> Revealed, Some(Scope::Vault);
    RevealItems -> List<Revealed>, Some(Scope::Vault);
    RemoveItem -> Item, Some(Scope::Vault);
    ListRevisions -> List<Revision>, Some(Scope::Vault);
    RestoreRevision -> Item, Some(Scope::Vault);
    GetMaster -> MasterState, Some(Scope::Vault);
    InitMaster -> Done, Some(Scope::Vault);
    ChangeMaster -> Done, Some(Scope::Vault);
    ImportItems -> Vec<i64>, Some(Scope::Vault);
    LockLibrary -> Locked, Some(Scope::Vault);
    OfferPage -> Lease, Some(Scope::Vault);
    AnswerOpenings -> List<Opening>, Some(Scope::Vault);
    ListRunningCalls -> List<AuditRecord>, Some(Scope::Read);
    StopCall -> Done, Some(Scope::Admin);
    ListCommands -> List<CallCommand>, Some(Scope::Read);
    CountCalls -> List<CallCount>, Some(Scope::Admin);
    ListProcesses -> List<crate::ProcessInfo>, Some(Scope::Admin);
    ListProfiles -> List<ResolvedProfile>, Some(Scope::Admin);
    MakeSignInCode -> String, None;
    SignIn -> CreatedToken, None;
    VerifyAudit -> Verdict, Some(Scope::Admin);
    SummarizeAudit -> AuditSummary, None;
    StageItems -> Done, None;
    CommitItems -> Vec<i64>, None;
    ListSettingsNaming -> Vec<String>, None;
    RotateKey -> u64, None;
    ForgetMaster -> i64, None;
    OfferToOpen -> Done, None;
    AwaitOpenings -> Vec<Opening>, None;
    ListGrants -> List<Grant>, None;
    AddGrant -> Grant, None;
    RemoveGrant -> Grant, None;
    ListDenials -> List<crate::Denial>, None;
    Explain -> Explanation, None;
    ExplainHost -> HostExplanation, None;
    WatchApprovals -> u64, None;
    SupplySecret -> SuppliedSecret, Some(Scope::Admin);
    BeginBackup -> BackupBegun, None;
    ContinueBackup -> Option<Page>, None;
    Retire -> Done, None;
}

/// Where a caller works. The CLI finds it for each call; a token keeps the one that it was made with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub owner_home: PathBuf,
    /// Absolute and without links. A token made where no workspace is possible has none, and runs no tool.
    pub workspace: Option<PathBuf>,
    /// The repository that a linked worktree belongs to.
    pub repository: Option<PathBuf>,
    /// From `FREEANIMA_READ_SAFE_ROOT`.
    pub read_roots: Vec<PathBuf>,
    /// Those that [`inherited`] lists, and those that any profile names in `pass_env`.
    pub env: Vec<(String, String)>,
    pub umask: u32,
}

impl Context {
    /// The project that a new vault item belongs to: the workspace or, for a linked worktree, the main
    /// worktree. A bare repository has no main worktree, so its own path is used.
    pub fn project(&self) -> Option<PathBuf> {
        let is_submodule = |repository: &&Path| {
            repository.iter().any(|folder| folder == "modules") && !repository.ends_with(".git")
        };
        match self.repository.as_deref().filter(|repository| !is_submodule(repository)) {
            Some(repository) if repository.ends_with(".git") => repository.parent().map(Path::to_owned),
            Some(bare) => Some(bare.to_owned()),
            None => self.workspace.clone(),
        }
    }

    /// The project, if the workspace is a linked worktree of it.
    pub fn main_worktree(&self) -> Option<PathBuf> {
        self.project().filter(|project| Some(project) != self.workspace.as_ref())
    }
}

/// One page of a list. The next starts `after` the id of the last item.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub ok: bool,
}

pub const DONE: Done = Done { ok: true };

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStatus {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub version: String,
    /// Its number among the services that share its store.
    pub service: i64,
    /// The supervisor's process id.
    pub pid: u32,
    /// Absent for a service that a command started on demand.
    pub url: Option<String>,
    /// Absent unless `http.tls` is enabled.
    pub tls_url: Option<String>,
    /// Absent unless `http.proxy_port` is set.
    pub proxy_url: Option<String>,
    pub started_at: Time,
    /// `full` or `reduced`. Absent if no call can run.
    pub jail: Option<String>,
    /// Whether cgroups enforce the limits on memory and processes. If not, a watchdog does.
    pub has_cgroups: bool,
    pub running_calls: u32,
    pub ready_runners: u32,
}

/// Asks a service that was started on demand to leave as soon as its calls have ended.
#[derive(Serialize, Deserialize)]
pub struct Retire {}
