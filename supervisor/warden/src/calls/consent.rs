//! A tool call that needs the owner's consent before it starts.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use habitat_api::{AskedItem, Code, Fault, Json, ToolResult};
use serde_json::json;
use tokio::time::Instant;

use super::{Asked, may_not_use};
use crate::approvals::{Asker, Heard, Question, Subject, WAIT, how_to_go_on};
use crate::connections::Caller;
use crate::conversations::{Conversation, job_of};
use crate::principal::Principal;
use crate::profiles::{Profile, Profiles};
use crate::secrets::Secrets;
use crate::warden::Warden;

/// Who makes a tool call, and since when they wait for it.
#[derive(Clone, Copy)]
pub struct Calling<'a> {
    pub who: &'a Principal,
    pub profile: &'a Profile,
    pub conversation: &'a Rc<Conversation>,
    pub since: Instant,
}

impl Calling<'_> {
    /// The same profile as `profiles` have it, since what the owner has changed while being asked counts.
    pub fn profile_anew<'p>(&self, profiles: &'p Profiles, tool: &str) -> Result<&'p Profile, Fault> {
        let profile = self.who.profile(profiles, Some(&self.profile.name))?;
        let is_allowed = profile.allows_tool(tool) && self.conversation.allows_tool(profiles, tool);
        if is_allowed { Ok(profile) } else { Err(may_not_use(tool)) }
    }
}

impl Warden {
    /// About the items that are added to it, and with nothing to show yet. `asked` must not be masked.
    pub fn question(&self, asked: &Asked, workspace: &Path) -> Question {
        let asker = Asker {
            principal: asked.origin.principal.clone(),
            token_name: asked.token_name.clone(),
            workspace: workspace.to_owned(),
            profile: asked.profile.clone(),
        };
        Question {
            asker,
            subject: Subject::Items,
            tool: asked.tool.clone(),
            arguments: None,
            digest: self.audit.key.sign(&[b"arguments", asked.input.0.to_string().as_bytes()]),
            items: Vec::new(),
            call_id: None,
        }
    }

    /// `None` if the call may have `items`. Otherwise its result, which says that approval is pending.
    pub async fn consent_to_items(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        secrets: &Secrets,
        caller: &mut Caller,
    ) -> Result<Option<ToolResult>, Fault> {
        let items = &secrets.unapproved;
        let question = Question { items: items.clone(), ..self.question(asked, calling.who.workspace()?) };
        if self.use_answer(&question).await? {
            return Ok(None);
        }
        let name = |item: &AskedItem| {
            if secrets.unlisted.contains(&item.id) {
                format!("item {}", item.id)
            } else {
                format!("{:?}", item.title)
            }
        };
        let titles = Vec::from_iter(items.iter().map(name)).join(", ");
        match self.wait_for_owner(calling, asked, question, caller).await? {
            Heard::Allowed => Ok(None),
            Heard::Pending(id) => {
                let text = format!(
                    "pending: {titles} needs the owner's approval, so nothing has run; {}",
                    how_to_go_on(id)
                );
                self.pending(calling, asked, id, text).await.map(Some)
            }
            _ => Err(Code::Conflict
                .because(format!("blocked: the owner has denied this call the use of {titles}"))),
        }
    }

    /// It holds no slot and no runner meanwhile. A revoked token's conversations are closed.
    pub(super) async fn wait_for_owner(
        &self,
        calling: &Calling<'_>,
        asked: &Asked,
        question: Question,
        caller: &mut Caller,
    ) -> Result<Heard, Fault> {
        let masked = self.mask(calling.who, calling.profile, asked, asked.input.clone()).await?;
        let question = Question { arguments: Question::shown(&masked), ..question };
        let gone = async { caller.unless_gone(calling.conversation.closed()).await.unwrap_or_default() };
        let request = Cell::new(None);
        let heard = self.ask_owner(question, calling.since + WAIT, gone, |id| request.set(Some(id))).await;
        // A client may come again with the same call. A job's agent that has ended will not.
        if let (Err(_), Some(id), Some(_)) = (&heard, request.get(), job_of(&calling.conversation.id)) {
            self.abandon_request(id).await;
        }
        heard
    }

    pub async fn pending(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        approval_id: i64,
        text: String,
    ) -> Result<ToolResult, Fault> {
        let call_id = self.record_unrun(calling.who, calling.profile, asked, "pending", &text).await?;
        let result = Json(json!({ "status": "pending", "approval_id": approval_id, "error": text }));
        Ok(ToolResult { call_id, is_error: true, text, result })
    }
}
