//! A call on its way to a launch.

use std::path::{Path, PathBuf};

use habitat_api::{AskedItem, Code, Fault, Json};
use habitat_policy::principal::{Origin, Principal};
use habitat_policy::profiles::Profile;
use serde_json::json;
use tokio::time::Instant;

use crate::approvals::{Asker, Question, Subject};
use crate::audit::Entry;
use crate::caller::Caller;
use crate::conversations::Conversation;
use crate::data_key::DataKey;

pub struct Call<'a> {
    pub who: &'a Principal,
    /// As it was when the call arrived. [`super::Authorizer`] reads it again.
    pub profile: &'a Profile,
    pub info: CallInfo,
    pub caller: &'a mut Caller,
    pub arrived: Instant,
}

/// What the audit and the owner are told about a call.
pub struct CallInfo {
    pub tool: String,
    pub profile: String,
    /// It must be masked before it is recorded or shown.
    pub input: Json,
    pub origin: Origin,
    pub token_name: Option<String>,
    pub main_worktree: Option<PathBuf>,
}

/// Why a call has not started.
#[derive(Clone)]
pub enum NotStarted {
    Fault(Fault),
    /// The owner has not answered yet. `text` tells the caller how to go on.
    Pending {
        approval_id: i64,
        text: String,
    },
}

impl<'a> Call<'a> {
    pub fn new(
        who: &'a Principal,
        profile: &'a Profile,
        tool: &str,
        input: Json,
        caller: &'a mut Caller,
    ) -> Self {
        Self {
            who,
            profile,
            info: CallInfo::new(who, &profile.name, tool, input),
            caller,
            arrived: Instant::now(),
        }
    }
}

impl CallInfo {
    pub fn new(who: &Principal, profile: &str, tool: &str, input: Json) -> Self {
        Self {
            tool: tool.to_owned(),
            profile: profile.to_owned(),
            input,
            origin: who.origin(),
            token_name: who.token_name.clone(),
            main_worktree: who.context.main_worktree(),
        }
    }

    pub fn in_conversation(mut self, conversation: &Conversation) -> Self {
        self.origin.conversation = Some(conversation.id.clone());
        self
    }

    /// A question about this call, still without a subject or arguments to show. Call it before the input is masked,
    /// since an answer must be bound to the real arguments.
    pub fn question(&self, key: &DataKey, workspace: &Path) -> Question {
        let asker = Asker {
            principal: self.origin.principal.clone(),
            token_name: self.token_name.clone(),
            workspace: workspace.to_owned(),
            main_worktree: self.main_worktree.clone(),
            profile: self.profile.clone(),
        };
        Question {
            asker,
            subject: Subject::Items,
            tool: self.tool.clone(),
            arguments: None,
            digest: key.sign(&[b"arguments", self.input.0.to_string().as_bytes()]),
            items: Vec::new(),
            call_id: None,
        }
    }

    pub(crate) fn entry(&self, items: &[AskedItem]) -> Entry {
        let items = Vec::from_iter(items.iter().map(|item| item.id));
        let facts = json!({ "tool": self.tool, "profile": self.profile, "items": items });
        Entry::new("call", self.origin.clone()).facts(facts).payload(self.input.0.to_string())
    }
}

impl From<Fault> for NotStarted {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<NotStarted> for Fault {
    fn from(reason: NotStarted) -> Self {
        match reason {
            NotStarted::Fault(fault) => fault,
            NotStarted::Pending { text, .. } => Code::Conflict.because(text),
        }
    }
}
