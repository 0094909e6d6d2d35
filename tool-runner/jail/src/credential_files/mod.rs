//! Finds the known credential files that a grant would expose. It walks no folder, and checks only their usual paths
//! in the owner's home and in each granted folder.

mod catalogue;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use self::catalogue::Kind;
use self::catalogue::{CATALOGUE, PUBLIC_IN_SSH, SSH_FOLDER};
use crate::resolve::resolve_accessible;

/// Each key needs a mount, so a folder with more keys than this is withheld as a whole.
const MAX_KEYS: usize = 256;

pub struct Found {
    /// The real path. If a folder on the way is unreadable, this is that folder.
    pub path: PathBuf,
    /// The links between the file's usual path and its real one.
    pub links: Vec<PathBuf>,
    pub kind: &'static Kind,
}

impl Kind {
    /// The command that puts the file at `path` in the vault.
    pub fn vault_command(&self, path: &str) -> String {
        format!("anima vault {}", self.vault.replace("PATH", &shlex::try_quote(path).unwrap_or_default()))
    }
}

/// Each from a home folder. One that ends in `/` is a folder.
pub fn usual_paths() -> impl Iterator<Item = &'static str> {
    CATALOGUE.iter().flat_map(|kind| kind.paths).copied()
}

/// Recognises a credential file by its path alone, without a system call.
pub fn by_name(path: &Path) -> Option<&'static Kind> {
    let matches = |known: &&str| match *known {
        SSH_FOLDER => path.ancestors().any(|entry| {
            entry.parent().is_some_and(|folder| folder.ends_with(SSH_FOLDER))
                && !entry.file_name().is_some_and(is_public_in_ssh)
        }),
        folder if folder.ends_with('/') => path.ancestors().any(|above| above.ends_with(folder)),
        file => path.ends_with(file),
    };
    CATALOGUE.iter().find(|kind| kind.paths.iter().any(matches))
}

/// The kind of credential that granting the real `path` would expose, even if the file is known by another name.
pub fn at(path: &Path, owner_home: &Path) -> Option<&'static Kind> {
    // A Python environment may be called `.env`.
    let named = by_name(path).filter(|_| !(path.is_dir() && path.ends_with(".env")));
    let around = || find(owner_home, &[path]).into_iter().find(|found| path.starts_with(&found.path));
    named.or_else(|| around().map(|found| found.kind))
}

/// The credential files that exist in the owner's home, or in, at or above the real paths `granted`.
pub fn find(owner_home: &Path, granted: &[&Path]) -> Vec<Found> {
    let mut found = Vec::new();
    for kind in CATALOGUE {
        for known in kind.paths {
            // Treat each nearby ancestor as a possible home, so that a grant of `.config/gh` finds
            // `.config/gh/hosts.yml`.
            let depth = Path::new(known).iter().count();
            let homes = granted.iter().flat_map(|granted| {
                let leads_on = move |home: &&Path| {
                    let place = home.join(known);
                    place.starts_with(granted) || granted.starts_with(&place)
                };
                granted.ancestors().take(depth + 2).filter(leads_on)
            });
            for home in homes.chain([owner_home]).collect::<BTreeSet<_>>() {
                let places =
                    if *known == SSH_FOLDER { keys_in(home.join(known)) } else { vec![home.join(known)] };
                let is_as_known = |path: &Path| known.ends_with('/') || !path.is_dir() || is_closed(path);
                for place in places.iter().filter_map(|place| resolve_accessible(place)) {
                    if is_as_known(&place.real) {
                        let links = place.links.into_iter().map(|link| link.path).collect();
                        found.push(Found { path: place.real, links, kind });
                    }
                }
            }
        }
    }
    found
}

fn is_public_in_ssh(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".pub") || PUBLIC_IN_SSH.iter().any(|public| name == *public)
}

fn keys_in(folder: PathBuf) -> Vec<PathBuf> {
    let keys = fs::read_dir(&folder).map(|entries| {
        let private = entries.flatten().filter(|entry| !is_public_in_ssh(&entry.file_name()));
        Vec::from_iter(private.take(MAX_KEYS + 1).map(|entry| entry.path()))
    });
    keys.ok().filter(|keys| keys.len() <= MAX_KEYS).unwrap_or_else(|| vec![folder])
}

fn is_closed(folder: &Path) -> bool {
    fs::metadata(folder.join(".")).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}
