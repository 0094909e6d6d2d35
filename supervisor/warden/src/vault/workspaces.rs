//! An Agent item belongs to workspaces. An agent in any other needs the owner's approval for it.

use std::path::PathBuf;

use habitat_api::{Context, Fault, Grant, Item, Library};

use crate::profiles::{Profile, SecretRule};
use crate::warden::Warden;

/// Where a caller works, as far as that decides about items.
pub struct Location {
    /// Its workspace and, for a linked worktree, the project that this belongs to.
    pub(super) folders: Vec<PathBuf>,
    /// The items that the owner has approved here for good.
    pub(super) granted: Vec<i64>,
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

impl Warden {
    pub async fn location(&self, context: &Context) -> Result<Location, Fault> {
        let grants = match &context.workspace {
            Some(workspace) => self.grants(workspace).await?,
            None => Vec::new(),
        };
        let granted =
            grants.iter().filter_map(|grant| if let Grant::Item(id) = grant { Some(*id) } else { None });
        let mut folders = Vec::from_iter(context.workspace.iter().cloned().chain(context.project()));
        folders.dedup();
        Ok(Location { folders, granted: granted.collect() })
    }
}
