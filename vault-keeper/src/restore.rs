//! A new `vault/` for a store that comes from a backup. The owner's command makes it, while no service runs.

use std::path::Path;

use habitat_api::secret::Secret;
use habitat_api::{Head, WrappedKeys};

use crate::head::{self, HeadFile};
use crate::keyring;
use crate::machine_key::MachineKey;

/// A vault with a fresh machine key, not the one in the backup.
pub struct NewVault {
    backup_key: MachineKey,
    machine_key: MachineKey,
}

impl NewVault {
    pub fn create(key_file: &Path, backup_key: &Secret, head: Head) -> anyhow::Result<Self> {
        let machine_key = MachineKey::create(key_file)?;
        let mut file = HeadFile::open(&key_file.with_file_name(head::FILE), None)?;
        file.advance(&machine_key, head)?;
        file.sync()?;
        Ok(Self { backup_key: MachineKey::new(backup_key)?, machine_key })
    }

    /// Wraps the backup's keys under the new machine key. One that cannot be opened is left unchanged.
    pub fn rewrap(&self, keys: WrappedKeys) -> WrappedKeys {
        keyring::rewrap(keys, |context, old| self.backup_key.open(context, old), &self.machine_key)
    }
}
