//! The profiles as the owner is shown them.

use std::path::Path;

use habitat_api::network::HostRule;
use habitat_api::tools::TOOLS;
use habitat_api::{Context, ResolvedHost, ResolvedProfile};

use super::paths::OwnerPath;
use super::{Profile, Profiles};

impl Profiles {
    pub fn resolved(&self, owner_home: &Path) -> Vec<ResolvedProfile> {
        let all = std::iter::once(&self.default).chain(self.others.values());
        all.map(|profile| self.resolve(profile, owner_home)).collect()
    }

    /// All of them, with the workspace's own first.
    pub fn names_for(&self, context: &Context) -> Vec<String> {
        let own = &self.for_workspace(context).name;
        let all = std::iter::once(&self.default).chain(self.others.values());
        let mut names = Vec::from_iter(all.map(|profile| profile.name.clone()));
        names.sort_by_key(|name| name != own);
        names
    }

    fn resolve(&self, profile: &Profile, owner_home: &Path) -> ResolvedProfile {
        let absolute = |paths: &[OwnerPath]| paths.iter().map(|path| path.absolute(owner_home)).collect();
        let folders = self.workspaces.iter().filter(|(_, name)| *name == profile.name);
        let (tools, denied_tools) =
            TOOLS.iter().map(|tool| tool.name.to_owned()).partition(|tool| profile.allows_tool(tool));
        let network = profile.network(owner_home);
        let host = |rule: HostRule| ResolvedHost {
            host: rule.endpoint.to_string(),
            methods: rule.methods,
            paths: rule.paths,
            push: rule.push,
            connect: rule.connect.map(|endpoint| endpoint.authority(0)),
        };
        ResolvedProfile {
            name: profile.name.clone(),
            worker: profile.worker.kind.to_string(),
            workspaces: folders.map(|(folder, _)| folder.absolute(owner_home)).collect(),
            tools,
            denied_tools,
            read: absolute(&profile.read),
            write: absolute(&profile.write),
            hide: profile.hide.clone(),
            env: profile.env.iter().map(|(name, _)| name.clone()).collect(),
            pass_env: profile.pass_env.clone(),
            devices: profile.devices.clone(),
            secrets_allow: profile.secrets.allow.clone(),
            secrets_ask: profile.secrets.ask.clone(),
            secrets_deny: profile.secrets.deny.clone(),
            secrets_attach: profile.attach.clone(),
            hosts: network.rules.into_iter().map(host).collect(),
            asks_for_hosts: network.asks,
            host_ports: network.host_ports,
            host_sockets: network.host_sockets,
            publish: network.publish.iter().map(|port| format!("{}:{}", port.host, port.jail)).collect(),
            checkpoints: profile.has_checkpoints,
            memory_mb: profile.limits.memory_mb,
            processes: profile.limits.processes,
            tmp_mb: profile.limits.tmp_mb,
            calls_per_minute: profile.calls_per_minute,
        }
    }
}
