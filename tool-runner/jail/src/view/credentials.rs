//! Keeps known credential files out of what is granted. Only the owner's grant of the very file shows one, since only
//! that was confirmed: neither a folder around it does, nor a profile.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;

use crate::credential_files::{self, Found};

#[derive(Default)]
pub struct Kept {
    pub files: Vec<PathBuf>,
    /// They are how those files are recognised.
    pub links: Vec<PathBuf>,
}

/// `granted` are the real paths that the profile and the owner name.
pub fn kept_from(plan: &JailPlan, granted: &[&Path]) -> Kept {
    let outside = Vec::from_iter(granted.iter().copied().filter(|path| !is_in_workspace(plan, path)));
    let mut kept = Kept::default();
    if outside.is_empty() {
        return kept;
    }
    for Found { path, links, .. } in credential_files::find(&plan.owner_home, &outside) {
        // A command can plant a link of such a name, and must not get the workspace covered by it.
        let holds_workspace = own_folders(plan).any(|own| own.starts_with(&path));
        if !(is_in_workspace(plan, &path) || holds_workspace || is_confirmed(plan, &path)) {
            keep_all_but_confirmed(plan, path, &mut kept.files);
            kept.links.extend(links.into_iter().filter(|link| !is_in_workspace(plan, link)));
        }
    }
    kept
}

/// The workspace has its own rules, for [hidden files](habitat_guard).
pub fn is_in_workspace(plan: &JailPlan, path: &Path) -> bool {
    own_folders(plan).any(|own| path.starts_with(own))
}

/// Whether the owner has granted this file, or a folder of credentials that it is in.
pub fn is_confirmed(plan: &JailPlan, path: &Path) -> bool {
    plan.owner_grants.iter().any(|grant| {
        grant.path == path
            || path.starts_with(&grant.path) && credential_files::by_name(&grant.path).is_some()
    })
}

fn own_folders(plan: &JailPlan) -> impl Iterator<Item = &PathBuf> {
    [&plan.workspace].into_iter().chain(&plan.repository)
}

fn keep_all_but_confirmed(plan: &JailPlan, path: PathBuf, kept: &mut Vec<PathBuf>) {
    let has_confirmed = plan.owner_grants.iter().any(|grant| grant.path.starts_with(&path));
    match has_confirmed.then(|| fs::read_dir(&path)) {
        Some(Ok(entries)) => (entries.flatten().map(|entry| entry.path()))
            .filter(|entry| !is_confirmed(plan, entry))
            .for_each(|entry| keep_all_but_confirmed(plan, entry, kept)),
        _ => kept.push(path),
    }
}
