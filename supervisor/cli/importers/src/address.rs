//! What can be read from a login's addresses.

use habitat_api::item::{Item, ItemType};
use habitat_api::limits::HOSTS_PER_ITEM;
use habitat_api::network::{Endpoint, HTTPS_PORT, canonical_host};
use url::Url;

/// The hosts of a login's https addresses, read as a browser reads them. None is a wildcard or a loopback.
pub fn suggested_hosts(item: &Item) -> Vec<Endpoint> {
    let endpoint = |address: &String| {
        let url = Url::parse(address).ok().filter(|url| url.scheme() == "https" && url.port() != Some(0))?;
        Some(Endpoint { host: canonical_host(url.host_str()?)?, port: url.port().unwrap_or(HTTPS_PORT) })
    };
    let addresses = item.url.iter().chain(&item.uris).filter(|_| item.item_type == ItemType::Login);
    let mut hosts = Vec::from_iter(addresses.filter_map(endpoint).filter(|host| !host.is_loopback()));
    hosts.sort();
    hosts.dedup();
    hosts.truncate(HOSTS_PER_ITEM);
    hosts
}

/// What to call an entry that has only its address.
pub fn name_of(address: &str) -> String {
    let url = Url::parse(address).ok();
    url.as_ref().and_then(Url::host_str).unwrap_or(address).to_owned()
}

/// If the address may hold a password or a token before an `@`: the part that is safe to show, which can be empty.
///
/// A URL parser will not do here. People leave out the scheme, and do not escape the `/` or `#` in a password.
pub fn without_credentials(address: &str) -> Option<String> {
    const AUTHORITY_ENDS: [char; 4] = ['/', '\\', '?', '#'];
    let (before, after) = address.rsplit_once('@')?;
    let (scheme, user) = before.split_at(before.find("://").map_or(0, |at| at + "://".len()));
    let has_password = user.split(AUTHORITY_ENDS).next().is_some_and(|start| start.contains(':'));
    if user.contains(AUTHORITY_ENDS) {
        return has_password.then(String::new);
    }
    // Over HTTP a token often stands in the user's place.
    (has_password || scheme.to_ascii_lowercase().starts_with("http")).then(|| format!("{scheme}{after}"))
}
