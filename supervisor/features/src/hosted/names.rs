//! A hosted tool is approved, audited and ruled on under its full name. Lists have one that model APIs accept.

use habitat_api::tools::{NAME_BYTES, listed_name, name_start};
use habitat_api::{Fault, ToolInfo};

use super::{HostedServers, Server, server_of};

pub(super) fn as_listed(mut tool: ToolInfo) -> ToolInfo {
    let name = listed_name(&tool.name);
    if name != tool.name {
        // The part of the name that was cut may be what tells a model the tool's purpose.
        tool.description =
            format!("{}\n\nIts full name is {}.", tool.description, tool.name).trim().to_owned();
    }
    ToolInfo { name, ..tool }
}

impl HostedServers {
    /// The full name of the tool that is listed as `name`.
    pub(super) async fn full_name(&self, servers: &[Server], name: &str) -> Result<String, Fault> {
        let may_have_it =
            |server: &&Server| name.len() == NAME_BYTES && name.starts_with(name_start(&server.prefix()));
        for server in servers.iter().filter(may_have_it) {
            let approved = self.approvals.approved_tools(&server.name).await?.unwrap_or_default().tools;
            let found = approved.into_iter().map(|tool| tool.name).find(|full| {
                full != name
                    && listed_name(full) == name
                    && server_of(servers, full).is_some_and(|owner| owner.name == server.name)
            });
            if let Some(full) = found {
                return Ok(full);
            }
        }
        Ok(name.to_owned())
    }
}
