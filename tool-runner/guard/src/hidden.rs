//! Finds what a profile's `hide` patterns match.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use globset::{Glob, GlobMatcher};

use crate::disk::{Disk, Status};
use crate::encoding::path_of;

/// Each one needs a mount.
const MAX_HIDDEN: usize = 512;

struct Match {
    /// The real path.
    path: PathBuf,
    status: Status,
    is_linked: bool,
}

/// A pattern applies in each of `folders`. One with `**` applies to `seen`, the tracker's matches. None of `needed` is
/// hidden through a link, since a command could make one to hide a guarded file.
pub fn find(
    disk: Disk<'_>,
    patterns: &[(String, GlobMatcher)],
    folders: [&Path; 2],
    seen: &BTreeSet<PathBuf>,
    needed: impl Fn(&Path) -> bool,
) -> anyhow::Result<Vec<(PathBuf, Status)>> {
    let mut all = BTreeMap::new();
    for (pattern, glob) in patterns {
        let mut matches = Vec::new();
        if pattern.contains("**") {
            let is_match =
                |path: &&PathBuf| path.strip_prefix(disk.workspace).is_ok_and(|below| glob.is_match(below));
            for path in seen.iter().filter(is_match) {
                matches.extend(locate(disk, path)?);
            }
        } else {
            for folder in BTreeSet::from(folders) {
                matches.extend(
                    matching(disk, folder, pattern).with_context(|| format!("cannot hide {pattern:?}"))?,
                );
            }
        }
        matches.retain(|found| !(found.is_linked && needed(&found.path)));
        all.extend(matches.into_iter().map(|found| (found.path, found.status)));
    }
    let mut hidden: Vec<(PathBuf, Status)> = Vec::new();
    for (path, status) in all {
        if !hidden.last().is_some_and(|(outer, _)| path.starts_with(outer)) {
            hidden.push((path, status));
        }
    }
    ensure!(
        hidden.len() <= MAX_HIDDEN,
        "over {MAX_HIDDEN} files would be hidden; move them into one folder and hide that"
    );
    Ok(hidden)
}

fn matching(disk: Disk<'_>, folder: &Path, pattern: &str) -> anyhow::Result<Vec<Match>> {
    let parts: Vec<_> = pattern.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    let mut matches: Vec<Match> = locate(disk, folder)?.into_iter().collect();
    for part in parts {
        let is_glob = part.contains(['*', '?', '[', '{', '\\']);
        let glob = is_glob.then(|| Glob::new(part)).transpose()?.map(|glob| glob.compile_matcher());
        for parent in std::mem::take(&mut matches).into_iter().filter(|parent| parent.status.kind.is_dir()) {
            let names = match &glob {
                Some(glob) => disk.list(&parent.path, |name| glob.is_match(path_of(name)))?,
                None => vec![part.into()],
            };
            for name in names {
                let found = locate(disk, &parent.path.join(name))?;
                matches.extend(
                    found.map(|found| Match { is_linked: found.is_linked || parent.is_linked, ..found }),
                );
            }
        }
    }
    Ok(matches)
}

/// A cover cannot be mounted on a link, so it goes where the link leads, if that is in the workspace.
fn locate(disk: Disk<'_>, path: &Path) -> io::Result<Option<Match>> {
    let real = disk.resolve(path, |_, _| true)?;
    let Some(real) = real.filter(|real| real.starts_with(disk.workspace)) else { return Ok(None) };
    Ok(disk.status(&real)?.map(|status| Match { is_linked: real != path, path: real, status }))
}
