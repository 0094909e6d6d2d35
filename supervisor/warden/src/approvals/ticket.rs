//! One request to the owner, and its answer.

use std::path::PathBuf;
use std::time::Duration;

use habitat_api::network::{Endpoint, Push};
use habitat_api::{
    Allowance, Approval, ApprovalKind, ApprovalRequest, AskedItem, Digest, Grant, Json, Time, ToolInfo,
};
use habitat_policy::principal::Origin;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::audit::Entry;

/// How long a request waits for an answer.
pub const REQUEST_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// How long an answer waits for the same request to come again.
pub const ANSWER_LIFE: Duration = Duration::from_secs(15 * 60);

const WORKSPACE_WARNING: &str = "Approving also trusts this workspace and its private home: the command runs \
                                    what it finds there, and the caller can change that.";
const SECRET_WARNING: &str = "The caller learns only the item's id. Every caller in this workspace whose profile \
                                 allows the item can use it; without hosts, their commands get the value itself.";
const PERMISSION_WARNING: &str =
    "The agent wrote this, and may do something else. A yes opens nothing that its jail keeps closed.";
const PUSH_WARNING: &str =
    "This is the remote's default branch. It may lose commits, and `anima undo` does not reach a remote.";
const TOOLS_WARNING: &str =
    "The server wrote these texts. Every agent that may use its tools reads them, and may do as they say.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    pub principal: String,
    pub token_name: Option<String>,
    pub workspace: PathBuf,
    #[serde(default)]
    pub main_worktree: Option<PathBuf>,
    pub profile: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Subject {
    Items,
    Host(Endpoint),
    Secret,
    /// All that a hosted server now offers.
    Tools {
        server: String,
        tools: Vec<ToolInfo>,
    },
    Permission,
    Push(Push),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub asker: Asker,
    pub subject: Subject,
    pub tool: String,
    /// Masked. Absent if they are more than the owner could read.
    pub arguments: Option<Json>,
    /// A digest of the unmasked arguments, since masking can make different arguments look the same.
    pub digest: Digest,
    /// The items that it asks for or, in a question about a host, those that the command has.
    pub items: Vec<AskedItem>,
    pub call_id: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum State {
    Pending,
    Allowed(Allowance),
    Denied,
    /// The owner has added the secret, as the vault item with this id.
    Supplied(i64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub id: i64,
    pub created_at: Time,
    pub lapses_at: Time,
    pub state: State,
    pub question: Question,
}

impl Asker {
    pub fn origin(&self) -> Origin {
        let workspace = Some(self.workspace.to_string_lossy().into_owned());
        Origin { principal: self.principal.clone(), workspace, conversation: None }
    }
}

impl Question {
    const MOST_SHOWN_BYTES: usize = 256 << 10;

    pub fn shown(masked: &Json) -> Option<Json> {
        (masked.0.to_string().len() <= Self::MOST_SHOWN_BYTES).then(|| masked.clone())
    }

    /// The lasting grants that would answer it.
    pub fn grants(&self) -> Vec<Grant> {
        match &self.subject {
            Subject::Items => self.items.iter().map(|item| Grant::Item(item.id)).collect(),
            Subject::Host(host) => vec![Grant::Host(host.clone())],
            Subject::Secret | Subject::Tools { .. } | Subject::Permission | Subject::Push(_) => Vec::new(),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.asker, &self.tool, self.digest) == (&other.asker, &other.tool, other.digest)
            && self.grants() == other.grants()
            && self.push() == other.push()
    }

    fn push(&self) -> Option<&Push> {
        if let Subject::Push(push) = &self.subject { Some(push) } else { None }
    }
}

impl Ticket {
    /// Whether it allows `wanted` to `asker`, whatever the command.
    pub fn covers(&self, asker: &Asker, wanted: &Grant) -> bool {
        self.state == State::Allowed(Allowance::Timed)
            && self.question.asker == *asker
            && self.question.grants().contains(wanted)
    }

    pub fn approval(&self) -> Approval {
        let Question { asker, subject, tool, arguments, items, call_id, .. } = self.question.clone();
        let (kind, host, warning) = match subject {
            Subject::Items => (ApprovalKind::Item, None, WORKSPACE_WARNING),
            Subject::Host(host) => (ApprovalKind::Host, Some(host), WORKSPACE_WARNING),
            Subject::Secret => (ApprovalKind::Secret, None, SECRET_WARNING),
            Subject::Tools { .. } => (ApprovalKind::Tools, None, TOOLS_WARNING),
            Subject::Permission => (ApprovalKind::Permission, None, PERMISSION_WARNING),
            Subject::Push(_) => (ApprovalKind::Push, None, PUSH_WARNING),
        };
        let request = ApprovalRequest {
            principal: asker.principal,
            token_name: asker.token_name,
            profile: asker.profile,
            tool,
            arguments: arguments.unwrap_or_default(),
            items,
            host,
            push: self.question.push().cloned(),
            warning: warning.to_owned(),
            allowed: if let State::Allowed(how) = self.state { Some(how) } else { None },
            expires_at: self.lapses_at,
        };
        let (id, created_at, workspace) = (self.id, self.created_at, asker.workspace);
        Approval { id, kind, created_at, call_id, workspace, change: None, request: Some(request) }
    }

    /// An audit entry with everything that the owner was shown.
    pub fn entry(&self, kind: &'static str, origin: Origin) -> Entry {
        let mut entry = self.short_entry(kind, origin).payload(json!(self.approval()).to_string());
        if let State::Allowed(how) = self.state {
            entry.facts["allowed"] = json!(how);
        }
        entry
    }

    pub fn short_entry(&self, kind: &'static str, origin: Origin) -> Entry {
        let origin = Origin { workspace: self.question.asker.origin().workspace, ..origin };
        Entry::new(kind, origin).facts(json!({ "approval": self.id }))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn ticket(id: i64, state: State) -> Ticket {
        let asker = Asker {
            principal: "token:1".into(),
            token_name: None,
            workspace: "/src/a".into(),
            main_worktree: None,
            profile: "default".into(),
        };
        let question = Question {
            asker,
            subject: host("a.test"),
            tool: "terminal_run".into(),
            arguments: None,
            digest: [0; 32],
            items: Vec::new(),
            call_id: None,
        };
        Ticket { id, created_at: Time(0), lapses_at: Time(1000), state, question }
    }

    fn host(text: &str) -> Subject {
        Subject::Host(text.to_owned().try_into().unwrap())
    }

    #[test]
    fn once_binds_to_the_whole_request_and_a_span_to_the_asker_and_the_host() {
        let timed = ticket(1, State::Allowed(Allowance::Timed));
        let judge = |change: fn(&mut Question)| {
            let mut question = timed.question.clone();
            change(&mut question);
            (question.is_same_as(&timed.question), timed.covers(&question.asker, &question.grants()[0]))
        };
        assert_eq!(judge(|question| question.call_id = Some(2)), (true, true));
        assert_eq!(judge(|question| question.digest[31] = 1), (false, true));
        assert_eq!(judge(|question| question.tool = "code_execute".into()), (false, true));
        assert_eq!(judge(|question| question.subject = host("a.test:22")), (false, false));
        assert_eq!(judge(|question| question.asker.principal = "token:2".into()), (false, false));
        assert_eq!(judge(|question| question.asker.workspace = "/src/a/b".into()), (false, false));
        assert_eq!(judge(|question| question.asker.profile = "other".into()), (false, false));
        for state in [State::Pending, State::Allowed(Allowance::Once), State::Denied] {
            assert!(!ticket(1, state).covers(&timed.question.asker, &timed.question.grants()[0]));
        }
    }
}
