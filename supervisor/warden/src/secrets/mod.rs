//! Looks up the vault items that a call names, and those that it must mask. `habitat_policy::secrets` has the rules.

mod describe;

use std::rc::Rc;

use habitat_api::item::{Library, TOTP};
use habitat_api::limits::SECRETS_PER_CALL;
use habitat_api::tools::{SecretUse, TypedSecret};
use habitat_api::{Code, Fault, Grant, Reference};
use habitat_policy::faults::blocked;
use habitat_policy::items::{Location, Sealed};
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, SecretRule};
use habitat_policy::references::{Piece, parse_references};
use habitat_policy::secrets::{
    Origin, Secrets, Typing, none_for_this_caller, too_many_secrets, usable_items, with_attached,
};
use habitat_protocol::call::{Masked, Part, SecretRole, Target, Template};

use crate::grants::Grants;
use crate::injections::Injections;
use crate::vault::Vault;

/// The most values made by tools that one workspace may use, since each is opened for every later call there.
const TOOLS_MASKS: usize = 64;

pub struct SecretPlanner {
    vault: Rc<Vault>,
    grants: Rc<Grants>,
    injections: Rc<Injections>,
}

impl SecretPlanner {
    pub(crate) fn new(vault: &Rc<Vault>, grants: &Rc<Grants>, injections: &Rc<Injections>) -> Rc<Self> {
        Rc::new(Self { vault: vault.clone(), grants: grants.clone(), injections: injections.clone() })
    }

    /// `asked` is `None` for a tool that runs no command, and so gets nothing attached either.
    pub async fn plan(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: Option<&[SecretUse]>,
    ) -> Result<Secrets, Fault> {
        self.plan_with(who, profile, asked, &[]).await
    }

    /// Adds the items that are attached to the workspace, whose `grants` these are.
    pub async fn add_granted(
        &self,
        secrets: &mut Secrets,
        who: &Principal,
        profile: &Profile,
        grants: &[Grant],
    ) -> Result<(), Fault> {
        let location = Location::new(&who.context, grants);
        for grant in grants {
            let Grant::Attach(id) = grant else { continue };
            for sealed in self.vault.items_named_near(&Reference(id.to_string()), None).await? {
                secrets.add_granted(&sealed, location.rule(profile, &sealed.item));
            }
        }
        Ok(())
    }

    /// Only the items that are `named`, for a session. Each of its commands gets the attached ones by itself.
    pub async fn plan_named(
        &self,
        who: &Principal,
        profile: &Profile,
        named: &[SecretUse],
    ) -> Result<Secrets, Fault> {
        self.plan_items(who, profile, named.iter().map(|one| (one.clone(), Origin::Call)).collect(), &[])
            .await
    }

    /// The same, and what the references in a setting's `texts` need.
    pub async fn plan_with(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: Option<&[SecretUse]>,
        texts: &[(Target, &str)],
    ) -> Result<Secrets, Fault> {
        if asked.is_some_and(|asked| asked.len() > SECRETS_PER_CALL) {
            return Err(too_many_secrets());
        }
        let items = match asked {
            Some(asked) => with_attached(asked, who, profile),
            None => Vec::new(),
        };
        self.plan_items(who, profile, items, texts).await
    }

    async fn plan_items(
        &self,
        who: &Principal,
        profile: &Profile,
        items: Vec<(SecretUse, Origin)>,
        texts: &[(Target, &str)],
    ) -> Result<Secrets, Fault> {
        let mut secrets = Secrets { generation: self.injections.generation(), ..Secrets::default() };
        for (target, text) in texts {
            self.add_template(&mut secrets, who, profile, target, text).await?;
        }
        let mut tools_items = Vec::new();
        for (one, origin) in items {
            for (sealed, rule) in self.usable_items(who, profile, &one, origin == Origin::Profile).await? {
                secrets.add(who, &sealed, rule, &one, origin != Origin::Call)?;
                tools_items.extend(sealed.item.made_by.is_some().then_some(sealed.item.id));
            }
        }
        if secrets.wanted.iter().any(|wanted| wanted.item.binding.library == Library::User) {
            // Checked now, so that the owner is not asked to approve a call that could not run.
            self.vault.require_unlocked().await?;
        }
        let mut tools_masks = 0;
        for earlier in self.injections.overlapping(who.workspace()?).await? {
            secrets.first_uses.retain(|used| !earlier.was_here || *used != earlier.injection);
            if secrets.masked.insert(earlier.injection) {
                tools_masks += usize::from(earlier.is_a_tools);
                secrets.roles.extend(earlier.values.iter().map(|_| SecretRole::only(Masked::AsEarlier)));
                secrets.wanted.extend(earlier.values);
            }
        }
        let new = secrets.first_uses.iter().filter(|used| tools_items.contains(&used.item)).count();
        if new > 0 && tools_masks + new > TOOLS_MASKS {
            return Err(Code::Conflict.because(format!(
                "blocked: a workspace may use {TOOLS_MASKS} values that tools have made; delete an item with vault_delete"
            )));
        }
        Ok(secrets)
    }

    /// What the input of a call that has not started may hold: all that is masked in its workspace, and what it would get.
    pub async fn to_mask(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &[SecretUse],
    ) -> Result<Secrets, Fault> {
        let mut secrets = self.plan(who, profile, None).await?;
        for (one, origin) in with_attached(&asked[..asked.len().min(SECRETS_PER_CALL)], who, profile) {
            let is_attached = origin == Origin::Profile;
            for (sealed, rule) in self.usable_items(who, profile, &one, is_attached).await.unwrap_or_default()
            {
                // Masking a short value would let a caller guess it, by sending candidates and reading its own record.
                let masked = if who.is_owner() || rule == SecretRule::Allow {
                    Masked::AsOwn
                } else {
                    Masked::AsEarlier
                };
                // A User item is opened only for a call that may have it.
                let is_masked = !sealed.item.plain && sealed.item.library == Library::Agent;
                for field in sealed.item.fields.iter().filter(|field| is_masked && *field != TOTP) {
                    secrets.wanted.push(sealed.want(field)?);
                    secrets.roles.push(SecretRole::only(masked));
                }
            }
        }
        Ok(secrets)
    }

    pub async fn to_type(
        &self,
        who: &Principal,
        profile: &Profile,
        typed: &TypedSecret,
    ) -> Result<Typing, Fault> {
        if typed.id.0.starts_with("tag:") {
            return Err(Code::InvalidArguments.because("name one item to type, not a tag"));
        }
        let named = SecretUse { id: typed.id.clone(), env_name: None, field: None, subject_kind: None };
        let found = self.usable_items(who, profile, &named, false).await?.pop();
        let (sealed, rule) = found.ok_or_else(|| none_for_this_caller(&typed.id))?;
        let typing = Typing::new(who, &sealed, rule, typed)?;
        if sealed.item.library == Library::User && !typing.secrets.wanted.is_empty() {
            self.vault.require_unlocked().await?;
        }
        Ok(typing)
    }

    async fn usable_items(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &SecretUse,
        is_attached: bool,
    ) -> Result<Vec<(Sealed, SecretRule)>, Fault> {
        let (location, mut named) = (self.grants.location(&who.context).await?, Vec::new());
        for sealed in self.vault.items_named_near(&asked.id, Some(&location)).await? {
            let rule = self.vault.rule_for(&location, profile, &sealed.item).await?;
            named.push((sealed, rule));
        }
        usable_items(who, profile, asked, is_attached, &location, named)
    }

    /// Turns the references in a setting's text into secrets of the call.
    async fn add_template(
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
                Piece::Vault { item, field } => {
                    let sealed = self.vault.item_of_setting(item).await?;
                    // The owner has named it in the setting, so its workspaces do not count.
                    let rule = self.vault.profiles_rule(profile, &sealed.item).await?;
                    secrets.add_reference(who, profile, &sealed, rule, field)?
                }
            });
        }
        secrets.templates.push(Template { target: target.clone(), parts });
        Ok(())
    }
}
