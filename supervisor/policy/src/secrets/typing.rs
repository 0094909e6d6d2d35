//! A secret that the browser is to type, which is the one use that gives a brokered value away.

use habitat_api::tools::TypedSecret;
use habitat_api::{Delivery, Fault};

use super::Secrets;
use crate::faults::blocked;
use crate::items::Sealed;
use crate::principal::Principal;
use crate::profiles::SecretRule;

pub struct Typing {
    /// With one item, and either its value or its user name.
    pub secrets: Secrets,
    pub field: String,
    /// Where the owner has said that it is used.
    pub addresses: Vec<String>,
}

impl Typing {
    pub fn new(
        who: &Principal,
        sealed: &Sealed,
        rule: SecretRule,
        TypedSecret { id, field }: &TypedSecret,
    ) -> Result<Self, Fault> {
        let item = &sealed.item;
        let (field, mut secrets) = (field.as_deref().unwrap_or(item.usual_field()), Secrets::default());
        let addresses = Vec::from_iter(item.url.iter().chain(&item.uris).cloned());
        secrets.add_under_rule(who, sealed, rule, id, |secrets, asks| {
            if addresses.is_empty() || item.delivery == Delivery::SshAgent {
                return Err(blocked(&format!(
                    "this item has no address to be typed at; the owner can run `anima vault edit {} --url URL`",
                    item.id
                )));
            }
            secrets.add_as(String::new(), sealed, field, false, asks)
        })?;
        // The owner who is asked must not be told that the browser gets only a placeholder.
        for asked in secrets.items.iter_mut().chain(&mut secrets.unapproved) {
            (asked.delivery, asked.hosts) = (Delivery::Injected, Vec::new());
        }
        Ok(Self { secrets, field: field.to_owned(), addresses })
    }
}
