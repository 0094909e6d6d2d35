//! Changing a file that belongs to another program.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use habitat_protocol::home::make_private_folder;
use tempfile::NamedTempFile;

/// A change that is worked out but not yet made.
pub struct Edit {
    path: PathBuf,
    new_text: Option<String>,
}

impl Edit {
    /// `change` is given the file's text, which is empty if there is no file.
    pub fn prepare(
        path: PathBuf,
        change: impl FnOnce(&str) -> anyhow::Result<String>,
    ) -> anyhow::Result<Self> {
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("nothing was changed: cannot read {}", path.display()))?,
        };
        let new_text =
            change(&text).with_context(|| format!("nothing was changed: cannot edit {}", path.display()))?;
        Ok(Self { path, new_text: Some(new_text).filter(|new_text| *new_text != text) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether there was anything to change.
    pub fn apply(&self) -> anyhow::Result<bool> {
        let Some(text) = &self.new_text else { return Ok(false) };
        replace(&self.path, text).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(true)
    }
}

/// Keeps the file's mode and any link to it. A new file is for the owner alone.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut path = path.to_owned();
    // `canonicalize` fails for a dangling link. A loop of links is impossible here, since the file was read.
    while let Ok(target) = fs::read_link(&path) {
        path.pop();
        path.push(target);
    }
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    make_private_folder(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}
