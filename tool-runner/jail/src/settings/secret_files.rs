//! The secret files among an agent program's skills and plugins.

use std::fs;
use std::path::{Path, PathBuf};

use habitat_guard::secrets::catalogue::SecretKind;

use crate::credential_files;

const ENTRIES_SEARCHED: usize = 100_000;
/// Each needs a mount.
const MAX_FOUND: usize = 256;

pub fn is_secret_file(path: &Path) -> bool {
    credential_files::by_name(path).is_some()
        || SecretKind::of(path).is_some_and(|kind| kind != SecretKind::MaybeKey)
}

/// A folder that is too large to search, or has too many, is given in their place.
pub fn secret_files_in(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    folders.into_iter().flat_map(|top| search(&top).unwrap_or(vec![top])).collect()
}

fn search(top: &Path) -> Option<Vec<PathBuf>> {
    let (mut folders, mut found, mut left) = (vec![top.to_owned()], Vec::new(), ENTRIES_SEARCHED);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            left = left.checked_sub(1)?;
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            match entry.file_name().to_str() {
                // A remote's URL may have a token.
                Some(".git") if kind.is_dir() => found.push(path.join("config")),
                Some("node_modules" | ".venv") => {}
                _ if kind.is_dir() => folders.push(path),
                _ => found.extend((kind.is_file() && is_secret_file(&path)).then_some(path)),
            }
        }
    }
    (found.len() <= MAX_FOUND).then_some(found)
}
