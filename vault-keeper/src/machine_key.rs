//! The machine key and its file.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_api::secret::Secret;
use habitat_crypto::seal::Key;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

const KEY_BYTES: usize = 32;

/// It cannot be copied, printed or serialised, and is private to this crate.
pub struct MachineKey(Key);

impl MachineKey {
    /// `None` if there is no such file.
    pub fn load(path: &Path) -> anyhow::Result<Option<Self>> {
        let name = path.display();
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = match OpenOptions::new().read(true).custom_flags(flags).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => {
                file.with_context(|| format!("cannot open the key file {name}, which may not be a link"))?
            }
        };
        let mode = file.metadata()?.mode() & 0o777;
        ensure!(
            mode & 0o077 == 0,
            "key file {name} has mode {mode:o}, open to other users; run chmod 600 on it"
        );
        Self::read(file, &format!("key file {name}")).map(Some)
    }

    pub fn read(mut file: File, name: &str) -> anyhow::Result<Self> {
        let metadata = file.metadata()?;
        ensure!(
            metadata.is_file() && metadata.len() == KEY_BYTES as u64,
            "{name} does not hold exactly {KEY_BYTES} bytes; put the right one back"
        );
        let mut bytes = vec![0; KEY_BYTES];
        file.read_exact(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        Self::new(&Secret::new(bytes))
    }

    /// Creates the key file atomically, and never replaces an existing one.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let (bytes, draft) = (Secret::random(), path.with_extension("new"));
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(bytes.expose())?;
            file.sync_all()?;
            renameat2(AT_FDCWD, &draft, AT_FDCWD, path, RenameFlags::RENAME_NOREPLACE)?;
            File::open(path.parent().unwrap_or(path))?.sync_all()
        };
        write().with_context(|| format!("cannot make the key file {}", path.display()))?;
        Self::new(&bytes)
    }

    pub fn new(bytes: &Secret) -> anyhow::Result<Self> {
        Key::new(bytes).map(Self).context("the machine key has the wrong length")
    }

    pub fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        self.0.seal(context, plain)
    }

    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Secret> {
        self.0.open(context, sealed)
    }
}
