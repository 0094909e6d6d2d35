//! The owner's side: how each server is, and what a change to the settings does to it.

use std::rc::Rc;

use habitat_api::{Code, CreateConversation, Fault, HostedServer, ServerProcess, ServerStatus};
use serde_json::Value;
use tokio::time::Instant;

use super::names::as_listed;
use super::{Server, long_lived_name};
use crate::approvals::{Heard, forget_tools};
use crate::calls::Calling;
use crate::connections::Caller;
use crate::principal::Principal;
use crate::store::Batch;
use crate::warden::Warden;

/// The names of servers.
pub struct ServerChanges {
    /// With those that are removed.
    changed: Vec<String>,
    removed: Vec<String>,
}

impl ServerChanges {
    pub fn between(old: &Value, new: &Value) -> Self {
        let names = old.as_object().into_iter().flat_map(|servers| servers.keys());
        let changed = Vec::from_iter(names.filter(|name| old[name] != new[name]).cloned());
        Self { removed: changed.iter().filter(|name| new[name].is_null()).cloned().collect(), changed }
    }

    pub fn forget_the_removed(&self, batch: &mut Batch) {
        self.removed.iter().for_each(|name| forget_tools(name, batch));
    }
}

impl Warden {
    pub async fn apply_server_changes(&self, changes: ServerChanges) -> Result<(), Fault> {
        for server in &changes.changed {
            let name = long_lived_name(server);
            self.long_lived_calls.stop(|long_lived| long_lived.name == name);
            self.long_lived_calls.forget_trouble(&name);
            self.discoveries.forget(server);
        }
        for server in &changes.changed {
            self.drop_tools_request(server).await?;
        }
        Ok(())
    }

    pub async fn list_servers(&self) -> Result<Vec<HostedServer>, Fault> {
        let mut states = Vec::new();
        for server in self.servers().await? {
            states.push(self.state_of(&server).await?);
        }
        Ok(states)
    }

    pub async fn check_server(
        self: &Rc<Self>,
        who: &Principal,
        name: &str,
        mut caller: Caller,
    ) -> Result<HostedServer, Fault> {
        let server = self.servers().await?.into_iter().find(|server| server.name == name);
        let missing = || {
            Code::NotFound.because(format!("there is no server {name:.100?}; `anima mcp list` names them"))
        };
        let server = server.ok_or_else(missing)?;
        if server.is_enabled() {
            let profiles = self.profiles().await?;
            let profile = who.workspace().and_then(|_| who.profile(&profiles, None))?;
            if who.speaks_for_the_owner() && matches!(self.tools_request(name).await?, Some(Heard::Denied)) {
                self.drop_tools_request(name).await?;
            }
            let id = self.create_conversation(who, CreateConversation::default()).await?.conversation_id;
            let visit = self.visit(who, profile, Some(&id))?;
            let calling = Calling { who, profile, conversation: &visit.0, since: Instant::now() };
            self.discover(&calling, &server, &mut caller).await;
            self.close_conversations(|conversation| conversation.id == id).await;
        }
        self.state_of(&server).await
    }

    async fn state_of(&self, server: &Server) -> Result<HostedServer, Fault> {
        let (name, request) = (long_lived_name(&server.name), self.tools_request(&server.name).await?);
        let living = self
            .long_lived_calls
            .named(&name)
            .into_iter()
            .filter(|long_lived| !long_lived.process.has_ended());
        let processes = Vec::from_iter(living.map(|long_lived| ServerProcess {
            call_id: long_lived.process.id,
            workspace: long_lived.process.workspace.clone(),
            conversation_id: long_lived.conversation_id.clone(),
        }));
        let error = self.long_lived_calls.trouble(&name);
        let (status, approval_id) = match request {
            _ if !server.is_enabled() => (ServerStatus::Disabled, None),
            Some(Heard::Pending(id)) => (ServerStatus::AwaitingApproval, Some(id)),
            Some(_) => (ServerStatus::Denied, None),
            None if error.is_some() => (ServerStatus::Failed, None),
            None if processes.is_empty() => (ServerStatus::Idle, None),
            None => (ServerStatus::Running, None),
        };
        Ok(HostedServer {
            name: server.name.clone(),
            transport: if server.url.is_some() { "http" } else { "stdio" }.to_owned(),
            status,
            tools: self
                .approved_tools(&server.name)
                .await?
                .map(|approved| approved.tools.into_iter().map(as_listed).collect()),
            processes,
            error,
            approval_id,
        })
    }
}
