//! Withholds known credential files from grants. Only the owner's confirmed grant of the file itself exposes one. A
//! grant of its folder does not, and neither does a profile.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;

use crate::credential_files::{self, Found};

#[derive(Default)]
pub struct Withheld {
    pub files: Vec<PathBuf>,
    /// The links that lead to those files, without which the files would not be recognised.
    pub links: Vec<PathBuf>,
}

/// `granted` are the real paths that the profile and the owner name.
pub fn withheld_from(plan: &JailPlan, granted: &[&Path]) -> Withheld {
    let outside = Vec::from_iter(granted.iter().copied().filter(|path| !is_in_workspace(plan, path)));
    let mut withheld = Withheld::default();
    if outside.is_empty() {
        return withheld;
    }
    for Found { path, links, .. } in credential_files::find(&plan.owner_home, &outside) {
        // A command could plant a link with a credential file's name. That must not hide the workspace.
        let holds_workspace = own_folders(plan).any(|own| own.starts_with(&path));
        if !(is_in_workspace(plan, &path) || holds_workspace || is_confirmed(plan, &path)) {
            withhold_all_but_confirmed(plan, path, &mut withheld.files);
            withheld.links.extend(links.into_iter().filter(|link| !is_in_workspace(plan, link)));
        }
    }
    withheld
}

/// Files in the workspace are left to [`habitat_guard`].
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

fn withhold_all_but_confirmed(plan: &JailPlan, path: PathBuf, withheld: &mut Vec<PathBuf>) {
    let has_confirmed = plan.owner_grants.iter().any(|grant| grant.path.starts_with(&path));
    match has_confirmed.then(|| fs::read_dir(&path)) {
        Some(Ok(entries)) => (entries.flatten().map(|entry| entry.path()))
            .filter(|entry| !is_confirmed(plan, entry))
            .for_each(|entry| withhold_all_but_confirmed(plan, entry, withheld)),
        _ => withheld.push(path),
    }
}
