//! `anima why`. It asks what a call would ask, so the answer cannot drift from what calls get.

use std::rc::Rc;

use habitat_api::network::{Endpoint, HostRule, Network};
use habitat_api::{
    Code, Explain, ExplainHost, Explanation, Fault, HostExplanation, JailKind, OpeningItem, RuleExplanation,
};
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, SecretRule};
use habitat_protocol::call::End;
use habitat_warden::grants::Grants;
use habitat_warden::pipeline::Planner;
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::runners::{Maintenance, Runners};
use habitat_warden::secrets::SecretPlanner;
use habitat_warden::vault::Vault;
use habitat_warden::warden::Warden;

pub struct Explainer {
    machine: Rc<Machine>,
    profiles: Rc<ProfileFiles>,
    vault: Rc<Vault>,
    grants: Rc<Grants>,
    secrets: Rc<SecretPlanner>,
    runners: Rc<Runners>,
    planner: Rc<Planner>,
}

impl Explainer {
    pub fn new(warden: &Warden) -> Rc<Self> {
        Rc::new(Self {
            machine: warden.machine.clone(),
            profiles: warden.profiles.clone(),
            vault: warden.vault.clone(),
            grants: warden.grants.clone(),
            secrets: warden.secrets.clone(),
            runners: warden.runners.clone(),
            planner: warden.planner.clone(),
        })
    }

    pub async fn path(&self, owner: &Principal, explain: Explain) -> Result<Explanation, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = owner.profile(&profiles, explain.profile.as_deref())?;
        let jail = self.planner.jail(owner, profile, Some(&explain.workdir)).await?;
        match self.runners.run_maintenance(jail, Maintenance::Explain(explain.path)).await?.end {
            End::Explained(explanation) => Ok(explanation),
            _ => Err(Code::Unavailable.because("the jail gave no explanation")),
        }
    }

    pub async fn host(
        &self,
        owner: &Principal,
        ExplainHost { host, profile }: ExplainHost,
    ) -> Result<HostExplanation, Fault> {
        let profiles = self.profiles.load().await?;
        let profile = owner.profile(&profiles, profile.as_deref())?;
        if self.machine.jail != Some(JailKind::Full) {
            let rule = "this machine does not give the full jail, and the reduced one has no network";
            return Ok(closed(host, rule, "see `anima doctor`".to_owned()));
        }
        let mut network = self.planner.jail(owner, profile, None).await?.network;
        if host.is_loopback() {
            return Ok(on_the_loopback(host, &network, profile));
        }
        let attached = self.secrets.plan(owner, profile, Some(&[])).await?.rules.into_iter();
        network.rules.extend(attached.map(|rule| HostRule {
            source: format!("{}, which the profile {} attaches", rule.source, profile.name),
            ..rule
        }));
        let items = self.items_that_open(owner, profile, &host).await?;
        Ok(HostExplanation { items, ..by_the_rules(host, &network, profile) })
    }

    async fn items_that_open(
        &self,
        owner: &Principal,
        profile: &Profile,
        host: &Endpoint,
    ) -> Result<Vec<OpeningItem>, Fault> {
        let location = self.grants.location(&owner.context).await?;
        let mut items = self.vault.items_with_hosts().await?;
        items.retain(|item| item.hosts.iter().any(|own| own.covers(host)));
        let usable = items.into_iter().filter_map(|item| {
            let needs_approval = match location.rule(profile, &item) {
                SecretRule::Deny => return None,
                SecretRule::Ask | SecretRule::Unlisted => !location.has_granted(&item),
                SecretRule::Allow => false,
            };
            Some(OpeningItem { id: item.id, title: item.title, needs_approval })
        });
        Ok(usable.collect())
    }
}

fn by_the_rules(host: Endpoint, network: &Network, profile: &Profile) -> HostExplanation {
    let (deciding, allow) = (network.deciding(&host), host.allow_command());
    let Some(first) = deciding.iter().find(|rule| !rule.narrows()).or(deciding.first()) else {
        let ports = Vec::from_iter(network.ports_of(&host.host).iter().map(u16::to_string)).join(", ");
        let mut rule = "no rule names it".to_owned();
        if !ports.is_empty() {
            rule += &format!(" with this port, only with {ports}");
        }
        if network.asks {
            rule += &format!(", so `network.otherwise` in the profile {} has you asked", profile.name);
        }
        return HostExplanation { asks: network.asks, ..closed(host, &rule, allow) };
    };
    let explain = |rule: &&HostRule| RuleExplanation {
        host: rule.endpoint.clone(),
        source: rule.source.clone(),
        methods: rule.methods.clone(),
        paths: rule.paths.clone(),
        push: rule.push.clone(),
        connect: rule.connect.clone(),
    };
    let wildcard = if first.endpoint == host { String::new() } else { format!(", as {}", first.endpoint) };
    HostExplanation {
        target: host,
        allowed: true,
        asks: false,
        rule: format!("{}{wildcard}", first.source),
        rules: deciding.iter().map(explain).collect(),
        items: Vec::new(),
        fix: first.narrows().then(|| {
            format!("for other requests, add to that rule's `methods`, `paths` or `push`; `{allow}` allows them all")
        }),
    }
}

fn on_the_loopback(host: Endpoint, network: &Network, profile: &Profile) -> HostExplanation {
    let fix = format!("anima run --host-port {0}, or `network.host_ports: [{0}]` in a profile", host.port);
    if network.host_ports.contains(&host.port) {
        let rule = format!("`network.host_ports` in the profile {}", profile.name);
        return HostExplanation { allowed: true, fix: None, ..closed(host, &rule, fix) };
    }
    closed(host, "a jail has a loopback of its own, where only its own servers listen", fix)
}

fn closed(target: Endpoint, rule: &str, fix: String) -> HostExplanation {
    HostExplanation {
        target,
        allowed: false,
        asks: false,
        rule: rule.to_owned(),
        rules: Vec::new(),
        items: Vec::new(),
        fix: Some(fix),
    }
}
