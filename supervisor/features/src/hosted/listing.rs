//! The hosted tools in a caller's list. They come from the store, so a server is started only to learn them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{Fault, ToolInfo};
use habitat_policy::decision::Action;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, Profiles};
use habitat_warden::caller::Caller;
use habitat_warden::conversations::Conversation;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout_at};

use super::names::as_listed;
use super::{HostedServers, Server, long_lived_name, server_of};

/// Codex gives up on a list after ten seconds. A server that takes longer is in a later one.
const TIMEOUT: Duration = Duration::from_secs(8);
/// Between two attempts at a server that fails.
const PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Discoveries {
    /// By server.
    latest: RefCell<HashMap<String, Rc<Discovery>>>,
    /// The servers that have ended at `initialize`.
    stateless: RefCell<HashSet<String>>,
}

struct Discovery {
    started: Instant,
    ended: SetOnce<()>,
}

impl Discoveries {
    pub(super) fn forget(&self, server: &str) {
        self.latest.borrow_mut().remove(server);
        self.stateless.borrow_mut().remove(server);
    }

    pub(super) fn note_stateless(&self, server: &str) {
        self.stateless.borrow_mut().insert(server.to_owned());
    }

    pub(super) fn is_stateless(&self, server: &str) -> bool {
        self.stateless.borrow().contains(server)
    }
}

impl HostedServers {
    pub async fn list_tools(
        self: &Rc<Self>,
        who: &Principal,
        profiles: &Profiles,
        profile: &Profile,
        conversation: &Rc<Conversation>,
    ) -> Result<Vec<ToolInfo>, Fault> {
        // Habitat's own tools are listed even if the section is damaged.
        let servers = self.servers().await.unwrap_or_default();
        let wanted = Vec::from_iter(servers.iter().filter(|server| {
            let prefix = &server.prefix();
            server.is_enabled()
                && profile.may_allow_tools_of(prefix)
                && conversation.mask().may_allow_tools_of(profiles, prefix)
        }));
        let mut awaited = Vec::new();
        for server in wanted.iter().filter(|_| who.workspace().is_ok()) {
            let is_known = self
                .approvals
                .approved_tools(&server.name)
                .await?
                .is_some_and(|known| known.settings == self.digest_of(server));
            if !is_known && self.approvals.tools_request(&server.name).await?.is_none() {
                awaited.extend(self.begin_discovery(who, profile, conversation, server));
            }
        }
        for discovery in awaited {
            let _goes_on = timeout_at(discovery.started + TIMEOUT, discovery.ended.wait()).await;
        }
        let mut tools = Vec::new();
        for server in wanted {
            if self.approvals.tools_request(&server.name).await?.is_none() {
                let approved =
                    self.approvals.approved_tools(&server.name).await?.unwrap_or_default().tools.into_iter();
                tools.extend(approved.filter(|ToolInfo { name, .. }| {
                    server_of(&servers, name).is_some_and(|owner| owner.name == server.name)
                        && profile.allows_tool(name)
                        && conversation.mask().allows(profiles, name)
                }));
            }
        }
        let mut listed = Vec::new();
        for tool in tools {
            let (full_name, tool) = (tool.name.clone(), as_listed(tool));
            // A name that two tools would have is listed for the one that it calls.
            if self.full_name(&servers, &tool.name).await? == full_name {
                listed.push(tool);
            }
        }
        Ok(listed)
    }

    /// `None` if it is not worth waiting for: a server that has failed must not slow down every list.
    fn begin_discovery(
        self: &Rc<Self>,
        who: &Principal,
        profile: &Profile,
        conversation: &Rc<Conversation>,
        server: &Server,
    ) -> Option<Rc<Discovery>> {
        let has_failed = self.long_lived.last_error(&long_lived_name(&server.name)).is_some();
        let mut all = self.discoveries.latest.borrow_mut();
        let is_recent =
            |last: &&Rc<Discovery>| !last.ended.initialized() || has_failed && last.started.elapsed() < PAUSE;
        let discovery = all.get(&server.name).filter(is_recent).cloned().unwrap_or_else(|| {
            let discovery = Rc::new(Discovery { started: Instant::now(), ended: SetOnce::new() });
            let (hosted, own, who, profile) =
                (self.clone(), discovery.clone(), who.clone(), profile.name.clone());
            let (conversation, server) = (conversation.clone(), server.clone());
            tokio::task::spawn_local(async move {
                let profiles = hosted.profiles.load().await.ok();
                if let Some(profile) = profiles.as_ref().and_then(|profiles| profiles.get(&profile)) {
                    let (_stays, mut caller) = Caller::pair();
                    let action =
                        Action::ListServerTools { prefix: &server.prefix(), mask: conversation.mask() };
                    hosted.discover(&who, profile, &conversation, action, &server, &mut caller).await;
                }
                let _set_only_here = own.ended.set(());
            });
            discovery
        });
        all.insert(server.name.clone(), discovery.clone());
        (!has_failed).then_some(discovery)
    }
}
