//! Decides which secrets a call gets, under which variables, and which are only masked.

mod describe;
mod template;
mod typing;
mod usable;

use std::collections::BTreeSet;

use habitat_api::env_name::check_env_name;
use habitat_api::item::{Library, TOTP};
use habitat_api::limits::SECRETS_PER_CALL;
use habitat_api::network::HostRule;
use habitat_api::tools::SecretUse;
use habitat_api::{AskedItem, Code, Delivery, Fault, Reference, Wanted};
use habitat_protocol::call::{Brokering, Masked, SecretRole, Target, Template};

pub use self::typing::Typing;
use self::usable::none_for_this_caller;
use crate::injections::Injection;
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};
use crate::vault::Sealed;
use crate::warden::Warden;

/// Each is opened for every later call in the workspace.
const TOOLS_MASKS: usize = 64;

#[derive(Default)]
pub struct Secrets {
    /// For the vault-keeper, in the order of `roles`.
    pub wanted: Vec<Wanted>,
    pub roles: Vec<SecretRole>,
    /// A setting's texts, which some of them go into.
    pub templates: Vec<Template>,
    /// Variables whose values are no secret: user names.
    pub plain: Vec<(String, String)>,
    /// The items that the command gets.
    pub items: Vec<AskedItem>,
    /// Those of them that the profile says to ask about. The call does not start while there are any.
    pub unapproved: Vec<AskedItem>,
    /// Those of them whose titles the caller may not learn.
    pub unlisted: Vec<i64>,
    /// The hosts that those items open.
    pub rules: Vec<HostRule>,
    /// What is injected in this workspace for the first time.
    pub first_uses: Vec<Injection>,
    /// What is masked and would stay so.
    pub masked: BTreeSet<Injection>,
    /// Of the injections, when these were chosen.
    pub generation: u64,
}

impl Secrets {
    fn add(
        &mut self,
        sealed: &Sealed,
        asked: &SecretUse,
        is_attached: bool,
        asks: bool,
    ) -> Result<(), Fault> {
        let item = &sealed.item;
        let field = asked.field.as_deref().unwrap_or(item.usual_field());
        let name = asked.env_name.clone().unwrap_or_else(|| item.variable());
        check_env_name(&name).map_err(|problem| Code::InvalidArguments.because(problem))?;
        self.add_as(name, sealed, field, is_attached, asks)
    }

    fn add_as(
        &mut self,
        name: String,
        sealed: &Sealed,
        field: &str,
        is_attached: bool,
        asks: bool,
    ) -> Result<(), Fault> {
        let item = &sealed.item;
        let is_username = field == "username" && item.username.is_some();
        let is_ssh_key = item.delivery == Delivery::SshAgent && !is_username;
        let taken = self.roles.iter().filter_map(|role| role.env_name.as_ref());
        if !is_ssh_key && taken.chain(self.plain.iter().map(|(name, _)| name)).any(|taken| *taken == name) {
            let clash = Code::InvalidArguments
                .because(format!("two secrets would set {name}; give each its own variable"));
            return if is_attached { Ok(()) } else { Err(clash) };
        }
        if self.roles.len() + self.plain.len() == SECRETS_PER_CALL {
            return Err(too_many());
        }
        match &item.username {
            Some(username) if is_username => self.plain.push((name, username.clone())),
            _ => {
                self.wanted.push(sealed.want(field)?);
                let brokered = (item.delivery != Delivery::Injected).then(|| Brokering {
                    item: item.id,
                    delivery: item.delivery,
                    hosts: item.hosts.clone(),
                    header: item.header.clone(),
                    username: item.username.clone(),
                });
                // A User item could not be opened for later calls, and a code is soon worthless.
                let lasts = !item.plain && item.library == Library::Agent && field != TOTP;
                let injection = lasts.then(|| Injection {
                    item: item.id,
                    version: item.version,
                    field: field.to_owned(),
                });
                self.first_uses.extend(injection.clone().filter(|_| brokered.is_none()));
                self.masked.extend(injection);
                self.roles.push(SecretRole {
                    env_name: (!is_ssh_key).then_some(name),
                    masked: if item.plain { Masked::No } else { Masked::AsOwn },
                    brokered,
                });
            }
        }
        if self.items.iter().all(|known| known.id != item.id) {
            let (title, hosts) = (item.title.clone(), item.hosts.clone());
            let named = AskedItem { id: item.id, title, delivery: item.delivery, hosts };
            self.unapproved.extend(asks.then(|| named.clone()));
            self.items.push(named);
            let source = format!("it is a host of the vault item {:?}", item.title);
            self.rules.extend(
                item.hosts
                    .iter()
                    .map(|host| HostRule { is_an_items: true, ..HostRule::whole(host.clone(), &source) }),
            );
        }
        Ok(())
    }
}

impl Warden {
    /// `asked` is `None` for a tool that runs no command, and so gets nothing attached either.
    pub async fn secrets(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: Option<&[SecretUse]>,
    ) -> Result<Secrets, Fault> {
        self.secrets_with(who, profile, asked, &[]).await
    }

    /// The same, and what the references in a setting's `texts` need.
    pub async fn secrets_with(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: Option<&[SecretUse]>,
        texts: &[(Target, &str)],
    ) -> Result<Secrets, Fault> {
        let mut secrets = Secrets { generation: self.injections.generation(), ..Secrets::default() };
        for (target, text) in texts {
            self.fill(&mut secrets, who, profile, target, text).await?;
        }
        let mut tools_items = Vec::new();
        if let Some(asked) = asked {
            if asked.len() > SECRETS_PER_CALL {
                return Err(too_many());
            }
            for (one, is_attached) in with_attached(asked, profile) {
                for (sealed, rule) in self.usable_items(who, profile, &one, is_attached).await? {
                    // The owner's own command is the approval.
                    let asks = !who.is_owner() && rule != SecretRule::Allow;
                    let is_unknown = asks && !rule.is_listed();
                    // Any other refusal could name its title or its fields.
                    secrets
                        .add(&sealed, &one, is_attached, asks)
                        .map_err(|fault| if is_unknown { none_for_this_caller(&one.id) } else { fault })?;
                    tools_items.extend(sealed.item.made_by.is_some().then_some(sealed.item.id));
                    secrets.unlisted.extend(is_unknown.then_some(sealed.item.id));
                }
            }
        }
        if secrets.wanted.iter().any(|wanted| wanted.item.binding.library == Library::User) {
            // Before the owner is asked to approve what could not run.
            self.require_unlocked().await?;
        }
        let mut tools_masks = 0;
        for (earlier, was_here) in self.injections_near(who.workspace()?).await? {
            secrets.first_uses.retain(|used| !was_here || *used != earlier);
            if secrets.masked.insert(earlier.clone()) {
                let (wanted, is_a_tools) = self.want(&earlier).await?;
                tools_masks += usize::from(is_a_tools);
                secrets.roles.extend(wanted.iter().map(|_| SecretRole::only(Masked::AsEarlier)));
                secrets.wanted.extend(wanted);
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
    pub async fn secrets_to_mask(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &[SecretUse],
    ) -> Result<Secrets, Fault> {
        let mut secrets = self.secrets(who, profile, None).await?;
        for (one, is_attached) in with_attached(&asked[..asked.len().min(SECRETS_PER_CALL)], profile) {
            for (sealed, rule) in self.usable_items(who, profile, &one, is_attached).await.unwrap_or_default()
            {
                // A caller that reads its own record could otherwise try every PIN at once.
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
}

/// Each with whether it is the profile that names it.
fn with_attached(asked: &[SecretUse], profile: &Profile) -> Vec<(SecretUse, bool)> {
    let attached = profile.attach.iter().map(|name| SecretUse {
        id: Reference(name.clone()),
        env_name: None,
        field: None,
        subject_kind: None,
    });
    asked.iter().cloned().map(|one| (one, false)).chain(attached.map(|one| (one, true))).collect()
}

fn too_many() -> Fault {
    Code::InvalidArguments.because(format!("a call may have {SECRETS_PER_CALL} secrets"))
}
