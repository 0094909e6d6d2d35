//! Resolves the parts of a setting that the warden needs for a decision: a folder or a host. Runners resolve the rest.

use habitat_api::Fault;
use habitat_api::network::{Endpoint, HTTP_PORT, HTTPS_PORT, HostRule, Network};
use habitat_policy::faults::blocked;
use habitat_policy::references::{Piece, parse_references};

use super::Settings;

const ENDS_OF_HOST: [char; 3] = ['/', '?', '#'];

/// Whether this start of an address reaches past its host.
pub fn has_host(start: &str) -> bool {
    start.split_once("://").is_some_and(|(_, rest)| rest.contains(ENDS_OF_HOST))
}

pub fn server_of(address: &str) -> Result<Endpoint, String> {
    let address = address.to_ascii_lowercase();
    let (port, rest) = match address.split_once("://") {
        Some(("https", rest)) => (HTTPS_PORT, rest),
        Some(("http", rest)) => (HTTP_PORT, rest),
        _ => return Err("an address must start with https:// or http://".to_owned()),
    };
    let host = rest.split(ENDS_OF_HOST).next().unwrap_or_default();
    if host.contains(['@', '*']) {
        return Err(
            "an address must name one host, with no account; give that in an Authorization header".to_owned()
        );
    }
    Endpoint::parse(host, port)
}

impl Settings {
    /// Fills in `env()`, in a setting that is no secret. `what` names it in an error.
    pub async fn plain_text(&self, what: &str, text: &str) -> Result<String, Fault> {
        self.plain_start(what, text, |_| false).await
    }

    /// Lets a call reach the host of `url`. A rule of its profile for that host still decides.
    pub async fn open_address(&self, url: &str, network: &mut Network, source: &str) -> Result<(), Fault> {
        let start = self.plain_start("an address's host", url, has_host).await?;
        match server_of(&start).map_err(|problem| blocked(&problem))? {
            local if local.is_loopback() => network.host_ports.push(local.port),
            remote => network.rules.push(HostRule { is_item_host: true, ..HostRule::whole(remote, source) }),
        }
        Ok(())
    }

    async fn plain_start(
        &self,
        what: &str,
        text: &str,
        is_enough: impl Fn(&str) -> bool,
    ) -> Result<String, Fault> {
        let mut plain = String::new();
        for piece in parse_references(text).map_err(blocked)? {
            match piece {
                _ if is_enough(&plain) => break,
                Piece::Text(text) => plain += text,
                Piece::Env(name) => {
                    plain.extend(self.supervisor.read_variables(vec![name.to_owned()], None).await?)
                }
                Piece::Vault { .. } => {
                    return Err(blocked(&format!(
                        "{what} cannot come from the vault; write it out, or use env()"
                    )));
                }
            }
        }
        Ok(plain)
    }
}
