//! The progress of a request. The warden reports that a request begins before it acts, and does not act if that
//! report fails. So a client that loses the reply knows whether the request may have had an effect.

use serde::{Deserialize, Serialize};

pub use crate::fault::Begun;
use crate::tools::ToolCall;
use crate::{Code, Fault, Request};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Progress {
    #[default]
    Sent,
    /// It has waited for a while, for this reason.
    Queued(String),
    /// Its workspace's checkpoint takes a while, and has come this far.
    Checkpoint(String),
    Begun(Begun),
    /// Its command has been stopped, as by Ctrl-Z.
    Suspended(Begun),
}

impl Progress {
    pub fn begun(&self) -> Option<&Begun> {
        match self {
            Self::Begun(begun) | Self::Suspended(begun) => Some(begun),
            Self::Sent | Self::Queued(_) | Self::Checkpoint(_) => None,
        }
    }

    /// The fault for a request that reached this state and then lost its reply.
    pub fn unanswered(&self, cause: &std::io::Error) -> Fault {
        let Some(begun) = self.begun() else {
            return Code::Unavailable
                .because(format!("{cause}, and this request was not carried out; try again"));
        };
        let message = match begun.call_id {
            Some(id) => format!(
                "{cause} after call {id} had started, so it may have run in part or in full, and what it did stands; \
                 check that before you repeat it (`anima audit show {id}`)"
            ),
            None => format!(
                "{cause} after it had begun this request, so it may have been carried out; \
                 check that before you repeat it (`anima audit list`)"
            ),
        };
        Fault { unanswered: Some(*begun), ..Code::Unavailable.because(message) }
    }
}

/// The lasting effect of a request, which decides how to recover from a lost reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Nothing that makes it unsafe to repeat.
    None,
    /// It starts a jail, and has no effect until then.
    Call,
    /// One transaction, which holds an audit entry of this kind.
    Recorded(&'static str),
    Other,
}

impl Request {
    /// A request that is not listed counts as a change.
    pub fn effect(&self) -> Effect {
        use Request::*;
        match self {
            Run(_) => Effect::Call,
            CallTool(tool) => match tool.call {
                ToolCall::TerminalRun(_)
                | ToolCall::CodeExecute(_)
                | ToolCall::FileRead(_)
                | ToolCall::FileWrite(_)
                | ToolCall::FileDelete(_)
                | ToolCall::FilePatch(_)
                | ToolCall::FileSearch(_) => Effect::Call,
                _ => Effect::Other,
            },
            AddItem(_) => Effect::Recorded("item.added"),
            EditItem(_) => Effect::Recorded("item.changed"),
            RemoveItem(_) => Effect::Recorded("item.removed"),
            RestoreRevision(_) => Effect::Recorded("item.restored"),
            CommitItems(_) | ImportItems(_) => Effect::Recorded("items.imported"),
            InitMaster(_) => Effect::Recorded("master.set"),
            ChangeMaster(_) => Effect::Recorded("master.changed"),
            ForgetMaster(_) => Effect::Recorded("master.forgotten"),
            RotateKey(_) => Effect::Recorded("key.rotated"),
            CreateToken(_) => Effect::Recorded("token.created"),
            PatchSection(_) | ReplaceSection(_) => Effect::Recorded("config.changed"),
            AddGrant(_) => Effect::Recorded("grant.added"),
            RemoveGrant(_) => Effect::Recorded("grant.removed"),
            JobSubmit(_) | SubmitAsOwner(_) => Effect::Recorded("job.queued"),
            ListTools(_)
            | CreateConversation(_)
            | CloseConversation(_)
            | ListAudit(_)
            | GetAudit(_)
            | ExportAudit(_)
            | SummarizeAudit(_)
            | VerifyAudit(_)
            | ListEvents(_)
            | JobList(_)
            | JobGet(_)
            | ListChanges(_)
            | GetChanges(_)
            | ListTokens(_)
            | ListApprovals(_)
            | WatchApprovals(_)
            | GetStatus(_)
            | ListServers(_)
            | GetSettings(_)
            | ListSettingsNaming(_)
            | ListItems(_)
            | ShowItem(_)
            | RevealItem(_)
            | RevealItems(_)
            | ListRevisions(_)
            | StageItems(_)
            | GetMaster(_)
            | OfferPage(_)
            | OfferToOpen(_)
            | AwaitOpenings(_)
            | AnswerOpenings(_)
            | LockLibrary(_)
            | ListRunningCalls(_)
            | ListCommands(_)
            | CountCalls(_)
            | ListProcesses(_)
            | ListProfiles(_)
            | MakeSignInCode(_)
            | ListGrants(_)
            | ListDenials(_)
            | Explain(_)
            | ExplainHost(_)
            | BeginBackup(_)
            | ContinueBackup(_)
            | Retire(_) => Effect::None,
            _ => Effect::Other,
        }
    }
}
