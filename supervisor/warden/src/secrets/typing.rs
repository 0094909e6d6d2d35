//! A secret that the browser is to type, which is the one use that gives a brokered value away.

use habitat_api::tools::{SecretUse, TypedSecret};
use habitat_api::{Code, Delivery, Fault, Library};

use super::Secrets;
use super::usable::none_for_this_caller;
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};
use crate::warden::Warden;

pub struct Typing {
    /// With one item, and either its value or its user name.
    pub secrets: Secrets,
    pub field: String,
    /// Where the owner has said that it is used.
    pub addresses: Vec<String>,
}

impl Warden {
    pub async fn secret_to_type(
        &self,
        who: &Principal,
        profile: &Profile,
        TypedSecret { id, field }: &TypedSecret,
    ) -> Result<Typing, Fault> {
        if id.0.starts_with("tag:") {
            return Err(Code::InvalidArguments.because("name one item to type, not a tag"));
        }
        let named = SecretUse { id: id.clone(), env_name: None, field: None, subject_kind: None };
        let found = self.usable_items(who, profile, &named, false).await?.pop();
        let (sealed, rule) = found.ok_or_else(|| none_for_this_caller(id))?;
        let (item, asks) = (&sealed.item, !who.is_owner() && rule != SecretRule::Allow);
        let (field, mut secrets) = (field.as_deref().unwrap_or(item.usual_field()), Secrets::default());
        let addresses = Vec::from_iter(item.url.iter().chain(&item.uris).cloned());
        let added = if addresses.is_empty() || item.delivery == Delivery::SshAgent {
            Err(Code::Conflict.because(format!(
                "blocked: this item has no address to be typed at; the owner can run `anima vault edit {} --url URL`",
                item.id
            )))
        } else {
            secrets.add_as(String::new(), &sealed, field, false, asks)
        };
        // Any other refusal could name its title or its fields.
        let is_unknown = asks && !rule.is_listed();
        added.map_err(|fault| if is_unknown { none_for_this_caller(id) } else { fault })?;
        secrets.unlisted.extend(is_unknown.then_some(item.id));
        if item.library == Library::User && !secrets.wanted.is_empty() {
            self.require_unlocked().await?;
        }
        // The owner who is asked must not read of a placeholder.
        for asked in secrets.items.iter_mut().chain(&mut secrets.unapproved) {
            (asked.delivery, asked.hosts) = (Delivery::Injected, Vec::new());
        }
        Ok(Typing { secrets, field: field.to_owned(), addresses })
    }
}
