//! Vault items as the rules see them. An Agent item belongs to workspaces, and an agent in any other needs the
//! owner's approval for it.

use std::path::PathBuf;

use habitat_api::{Bound, Code, Context, Envelope, Fault, Grant, Item, Library, Reference, Wanted};

use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::{Profile, SecretRule};

const TOOL_ITEM_BYTES: usize = 16 << 10;
const TOOL_ITEM_NAMES: usize = 16;

/// An item with its sealed fields.
#[derive(Clone)]
pub struct Sealed {
    pub item: Item,
    pub envelope: Envelope,
}

impl Sealed {
    pub fn bound(&self) -> Bound {
        Bound { binding: (&self.item).into(), envelope: self.envelope.clone() }
    }

    pub fn has_field(&self, field: &str) -> bool {
        self.item.fields.iter().any(|name| name == field)
    }

    /// Names one field for the vault-keeper to open.
    pub fn want(&self, field: &str) -> Result<Wanted, Fault> {
        if !self.has_field(field) {
            let (title, fields) = (&self.item.title, self.item.fields.join(", "));
            let fields = if fields.is_empty() { "none" } else { &fields };
            let problem = format!("the vault item {title:?} has no field {field:.100?}; it has {fields}");
            return Err(Code::NotFound.because(problem));
        }
        Ok(Wanted { item: self.bound(), field: field.to_owned() })
    }

    /// An item that a tool has made is kept small, since other callers' calls list it and mask it.
    pub fn check_size(&self) -> Result<(), Fault> {
        let Item { made_by, fields, tags, .. } = &self.item;
        if made_by.is_some()
            && (self.envelope.secrets_enc.0.len() > TOOL_ITEM_BYTES
                || fields.len().max(tags.len()) > TOOL_ITEM_NAMES)
        {
            return Err(Code::InvalidRequest.because(format!(
                "an item that a tool makes may have {TOOL_ITEM_NAMES} fields with 16 KiB in all, and {TOOL_ITEM_NAMES} tags"
            )));
        }
        Ok(())
    }
}

/// Where a caller works, as far as that decides about items.
pub struct Location {
    /// Its workspace and, for a linked worktree, the project that this belongs to.
    pub folders: Vec<PathBuf>,
    /// The items that the owner has approved here for good.
    pub granted: Vec<i64>,
}

/// Among items that share a title, the nearest is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Own,
    Granted,
    Everywhere,
    /// It belongs to no workspace.
    Unassigned,
    Elsewhere,
}

impl Location {
    /// `grants` are the lasting grants of the caller's workspace.
    pub fn new(context: &Context, grants: &[Grant]) -> Self {
        let granted = grants.iter().filter_map(Grant::item);
        let mut folders = Vec::from_iter(context.workspace.iter().cloned().chain(context.project()));
        folders.dedup();
        Self { folders, granted: granted.collect() }
    }

    pub fn distance(&self, item: &Item) -> Distance {
        if self.folders.iter().any(|folder| item.workspaces.contains(folder)) {
            Distance::Own
        } else if self.granted.contains(&item.id) {
            Distance::Granted
        } else if item.everywhere {
            Distance::Everywhere
        } else if item.workspaces.is_empty() {
            Distance::Unassigned
        } else {
            Distance::Elsewhere
        }
    }

    /// What the profile says or, for an Agent item that it does not name, what the item's workspaces do.
    pub fn rule(&self, profile: &Profile, item: &Item) -> SecretRule {
        match (profile.secret_rule(item), self.distance(item)) {
            (rule, _) if item.library == Library::User || profile.names_secret(item) => rule,
            (SecretRule::Allow, Distance::Unassigned) => SecretRule::Ask,
            (SecretRule::Allow, Distance::Elsewhere) => SecretRule::Unlisted,
            (rule, _) => rule,
        }
    }

    pub fn has_granted(&self, item: &Item) -> bool {
        self.granted.contains(&item.id)
    }
}

/// A title that several items share is an error that lists them.
pub fn only_one<T>(name: &Reference, mut found: Vec<T>, id: fn(&T) -> i64) -> Result<Option<T>, Fault> {
    if found.len() > 1 {
        let ids = Vec::from_iter(found.iter().map(|one| id(one).to_string())).join(", ");
        return Err(Code::Conflict.because(format!("{:?} names the vault items {ids}; use an id", name.0)));
    }
    Ok(found.pop())
}

pub fn check_tool_may_change(who: &Principal, item: &Item) -> Result<(), Fault> {
    if item.made_by.as_ref() != Some(&who.name) || !item.hosts.is_empty() {
        return Err(blocked(&format!(
            "only the owner can change vault item {}; a tool changes only what its own token made and the owner has \
             not changed since",
            item.id
        )));
    }
    Ok(())
}
