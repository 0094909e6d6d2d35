//! Turns what was found into steps, each with whose word it rests on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use habitat_api::Grant;
use habitat_api::network::{Endpoint, HTTPS_PORT, SSH_PORT};
use serde::Serialize;

use super::found::{Found, Host, Login, Purpose, Serves};
use super::project::GROUPS;

pub struct Step {
    pub action: Action,
    pub source: String,
    /// The owner's own settings name it. Anything else is only proposed.
    pub is_owners: bool,
    pub is_done: bool,
}

pub enum Action {
    Allow {
        host: Host,
        private: BTreeSet<IpAddr>,
    },
    /// `stored` is the item that an earlier run has made.
    Store {
        login: Login,
        is_attached: bool,
        stored: Option<i64>,
        private: BTreeSet<IpAddr>,
    },
    Trust(PathBuf),
    Import(PathBuf),
}

/// A step as it is shown. It has no secret.
#[derive(Serialize)]
pub struct Shown {
    pub kind: &'static str,
    pub target: String,
    pub effect: String,
    pub source: String,
    pub proposed: bool,
    pub done: bool,
}

impl Host {
    pub fn grant(&self) -> Grant {
        let host = self.endpoint.clone();
        if self.serves == Serves::Packages { Grant::Download(host) } else { Grant::Host(host) }
    }
}

/// `remotes` are the names of the hosts that the repository's remotes are at.
pub fn steps(mut owners: Found, project: Found, remotes: &[String]) -> Vec<Step> {
    // The files of a public registry are at another of its hosts.
    for host in owners.hosts.clone() {
        owners.source.clone_from(&host.source);
        let group =
            GROUPS.iter().filter(|group| group.hosts[0] == host.endpoint.host).flat_map(|group| group.hosts);
        group.for_each(|name| {
            owners.add_host(Endpoint { host: (*name).to_owned(), port: HTTPS_PORT }, Serves::Packages, None)
        });
    }
    let is_named_in = |found: &Found, login: &Login| {
        found.hosts.iter().any(|host| login.hosts.iter().any(|own| own.host == host.endpoint.host))
    };
    // The project's files can only narrow what the owner's settings give.
    let attaches = |login: &Login| match login.purpose {
        Purpose::Packages => true,
        Purpose::Git => remotes.is_empty() || is_named_in(&project, login) || is_named_in(&owners, login),
        Purpose::Unknown => {
            is_named_in(&owners, login) || login.hosts.iter().any(|host| remotes.contains(&host.host))
        }
        Purpose::Other => false,
    };
    let attached = Vec::from_iter(owners.logins.iter().map(attaches));
    let for_git = owners.logins.iter().zip(&attached).filter(|(login, is_attached)| {
        **is_attached
            && (login.purpose == Purpose::Git
                || login.purpose == Purpose::Unknown
                    && login.hosts.iter().any(|host| remotes.contains(&host.host)))
    });
    // These items open their hosts, and a rule for downloads would stop a push there. Git's ssh remotes then go over HTTPS.
    let opened = Vec::from_iter(for_git.flat_map(|(login, _)| login.hosts.clone()));
    let is_open = |host: &Endpoint| {
        opened.iter().any(|open| {
            open == host || open.host == host.host && (open.port, host.port) == (HTTPS_PORT, SSH_PORT)
        })
    };

    let mut steps = Vec::<Step>::new();
    let step = |action, source: &str, is_owners| Step {
        action,
        source: source.to_owned(),
        is_owners,
        is_done: false,
    };
    let hosts =
        owners.hosts.iter().map(|host| (host, true)).chain(project.hosts.iter().map(|host| (host, false)));
    for (host, is_owners) in hosts.filter(|(host, _)| !is_open(&host.endpoint)) {
        if !steps.iter().any(
            |step| matches!(&step.action, Action::Allow { host: known, .. } if known.grant() == host.grant()),
        ) {
            steps.push(step(
                Action::Allow { host: host.clone(), private: BTreeSet::new() },
                &host.source,
                is_owners,
            ));
        }
    }
    for (login, is_attached) in owners.logins.into_iter().zip(attached) {
        let source = login.source.clone();
        // A project that names the host of some password must not get that password by doing so.
        let is_owners = !(is_attached
            && login.purpose == Purpose::Unknown
            && !owners.hosts.iter().any(|host| login.hosts.contains(&host.endpoint)));
        steps.push(step(
            Action::Store { login, is_attached, stored: None, private: BTreeSet::new() },
            &source,
            is_owners,
        ));
    }
    steps.iter_mut().for_each(|step| step.is_owners &= !owners.unsure.contains(&step.source));
    steps
}

impl Step {
    pub fn shown(&self) -> Shown {
        let at = |private: &BTreeSet<IpAddr>| match private.is_empty() {
            true => String::new(),
            false => format!(
                ", at the private address {}",
                Vec::from_iter(private.iter().map(IpAddr::to_string)).join(" and ")
            ),
        };
        let (kind, target, effect) = match &self.action {
            Action::Allow { host, private } => {
                let effect = match host.serves {
                    Serves::Packages => "downloads only",
                    Serves::Git => "git, and any other request",
                    Serves::Tools => "an MCP server",
                };
                let here = if host.endpoint.is_loopback() { ", on this machine" } else { "" };
                ("host", host.endpoint.to_string(), format!("{effect}{here}{}", at(private)))
            }
            Action::Store { login, is_attached, private, .. } => {
                let effect = match (is_attached, login.hosts.is_empty()) {
                    (true, _) => "brokered; every command in this workspace can use it, and none can read it",
                    (false, false) => "brokered; you are asked when an agent names it",
                    (false, true) => {
                        "a command that gets it can read it; you are asked when an agent names it"
                    }
                };
                ("item", login.title(), format!("{effect}{}", at(private)))
            }
            Action::Trust(file) => (
                "authority",
                file.display().to_string(),
                "trusted in every workspace, by `network.ca_file`".to_owned(),
            ),
            Action::Import(file) => {
                ("file", file.display().to_string(), "its variables become this workspace's items".to_owned())
            }
        };
        Shown {
            kind,
            target,
            effect,
            source: self.source.clone(),
            proposed: !self.is_owners,
            done: self.is_done,
        }
    }
}
