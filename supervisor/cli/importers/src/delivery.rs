//! Checks whether an entry's password can be masked and brokered, by the rules of `anima vault add`.

use habitat_api::classify::SHORTEST_MASKED;
use habitat_api::item::{Delivery, ItemChanges};

use crate::{Entry, Remark, suggested_hosts};

/// Sets the suggested hosts if they are wanted and would work. Returns a remark if the password is less protected.
pub fn apply_delivery_rules(Entry { item, fields, place }: &mut Entry, wants_hosts: bool) -> Option<Remark> {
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
