//! Path and file helpers that several commands use.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub fn current_folder() -> anyhow::Result<PathBuf> {
    real(Path::new(".")).context("cannot find the current folder")
}

/// The absolute path without links. It must be UTF-8.
pub fn real(path: &Path) -> anyhow::Result<PathBuf> {
    let real = path.canonicalize().with_context(|| path.display().to_string())?;
    ensure!(real.to_str().is_some(), "the path {} is not UTF-8; rename it", real.display());
    Ok(real)
}

/// Replaces a file atomically, even while it is being executed.
pub fn replace(path: &Path, mut content: impl Read, mode: u32) -> anyhow::Result<()> {
    let mut write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new().prefix(".anima-").tempfile_in(folder)?;
        io::copy(&mut content, draft.as_file_mut())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
