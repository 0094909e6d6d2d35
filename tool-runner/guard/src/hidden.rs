//! Chooses the workspace files that the jail covers.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use globset::Glob;
use habitat_api::Digest;

use crate::disk::{Disk, Status};
use crate::index::Index;
use crate::scan::{FILE_BYTES, Scan};
use crate::{Cover, Guard, Hidden, IndexCache, digest, path_of};

/// Limits the hidden files, because each one needs a mount.
const MAX_COVERS: usize = 512;
const TEMPLATE_ENDINGS: &[&str] = &["example", "sample", "template", "tmpl", "tpl", "dist", "schema"];

struct Match {
    /// The real path.
    path: PathBuf,
    status: Status,
    is_linked: bool,
}

pub fn find(guard: &Guard<'_>, patterns: &[String], cache: &IndexCache) -> anyhow::Result<Vec<Hidden>> {
    let disk = guard.disk();
    let running_later = LazyCell::new(|| {
        let mut scan = Scan::first(guard);
        guard.folders().for_each(|folder| scan.add(folder));
        scan.entries
    });
    let mut covers = BTreeMap::new();
    for folder in guard.folders() {
        let index = LazyCell::new(|| Index::around(disk, folder, cache));
        let mut matches = env_files(disk, folder)
            .with_context(|| format!("cannot look for .env files in {}", folder.display()))?;
        matches.retain(|file| {
            !content(disk, file).is_some_and(|bytes| {
                bytes.is_empty()
                    || guard.known.contains(&env_digest(&file.path, &bytes))
                    || index.as_ref().is_some_and(|index| index.has_content(&bytes))
            })
        });
        for pattern in patterns {
            matches
                .extend(matching(disk, folder, pattern).with_context(|| format!("cannot hide {pattern:?}"))?);
        }
        for Match { path, status, is_linked } in matches {
            // A command must not be able to hide a guarded file from the sweep by linking to it.
            let is_needed =
                || guard.workdir.starts_with(&path) || running_later.keys().any(|p| p.starts_with(&path));
            if is_linked && is_needed() {
                continue;
            }
            let cover = match status.kind.is_dir() {
                true => Cover::Folder,
                false if index.as_ref().is_some_and(|index| index.may_track(&path)) => Cover::Unreadable,
                false => Cover::Empty,
            };
            covers.insert(path, cover);
            ensure!(
                covers.len() <= MAX_COVERS,
                "over {MAX_COVERS} files would be hidden in {}; move them into one folder and hide that",
                folder.display()
            );
        }
    }
    let mut hidden: Vec<Hidden> = Vec::new();
    for (path, cover) in covers {
        if !hidden.last().is_some_and(|outer| path.starts_with(&outer.path)) {
            hidden.push(Hidden { path, cover });
        }
    }
    Ok(hidden)
}

/// Digests of the `.env` files that the call could read without a grant. Later calls need not hide that content.
pub fn seen_by_call(guard: &Guard<'_>, covered: &[PathBuf]) -> Vec<Digest> {
    let disk = guard.disk();
    (guard.folders().flat_map(|folder| env_files(disk, folder).unwrap_or_default()))
        .filter(|file| !file.status.is_cover && !covered.iter().any(|cover| file.path.starts_with(cover)))
        .take(MAX_COVERS)
        .filter_map(|file| Some(env_digest(&file.path, &content(disk, &file)?)))
        .collect()
}

fn env_digest(path: &Path, content: &[u8]) -> Digest {
    digest("env", path, &[content])
}

fn content(disk: Disk<'_>, file: &Match) -> Option<Vec<u8>> {
    // Do not open a FIFO, because that would trigger any program that serves secrets through it.
    let is_readable = file.status.kind.is_file() && file.status.mode & 0o400 != 0;
    is_readable.then(|| disk.read(&file.path, FILE_BYTES).ok().flatten()).flatten()
}

fn env_files(disk: Disk<'_>, folder: &Path) -> io::Result<Vec<Match>> {
    let mut files = Vec::new();
    for name in disk.list(folder, |name| is_env(name) && !is_template(name))? {
        files.extend(locate(disk, &folder.join(name))?.filter(|file| {
            let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
            // A folder of this name is a Python environment.
            !(file.status.kind.is_dir() || is_env(name) && is_template(name))
        }));
    }
    Ok(files)
}

fn is_env(name: &[u8]) -> bool {
    name == b".env" || name.starts_with(b".env.")
}

fn is_template(name: &[u8]) -> bool {
    let ending = path_of(name).extension().unwrap_or_default();
    TEMPLATE_ENDINGS.iter().any(|template| ending.eq_ignore_ascii_case(template))
}

fn matching(disk: Disk<'_>, folder: &Path, pattern: &str) -> anyhow::Result<Vec<Match>> {
    let parts: Vec<_> = pattern.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    ensure!(
        !parts.is_empty() && !parts.contains(&"..") && !pattern.contains("**"),
        "write a path below the workspace, without `**` or `..`, such as certs/*.pem"
    );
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
    matches.retain(|found| found.status.kind.is_dir() || !pattern.ends_with('/'));
    Ok(matches)
}

/// A cover cannot be mounted on a link, so it goes where the link leads, if that is in the workspace.
fn locate(disk: Disk<'_>, path: &Path) -> io::Result<Option<Match>> {
    let real = disk.resolve(path, |_, _| true)?;
    let Some(real) = real.filter(|real| real.starts_with(disk.workspace)) else { return Ok(None) };
    Ok(disk.status(&real)?.map(|status| Match { is_linked: real != path, path: real, status }))
}
