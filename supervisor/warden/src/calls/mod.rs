//! A call's way through the warden: it is planned, admitted, committed, launched, followed and answered.

mod admission;
mod clip;
mod command;
mod consent;
mod driver_requests;
mod ending;
mod host_questions;
mod jail_plan;
mod job_call;
mod job_tools;
mod job_work;
mod launch;
mod long_lived_calls;
mod long_lived_request;
mod manage;
mod network;
mod permission;
mod process;
mod queries;
mod run;
mod secret_request;
mod tools;
mod transcript;
mod vault_tools;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::{AskedItem, Json};
use habitat_protocol::call::{Feed, JailPlan, Task};
use serde_json::json;

pub use self::admission::Admission;
pub use self::command::Work;
pub use self::consent::Calling;
use self::jail_plan::{Audience, complete_env};
pub use self::job_call::Beginning;
pub use self::job_work::{Turn, check_prompt, worker_of};
pub use self::launch::is_final;
pub use self::long_lived_calls::{Engagement, LongLivedCall, LongLivedCalls};
pub use self::long_lived_request::{Order, Unanswered};
pub use self::process::Process;
pub use self::tools::may_not_use;
use crate::audit::{Entry, Origin};
use crate::conversations::Conversation;
use crate::profiles::Profile;
use crate::secrets::Secrets;

/// A call as it was asked for, whether or not it may run.
pub struct Asked {
    pub tool: String,
    pub profile: String,
    pub input: Json,
    pub origin: Origin,
    pub token_name: Option<String>,
}

impl Asked {
    fn entry(&self, items: &[AskedItem]) -> Entry {
        let items = Vec::from_iter(items.iter().map(|item| item.id));
        let facts = json!({ "tool": self.tool, "profile": self.profile, "items": items });
        Entry::new("call", self.origin.clone()).facts(facts).payload(self.input.0.to_string())
    }
}

/// A call that may run.
pub struct Launch {
    pub jail: JailPlan,
    pub task: Task,
    pub feed: Feed,
    pub timeout_ms: Option<u64>,
    pub secrets: Secrets,
    pub callers_streams: Vec<OwnedFd>,
    pub conversation: Option<Rc<Conversation>>,
    pub is_background: bool,
    pub beginning: Option<Beginning>,
}

impl Launch {
    /// For a caller that is a program.
    pub fn of(profile: &Profile, work: Work, mut jail: JailPlan, secrets: Secrets) -> Self {
        let Work { task, feed, timeout_ms, is_background, .. } = work;
        let has_terminal =
            matches!(&task, Task::Command { stream_setup, .. } if stream_setup.terminal.is_some());
        complete_env(&mut jail, profile, Audience::Program { has_terminal }, &secrets.plain);
        let (callers_streams, conversation, beginning) = (Vec::new(), None, None);
        Self {
            jail,
            task,
            feed,
            timeout_ms,
            secrets,
            callers_streams,
            conversation,
            is_background,
            beginning,
        }
    }
}
