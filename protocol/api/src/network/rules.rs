//! All that a call may reach, and which rule decides for a host.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Endpoint, PinnedAddress};

/// The `source` of the rules of a grant for downloads.
pub const FOR_DOWNLOADS: &str = "`anima init` granted downloads from it";

/// A call's network access. The default allows nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Network {
    pub rules: Vec<HostRule>,
    /// The host's ports, on the jail's loopback.
    pub host_ports: Vec<u16>,
    pub host_sockets: Vec<PathBuf>,
    pub publish: Vec<Published>,
    /// The call takes these host ports as it starts, or fails. It takes any other only while it listens.
    pub must_publish: Vec<u16>,
    pub pinned: Vec<PinnedAddress>,
    /// The owner is asked about a host that no rule covers.
    pub asks: bool,
    /// The owner is asked about a push that may drop commits of a remote's default branch.
    pub asks_about_pushes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HostRule {
    pub endpoint: Endpoint,
    /// In upper case. `None` allows any.
    pub methods: Option<Vec<String>>,
    /// Patterns in which `*` stands for anything. `None` allows any.
    pub paths: Option<Vec<String>>,
    /// Such patterns for the refs that git may push. `None` allows any.
    pub push: Option<Vec<String>>,
    /// An endpoint to dial instead. Its address is not checked.
    pub connect: Option<Endpoint>,
    /// The rule comes from a vault item. It must not widen what another rule has narrowed.
    pub is_item_host: bool,
    /// Where the rule comes from, for `anima why`.
    pub source: String,
}

/// The jail's port, on the host's loopback.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub host: u16,
    pub jail: u16,
}

impl Published {
    pub const FORM: &str = "PORT or HOST_PORT:JAIL_PORT, each from 1 to 65535";

    pub fn parse(text: &str) -> Option<Self> {
        let (host, jail) = text.split_once(':').unwrap_or((text, text));
        Some(Self { host: parse_port(host)?, jail: parse_port(jail)? })
    }
}

pub fn parse_port(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|port| *port != 0)
}

impl HostRule {
    /// Allows every request.
    pub fn whole(endpoint: Endpoint, source: impl Into<String>) -> Self {
        Self {
            endpoint,
            methods: None,
            paths: None,
            push: None,
            connect: None,
            is_item_host: false,
            source: source.into(),
        }
    }

    /// For the owner's own grant, which alone may name a port of this machine.
    pub fn granted(endpoint: Endpoint, source: &str) -> Self {
        Self { connect: endpoint.is_loopback().then(|| endpoint.clone()), ..Self::whole(endpoint, source) }
    }

    /// Whether the broker serves it on the jail's loopback, as it would any other host.
    pub fn is_for_this_machine(&self) -> bool {
        self.endpoint.is_loopback() && self.connect.is_some()
    }

    pub fn narrows(&self) -> bool {
        self.methods.is_some() || self.paths.is_some() || self.push.is_some()
    }

    fn rank(&self) -> (bool, bool, usize) {
        (!self.is_item_host, !self.endpoint.is_wildcard(), self.endpoint.host.len())
    }
}

impl Network {
    /// The most specific rules for `target`. A request must match one of them, so an empty list denies all.
    pub fn deciding(&self, target: &Endpoint) -> Vec<&HostRule> {
        let covering = self.rules.iter().filter(|rule| rule.endpoint.covers(target));
        let best = covering.clone().map(HostRule::rank).max();
        covering.filter(|rule| Some(rule.rank()) == best).collect()
    }

    pub fn ports_of(&self, host: &str) -> BTreeSet<u16> {
        let endpoints = self.rules.iter().map(|rule| &rule.endpoint);
        endpoints.filter(|endpoint| endpoint.covers_host(host)).map(|endpoint| endpoint.port).collect()
    }

    /// Whether any host beyond this machine may be dialled.
    pub fn reaches_outside(&self) -> bool {
        self.asks || !self.rules.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        !self.reaches_outside()
            && self.host_ports.is_empty()
            && self.host_sockets.is_empty()
            && self.publish.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_rule_decides_and_an_items_only_where_there_is_no_other() {
        let endpoint = |text| Endpoint::parse(text, 443).unwrap();
        let rule = |text, source: &str| HostRule {
            is_item_host: source == "item",
            ..HostRule::whole(endpoint(text), source)
        };
        let rules = vec![
            rule("*.a.test", "wide"),
            rule("*.api.a.test", "closer"),
            rule("b.a.test", "exact"),
            rule("b.a.test", "also"),
            rule("c.a.test", "item"),
            rule("d.test:22", "item"),
        ];
        let network = Network { rules, ..Network::default() };
        for (target, sources) in [
            ("x.a.test", "wide"),
            ("x.api.a.test", "closer"),
            ("b.a.test", "exact also"),
            ("c.a.test", "wide"),
            ("d.test:22", "item"),
            ("d.test", ""),
            ("b.a.test:80", ""),
        ] {
            let deciding = network.deciding(&endpoint(target));
            assert_eq!(Vec::from_iter(deciding.iter().map(|rule| rule.source.as_str())).join(" "), sources);
        }
        assert!(Network::default().deciding(&endpoint("a.test")).is_empty());
    }
}
