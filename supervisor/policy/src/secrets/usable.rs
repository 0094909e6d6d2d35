//! Which items a name means for a caller.

use habitat_api::tools::SecretUse;
use habitat_api::{Code, Fault, Item, Library, Reference};

use crate::items::{Location, Sealed, only_one};
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};

/// An agent is told that an item which its profile denies does not exist.
/// `named` has each item that the name may mean, with its rule for this caller.
pub fn usable_items(
    who: &Principal,
    profile: &Profile,
    asked: &SecretUse,
    is_attached: bool,
    location: &Location,
    named: Vec<(Sealed, SecretRule)>,
) -> Result<Vec<(Sealed, SecretRule)>, Fault> {
    let (name, mut found, mut exists, mut agents) = (&asked.id, Vec::new(), false, None);
    let (is_tag, is_named_by_owner) = (name.0.starts_with("tag:"), who.is_owner() && !is_attached);
    for (sealed, rule) in named {
        let item = &sealed.item;
        if asked.subject_kind.is_some_and(|library| library != item.library) {
            continue;
        }
        let is_agents_title = item.has_agents_title && item.title == name.0;
        (exists, agents) = (true, agents.or(is_agents_title.then_some(item.id)));
        // A title that a tool has chosen must not bring its value into others' calls.
        let is_planted =
            is_agents_title && (is_attached || item.made_by.as_ref().is_some_and(|maker| *maker != who.name));
        let is_hidden = !rule.is_listed()
            && !is_named_by_owner
            && (is_attached || is_tag && item.library == Library::User);
        found.extend((rule != SecretRule::Deny && !is_planted && !is_hidden).then_some((sealed, rule)));
    }
    keep_the_nearest(&mut found, location);
    // An item with the same title that the owner imports must not break an agent's calls.
    if !is_named_by_owner && found.iter().any(|(_, rule)| rule.is_listed()) {
        found.retain(|(_, rule)| rule.is_listed());
    }
    if found.is_empty() {
        let (profile, name) = (&profile.name, &name.0);
        return Err(Code::NotFound.because(match agents {
            _ if !who.is_owner() => return Err(none_for_this_caller(&asked.id)),
            Some(id) => format!(
                "blocked: the profile {profile:?} does not give the vault item {name:?}; an agent chose that title, \
                 so `allow`, `attach` and others' calls match only its id, {id}"
            ),
            None if exists => format!("blocked: the profile {profile:?} denies the vault item {name:?}"),
            None => format!("there is no vault item {name:.100?}; add it with `anima vault add`"),
        }));
    }
    if is_tag { Ok(found) } else { only_one(name, found, |(sealed, _)| sealed.item.id).map(Vec::from_iter) }
}

/// Of Agent items that share a title, keeps those that are nearest to the caller's workspace.
fn keep_the_nearest(found: &mut Vec<(Sealed, SecretRule)>, location: &Location) {
    let distance =
        |item: &Item| (item.library == Library::Agent).then(|| (item.title.clone(), location.distance(item)));
    let all = Vec::from_iter(found.iter().filter_map(|(sealed, _)| distance(&sealed.item)));
    found.retain(|(sealed, _)| {
        distance(&sealed.item)
            .is_none_or(|(title, own)| all.iter().all(|other| other.0 != title || other.1 >= own))
    });
}

pub fn none_for_this_caller(name: &Reference) -> Fault {
    Code::NotFound.because(format!(
        "there is no vault item {:.100?} for this caller; tools.list names those there are",
        name.0
    ))
}
