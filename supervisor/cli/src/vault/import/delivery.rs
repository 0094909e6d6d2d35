//! Holds an entry's password to what `anima vault add` asks of one that is masked or brokered.

use habitat_api::classify::SHORTEST_MASKED;
use habitat_api::item::{Delivery, ItemChanges};
use habitat_importers::{Entry, Remark, suggested_hosts};

/// Sets the offered hosts if they are wanted and would work. Tells of a password that is left exposed.
pub fn settle(Entry { item, fields, place }: &mut Entry, wants_hosts: bool) -> Option<Remark> {
    if item.plain || item.delivery != Delivery::Injected {
        return None;
    }
    let password = fields.get("password");
    let is_short = password
        .is_some_and(|value| String::from_utf8_lossy(value.expose()).chars().count() < SHORTEST_MASKED);
    let fits_a_header = password.is_some_and(|value| !value.expose().iter().any(u8::is_ascii_control));
    let hosts = if wants_hosts && item.hosts.is_empty() { suggested_hosts(item) } else { Vec::new() };
    let reason = match (is_short, hosts.is_empty()) {
        (true, true) => "its password is under six characters, so it is masked only where it stands alone",
        (true, false) => {
            "its password is under six characters, so it is masked only where it stands alone, and its hosts are not set"
        }
        (false, true) => return None,
        (false, false) if !fits_a_header => {
            "it has no password that a header can carry, so its hosts are not set"
        }
        (false, false) => {
            *item = ItemChanges { hosts: Some(hosts), ..ItemChanges::default() }.applied_to(item);
            return None;
        }
    };
    Some(Remark { place: place.clone(), title: Some(item.title.clone()), reason: reason.to_owned() })
}
