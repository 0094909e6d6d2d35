//! The tools of a hosted server that agents may be shown. The first that it offers are taken as they are. After
//! that a new or changed one waits for the owner, since a description is an instruction to a model.

use habitat_api::{Digest, Fault, Json, ToolInfo};
use habitat_store::{Batch, tables};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Approvals;
use super::ticket::{Question, State, Subject, Ticket};
use super::tickets::Tickets;
use super::waiting::OwnerAnswer;
use crate::audit::Entry;

/// Earlier versions are remembered, for a server that differs from one workspace to the next.
const MOST_REMEMBERED: usize = 1024;

/// A row of `settings`, beside the sections.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Approved {
    pub tools: Vec<ToolInfo>,
    /// A digest of the server's settings when it offered these tools.
    pub settings: Digest,
    /// The digest of each approved version of a tool, newest first.
    digests: Vec<Digest>,
}

impl Approvals {
    /// `None` until the server has first been started. A damaged row approves nothing.
    pub async fn approved_tools(&self, server: &str) -> Result<Option<Approved>, Fault> {
        let sealed = tables::settings::get(&self.store, &key(server)).await?;
        Ok(sealed.map(|sealed| self.audit.key.open_json(&place(server), &sealed).unwrap_or_default()))
    }

    /// `Pending` or `Denied` if the server's tools have changed. `None` if its approved tools may be used.
    pub async fn tools_request(&self, server: &str) -> Result<Option<OwnerAnswer>, Fault> {
        Ok(self.lock().await?.values().find(|ticket| offered(ticket, server).is_some()).map(answer_of))
    }

    pub async fn drop_tools_request(&self, server: &str) -> Result<(), Fault> {
        self.withdraw_all(|ticket| offered(ticket, server).is_some()).await
    }

    /// Judges what a server has just offered, and asks the owner if need be. Nobody waits for the answer.
    pub async fn check_tools(
        &self,
        server: &str,
        settings: Digest,
        tools: &[ToolInfo],
        question: Question,
    ) -> Result<OwnerAnswer, Fault> {
        let (mut tickets, digests) = (self.lock().await?, self.digests_of(tools));
        let approved = self.approved_tools(server).await?;
        let is_new = |digest| approved.as_ref().is_some_and(|approved| !approved.digests.contains(digest));
        let is_asked =
            |ticket: &&Ticket| offered(ticket, server).is_some_and(|asked| self.digests_of(asked) == digests);
        if let Some(ticket) = tickets.values().find(is_asked) {
            return Ok(answer_of(ticket));
        }
        self.remove_all(&mut tickets, "approval.withdrawn", |ticket| offered(ticket, server).is_some())
            .await?;
        let new = Vec::from_iter(tools.iter().zip(&digests).filter(|(_, digest)| is_new(digest)));
        let old = approved.unwrap_or_default();
        if new.is_empty() {
            if old.settings != settings || old.tools != tools {
                let entry =
                    Entry::new("server.tools", question.asker.origin()).facts(json!({ "server": server }));
                let entry = entry.payload(json!(tools).to_string());
                self.audit
                    .record(entry, |batch| {
                        self.write_tools(server, tools, Approved { settings, ..old }, batch)
                    })
                    .await?;
            }
            return Ok(OwnerAnswer::Allowed);
        }
        let among =
            |all: &[ToolInfo], one: &ToolInfo| all.iter().find(|other| other.name == one.name).cloned();
        let changes = new.iter().map(|(tool, _)| json!({ "before": among(&old.tools, tool), "after": tool }));
        let removed = old.tools.iter().filter(|tool| among(tools, tool).is_none()).map(|tool| &tool.name);
        let arguments = json!({ "server": server, "changes": Vec::from_iter(changes), "removed": Vec::from_iter(removed) });
        let subject = Subject::Tools { server: server.to_owned(), tools: tools.to_vec() };
        let question = Question { subject, arguments: Some(Json(arguments)), digest: settings, ..question };
        self.file_request(&mut tickets, &question).await.map(OwnerAnswer::Pending)
    }

    pub(super) async fn approve_tools(
        &self,
        tickets: &mut Tickets,
        ticket: &Ticket,
        entry: Entry,
    ) -> Result<(), Fault> {
        let Subject::Tools { server, tools } = &ticket.question.subject else { return Ok(()) };
        let old = Approved {
            settings: ticket.question.digest,
            ..self.approved_tools(server).await?.unwrap_or_default()
        };
        self.remove(tickets, ticket.id, entry, |batch| self.write_tools(server, tools, old, batch)).await
    }

    fn write_tools(&self, server: &str, tools: &[ToolInfo], old: Approved, batch: &mut Batch) {
        let mut digests = self.digests_of(tools);
        let earlier = old.digests.into_iter().filter(|digest| !digests.contains(digest));
        digests.extend(Vec::from_iter(earlier.take(MOST_REMEMBERED)));
        let approved = Approved { tools: tools.to_vec(), settings: old.settings, digests };
        tables::settings::put(&key(server), self.audit.key.seal_json(&place(server), &approved), batch);
    }

    fn digests_of(&self, tools: &[ToolInfo]) -> Vec<Digest> {
        let digest = |tool| {
            let mut tool = json!(tool);
            tool.sort_all_objects();
            self.audit.key.sign(&[b"tool", tool.to_string().as_bytes()])
        };
        tools.iter().map(digest).collect()
    }
}

pub fn forget_tools(server: &str, batch: &mut Batch) {
    tables::settings::delete(&key(server), batch);
}

fn offered<'a>(ticket: &'a Ticket, by: &str) -> Option<&'a [ToolInfo]> {
    match &ticket.question.subject {
        Subject::Tools { server, tools } if server == by => Some(tools),
        _ => None,
    }
}

fn answer_of(ticket: &Ticket) -> OwnerAnswer {
    if ticket.state == State::Pending { OwnerAnswer::Pending(ticket.id) } else { OwnerAnswer::Denied }
}

fn key(server: &str) -> String {
    format!("mcp_tools.{server}")
}

fn place(server: &str) -> String {
    format!("settings {}", key(server))
}
