//! Which secrets a call gets, under which variables, and which of them need the owner's approval.

mod typing;
mod usable;

use std::collections::BTreeSet;

use habitat_api::env_name::check_env_name;
use habitat_api::item::{Preset, SESSION_TOKEN, TOTP};
use habitat_api::limits::SECRETS_PER_CALL;
use habitat_api::network::{Endpoint, HostRule};
use habitat_api::tools::SecretUse;
use habitat_api::{AskedItem, Code, Delivery, Fault, Item, Library, Reference, Wanted};
use habitat_protocol::call::{Brokering, Masked, Part, SecretRole, Template};

pub use self::typing::Typing;
pub use self::usable::{none_for_this_caller, usable_items};
use crate::faults::blocked;
use crate::items::Sealed;
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};

/// One field of one version of an item.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Injection {
    pub item: i64,
    pub version: i64,
    pub field: String,
}

#[derive(Default)]
pub struct Secrets {
    /// For the vault-keeper, in the order of `roles`.
    pub wanted: Vec<Wanted>,
    pub roles: Vec<SecretRole>,
    /// The texts of a setting that have references in them.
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
    /// What this call masks that later calls would mask too.
    pub masked: BTreeSet<Injection>,
    /// How many first injections the warden had announced when these were chosen.
    pub generation: u64,
}

impl Secrets {
    /// Adds an item that the call has named or its profile attaches. `rule` is what the profile says about it.
    pub fn add(
        &mut self,
        who: &Principal,
        sealed: &Sealed,
        rule: SecretRule,
        asked: &SecretUse,
        is_attached: bool,
    ) -> Result<(), Fault> {
        self.add_under_rule(who, sealed, rule, &asked.id, |secrets, asks| {
            secrets.add_named(sealed, asked, is_attached, asks)
        })
    }

    /// Adds an item that the owner has attached to the workspace. The call has not asked for it, so it never makes the call
    /// fail or wait, and never gives it a value.
    pub fn add_granted(&mut self, sealed: &Sealed, rule: SecretRule) {
        let item = &sealed.item;
        let is_usable = rule == SecretRule::Allow
            && item.library == Library::Agent
            && item.delivery != Delivery::Injected;
        // Two registries may take their token from one variable, and the broker must still sign in at both.
        let is_free = |name: &String| self.roles.iter().all(|role| role.env_name.as_ref() != Some(name));
        let name =
            Some(item.variable()).filter(is_free).unwrap_or_else(|| format!("TOKEN_FOR_ITEM_{}", item.id));
        if !is_usable
            || item.delivery != Delivery::SshAgent && check_env_name(&name).is_err()
            || self.items.iter().all(|known| known.id != item.id)
                && self.add_as(name, sealed, item.usual_field(), true, false).is_err()
        {
            return;
        }
        let Some((endpoint, ..)) =
            item.url.as_deref().and_then(Endpoint::of_url).filter(|(host, ..)| item.hosts.contains(host))
        else {
            return;
        };
        let mut brokered = self.roles.iter_mut().filter_map(|role| role.brokered.as_mut());
        if let Some(own) = brokered.find(|brokering| brokering.item == item.id) {
            own.signs_in_at.clone_from(&item.url);
            let rules =
                self.rules.iter_mut().filter(|rule| rule.endpoint == endpoint && endpoint.is_loopback());
            rules.for_each(|rule| rule.connect = Some(endpoint.clone()));
        }
    }

    /// Adds an item that a `vault()` in a setting refers to. Gives what stands in the reference's place.
    pub fn add_reference(
        &mut self,
        who: &Principal,
        profile: &Profile,
        sealed: &Sealed,
        rule: SecretRule,
        field: &str,
    ) -> Result<Part, Fault> {
        let item = &sealed.item;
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
                let slot = format!("#{}", self.roles.len());
                // A User item that no profile names is still one that the owner has named here.
                let asks = rule == SecretRule::Ask && !who.is_owner();
                self.add_as(slot.clone(), sealed, field, false, asks).map(|()| Part::Secret(slot))
            }
        }
    }

    /// For an agent program. The items are authorized with it and masked in what it prints, but only its commands get them.
    pub fn keep_for_commands(&mut self) {
        for role in &mut self.roles {
            *role = SecretRole::only(role.masked);
        }
        self.plain.clear();
        self.rules.clear();
    }

    /// `add` is told whether the owner must approve the item.
    fn add_under_rule(
        &mut self,
        who: &Principal,
        sealed: &Sealed,
        rule: SecretRule,
        name: &Reference,
        add: impl FnOnce(&mut Self, bool) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        // The owner's own command is the approval.
        let asks = !who.is_owner() && rule != SecretRule::Allow;
        let is_unlisted = asks && !rule.is_listed();
        // Any other refusal could reveal its title or its fields.
        add(self, asks).map_err(|fault| if is_unlisted { none_for_this_caller(name) } else { fault })?;
        self.unlisted.extend(is_unlisted.then_some(sealed.item.id));
        Ok(())
    }

    fn add_named(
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
        if self.roles.len() + self.plain.len() >= SECRETS_PER_CALL {
            return Err(too_many_secrets());
        }
        if matches!(item.delivery, Delivery::Postgres | Delivery::Aws)
            && !is_username
            && field != item.usual_field()
        {
            return Err(Code::InvalidArguments.because(format!(
                "the broker uses only the {:?} of the vault item {}; name the item without a field",
                item.usual_field(),
                item.id
            )));
        }
        match &item.username {
            Some(username) if is_username => self.plain.push((name, username.clone())),
            _ => {
                self.wanted.push(sealed.want(field)?);
                let brokered = (item.delivery != Delivery::Injected).then(|| brokering(item));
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
                if item.delivery == Delivery::Aws && item.fields.iter().any(|name| name == SESSION_TOKEN) {
                    self.wanted.push(sealed.want(SESSION_TOKEN)?);
                    let brokered = Some(Brokering { is_session_token: true, ..brokering(item) });
                    self.roles.push(SecretRole { brokered, ..SecretRole::only(Masked::AsOwn) });
                }
            }
        }
        if self.items.iter().all(|known| known.id != item.id) {
            let (title, hosts) = (item.title.clone(), item.hosts.clone());
            let named = AskedItem { id: item.id, title, delivery: item.delivery, hosts };
            self.unapproved.extend(asks.then(|| named.clone()));
            self.items.push(named);
            self.rules.extend(rules_of(item));
        }
        Ok(())
    }
}

fn brokering(item: &Item) -> Brokering {
    let usual_variable =
        Preset::of(item).filter(|_| item.env_name.is_none()).and_then(|preset| preset.variable);
    Brokering {
        item: item.id,
        delivery: item.delivery,
        hosts: item.hosts.clone(),
        header: item.header.clone(),
        query: item.query.clone(),
        in_path: item.in_path,
        body_field: item.body_field.clone(),
        username: item.username.clone(),
        usual_variable: usual_variable.map(str::to_owned),
        is_session_token: false,
        signs_in_at: None,
    }
}

/// What a call that uses the item may reach.
fn rules_of(item: &Item) -> impl Iterator<Item = HostRule> {
    let source = format!("it is a host of the vault item {:?}", item.title);
    let downloads = Preset::of(item).map(Preset::download_hosts).unwrap_or_default();
    item.hosts.iter().cloned().chain(downloads).map(move |host| {
        // The owner has named the database's server itself, and it is seldom at a public address.
        let is_dialled_as_named =
            item.delivery == Delivery::Postgres || item.delivery == Delivery::Aws && host.is_loopback();
        let connect = is_dialled_as_named.then(|| host.clone());
        HostRule { is_item_host: true, connect, ..HostRule::whole(host, &source) }
    })
}

/// Why a call gets an item.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Call,
    Session,
    Profile,
}

/// The items that a call names, then those of its session, and then those that its profile attaches.
pub fn with_attached(asked: &[SecretUse], who: &Principal, profile: &Profile) -> Vec<(SecretUse, Origin)> {
    let attached = profile.attach.iter().map(|name| SecretUse {
        id: Reference(name.clone()),
        env_name: None,
        field: None,
        subject_kind: None,
    });
    let of_session = who.session.iter().flat_map(|session| &session.flags.secrets);
    let named =
        asked.iter().map(|one| (one, Origin::Call)).chain(of_session.map(|one| (one, Origin::Session)));
    named
        .map(|(one, origin)| (one.clone(), origin))
        .chain(attached.map(|one| (one, Origin::Profile)))
        .collect()
}

pub fn too_many_secrets() -> Fault {
    Code::InvalidArguments.because(format!("a call may have {SECRETS_PER_CALL} secrets"))
}
