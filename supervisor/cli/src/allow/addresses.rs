//! The addresses of a host that are not public. Whoever controls a name can point it at the owner's own network, so the
//! broker connects only to those that the owner has seen.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::ensure;
use habitat_api::network::{Endpoint, PinnedAddress, is_public};
use habitat_api::{AddGrant, Grant, ListGrants, RemoveGrant};

use crate::session::Session;
use crate::{keyboard, print};

/// A grant must also work without a network.
const LOOKUP: Duration = Duration::from_secs(5);

/// `None` if the name does not resolve now.
pub async fn private(host: &Endpoint) -> Option<BTreeSet<IpAddr>> {
    if host.is_wildcard() || host.address().is_some() || host.is_loopback() {
        return None;
    }
    let lookup = tokio::time::timeout(LOOKUP, tokio::net::lookup_host((host.host.as_str(), host.port)));
    let found = lookup.await.ok()?.ok()?;
    Some(found.map(|found| found.ip()).filter(|address| !is_public(*address)).collect())
}

/// [`private`], once the owner has confirmed those addresses.
pub async fn confirm(host: &Endpoint, yes: bool) -> anyhow::Result<Option<BTreeSet<IpAddr>>> {
    let Some(local) = private(host).await else { return Ok(None) };
    if local.is_empty() {
        return Ok(Some(local));
    }
    let listed = Vec::from_iter(local.iter().map(IpAddr::to_string)).join(" and ");
    let is_this_machine = local.iter().any(|address| reaches_this_machine(address.to_canonical()));
    let place = if is_this_machine { "this machine or its own link" } else { "a private network" };
    print::notice(format_args!(
        "{} is at {listed}, on {place}; the grant holds for no other private address",
        host.host
    ));
    if !yes && keyboard::is_interactive() {
        ensure!(keyboard::confirm("Let jails connect there?").await?, "not granted");
    } else {
        ensure!(
            yes || !is_this_machine,
            "not granted: this needs your confirmation; run it in a terminal, or add --yes"
        );
    }
    Ok(Some(local))
}

/// A cloud's metadata service, which hands out credentials, has such an address too.
fn reaches_this_machine(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || address.is_loopback() || address.is_unspecified()
}

/// Replaces the host's earlier addresses.
pub async fn pin(session: &Session, host: &Endpoint, mut addresses: BTreeSet<IpAddr>) -> anyhow::Result<()> {
    for grant in session.ask(ListGrants {}).await?.items {
        if matches!(&grant, Grant::Address(old) if old.host == *host && !addresses.remove(&old.address)) {
            session.ask(RemoveGrant(grant)).await?;
        }
    }
    for address in addresses {
        session.ask(AddGrant(Grant::Address(PinnedAddress { host: host.clone(), address }))).await?;
    }
    Ok(())
}
