//! Turns the references in a setting's text into secrets of a call.

use habitat_api::{Delivery, Fault};
use habitat_protocol::call::{Part, Target, Template};

use super::Secrets;
use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};
use crate::settings::{Piece, parse_references};
use crate::warden::Warden;

impl Warden {
    pub(super) async fn fill(
        &self,
        secrets: &mut Secrets,
        who: &Principal,
        profile: &Profile,
        target: &Target,
        text: &str,
    ) -> Result<(), Fault> {
        let mut parts = Vec::new();
        for piece in parse_references(text).map_err(blocked)? {
            parts.push(match piece {
                Piece::Text(text) => Part::Text(text.to_owned()),
                // One that every jail inherits, such as HOME, is no secret, and masking it would ruin paths.
                Piece::Env(name) => Part::Variable {
                    name: name.to_owned(),
                    masked: who.context.env.iter().all(|(inherited, _)| inherited != name),
                },
                Piece::Vault { item, field } => self.refer(secrets, who, profile, item, field).await?,
            });
        }
        secrets.templates.push(Template { target: target.clone(), parts });
        Ok(())
    }

    async fn refer(
        &self,
        secrets: &mut Secrets,
        who: &Principal,
        profile: &Profile,
        name: &str,
        field: &str,
    ) -> Result<Part, Fault> {
        let sealed = self.item_of_setting(name).await?;
        // The owner has named it in the setting, so its workspaces do not count.
        let (item, rule) = (&sealed.item, self.profiles_rule(profile, &sealed.item).await?);
        match &item.username {
            _ if rule == SecretRule::Deny => Err(blocked(&format!(
                "its settings name the vault item {}, which the profile {:?} does not give",
                item.id, profile.name
            ))),
            Some(username) if field == "username" => Ok(Part::Text(username.clone())),
            _ if item.delivery == Delivery::SshAgent => Err(blocked(&format!(
                "the vault item {} is an ssh key, which has no text; attach it in a profile",
                item.id
            ))),
            _ => {
                // No variable has such a name.
                let slot = format!("#{}", secrets.roles.len());
                // A User item that no profile names is still one that the owner has named here.
                let asks = rule == SecretRule::Ask && !who.is_owner();
                secrets.add_as(slot.clone(), &sealed, field, false, asks).map(|()| Part::Secret(slot))
            }
        }
    }
}
