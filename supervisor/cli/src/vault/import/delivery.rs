//! Holds an entry's password to what `anima vault add` asks of one that is masked or brokered.

use habitat_importers::{Entry, Remark, suggested_hosts};
use habitat_protocol::item::{Delivery, Fields, ItemChanges};

use crate::vault::value::is_too_short_to_mask;

/// Sets the offered hosts if they are wanted and would work. Tells of a password that is left exposed.
pub fn settle(Entry { item, fields, place }: &mut Entry, wants_hosts: bool) -> Option<Remark> {
    if item.plain || item.delivery != Delivery::Injected {
        return None;
    }
    let password = fields.get_key_value("password");
    let is_short =
        is_too_short_to_mask(&Fields::from_iter(password.map(|(name, value)| (name.clone(), value.clone()))));
    let fits_a_header = password.is_some_and(|(_, value)| !value.expose().iter().any(u8::is_ascii_control));
    let hosts = if wants_hosts && item.hosts.is_empty() { suggested_hosts(item) } else { Vec::new() };
    let reason = match (is_short, hosts.is_empty()) {
        (true, true) => "its password is under six characters, so it is not masked",
        (true, false) => {
            "its password is under six characters, so it is not masked, and its hosts are not set"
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
