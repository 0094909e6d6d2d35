//! The owner's side: how each server is, and what a change to the settings does to it.

use habitat_api::{Code, CreateConversation, Fault, HostedServer, ServerProcess, ServerStatus};
use habitat_policy::decision::Action;
use habitat_policy::principal::Principal;
use habitat_warden::approvals::OwnerAnswer;
use habitat_warden::caller::Caller;

use super::names::as_listed;
use super::{HostedServers, Server, long_lived_name};
use crate::settings::ServerChanges;

impl HostedServers {
    pub async fn apply_changes(&self, changes: ServerChanges) -> Result<(), Fault> {
        for server in &changes.changed {
            let name = long_lived_name(server);
            self.long_lived.stop(|long_lived| long_lived.name == name);
            self.long_lived.forget_error(&name);
            self.discoveries.forget(server);
        }
        for server in &changes.changed {
            self.approvals.drop_tools_request(server).await?;
        }
        Ok(())
    }

    pub async fn list(&self) -> Result<Vec<HostedServer>, Fault> {
        let mut states = Vec::new();
        for server in self.servers().await? {
            states.push(self.state_of(&server).await?);
        }
        Ok(states)
    }

    pub async fn check(
        &self,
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
            let profiles = self.profiles.load().await?;
            let profile = who.workspace().and_then(|_| who.profile(&profiles, None))?;
            // The owner is not asked about the server's items, in the console as little as in a terminal.
            let who = &who.as_owner().unwrap_or_else(|| who.clone());
            if who.speaks_for_the_owner()
                && matches!(self.approvals.tools_request(name).await?, Some(OwnerAnswer::Denied))
            {
                self.approvals.drop_tools_request(name).await?;
            }
            let id = self.conversations.create(who, CreateConversation::default()).await?.conversation_id;
            let guard = self.conversations.enter(who, profile, Some(&id))?;
            self.discover(who, profile, &guard.0, Action::CheckServer, &server, &mut caller).await;
            self.conversations.close_all(|conversation| conversation.id == id).await;
        }
        self.state_of(&server).await
    }

    async fn state_of(&self, server: &Server) -> Result<HostedServer, Fault> {
        let (name, request) =
            (long_lived_name(&server.name), self.approvals.tools_request(&server.name).await?);
        let living =
            self.long_lived.named(&name).into_iter().filter(|long_lived| !long_lived.process.has_ended());
        let processes = Vec::from_iter(living.map(|long_lived| ServerProcess {
            call_id: long_lived.process.id,
            workspace: long_lived.process.workspace.clone(),
            conversation_id: long_lived.conversation_id.clone(),
        }));
        let error = self.long_lived.last_error(&name);
        let (status, approval_id) = match request {
            _ if !server.is_enabled() => (ServerStatus::Disabled, None),
            Some(OwnerAnswer::Pending(id)) => (ServerStatus::AwaitingApproval, Some(id)),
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
                .approvals
                .approved_tools(&server.name)
                .await?
                .map(|approved| approved.tools.into_iter().map(as_listed).collect()),
            processes,
            error,
            approval_id,
        })
    }
}
