//! The files in `tls/`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Context;
use habitat_api::secret::Secret;
use nix::fcntl::{AT_FDCWD, renameat};

use crate::tls::identity;

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn read(&self, name: &str) -> anyhow::Result<Option<Secret>> {
        let path = self.0.join(name);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.map_err(Into::into).and_then(identity::read).map(Some),
        }
        .with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes the file atomically.
    pub fn write(&self, name: &str, content: &[u8]) -> anyhow::Result<()> {
        let (path, draft) = (self.0.join(name), self.0.join(format!("{name}.new")));
        let write = || {
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(content)?;
            file.sync_all()?;
            renameat(AT_FDCWD, &draft, AT_FDCWD, &path)?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
