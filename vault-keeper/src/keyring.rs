//! The machine key, and its rotation.
//!
//! The next key is on disk before anything is wrapped under it. The warden then rewraps every key in one transaction.
//! So after a crash at any point, the valid key is the one that opens the store's data key.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use habitat_api::secret::Secret;
use habitat_api::{Bytes, Head, WrappedKeys};
use habitat_crypto::envelope::ITEM_KEY;
use habitat_protocol::home::Home;
use habitat_protocol::vault::Unlocked;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use crate::head::{self, HeadFile};
use crate::machine_key::MachineKey;

pub const DATA_KEY: &[u8] = b"habitat data key 1";

pub struct Keyring {
    home: Home,
    /// Absent until the warden has said that nothing is sealed yet.
    current: Option<MachineKey>,
    next: Option<MachineKey>,
    /// In memory only, for calls that read their items before a rotation and start after it.
    retired: Vec<MachineKey>,
    head: HeadFile,
    /// The key is a systemd credential, so there is no file to replace.
    is_credential: bool,
}

impl Keyring {
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        let (current, next) = (MachineKey::load(&home.machine_key())?, MachineKey::load(&next_path(home))?);
        let head = HeadFile::open(&home.vault().join(head::FILE), current.iter().chain(&next))?;
        Ok(Self { home: home.clone(), current, next, retired: Vec::new(), head, is_credential: false })
    }

    pub fn with_credential(home: &Home, credential: File) -> anyhow::Result<Self> {
        // A key file is either newer than the credential, after a rotation or a restore, or an unprotected copy of
        // it.
        for path in [home.machine_key(), next_path(home)] {
            ensure!(
                path.symlink_metadata().is_err(),
                "the machine key is a systemd credential, and {} is there too; make the credential from that \
                 file and remove the file, or take the credential out of the unit",
                path.display()
            );
        }
        let key = MachineKey::read(credential, "the machine key's credential")?;
        let head = HeadFile::open(&home.vault().join(head::FILE), Some(&key))?;
        Ok(Self {
            home: home.clone(),
            current: Some(key),
            next: None,
            retired: Vec::new(),
            head,
            is_credential: true,
        })
    }

    pub fn current(&self) -> anyhow::Result<&MachineKey> {
        self.current.as_ref().context("the vault has no key yet")
    }

    /// Fails if the key file is gone, because anything sealed now could not be opened after a restart.
    pub fn check_key_is_stored(&self) -> anyhow::Result<()> {
        let path = self.home.machine_key();
        ensure!(
            self.is_credential || path.exists(),
            "the machine key {} is missing, so a new value would be lost; run `anima doctor` before the service stops",
            path.display()
        );
        Ok(())
    }

    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Secret> {
        self.current.iter().chain(&self.next).chain(&self.retired).find_map(|key| key.open(context, sealed))
    }

    /// Makes the next key, if there is none.
    pub fn begin_rotation(&mut self) -> anyhow::Result<()> {
        ensure!(
            !self.is_credential,
            "the machine key is a systemd credential, which Habitat cannot replace; docs/operating.md says how to rotate it"
        );
        if self.next.is_none() {
            let path = next_path(&self.home);
            // An earlier attempt that failed after its rename has left a complete key there.
            self.next = Some(MachineKey::load(&path)?.map_or_else(|| MachineKey::create(&path), Ok)?);
            self.sync_folder()?;
        }
        Ok(())
    }

    pub fn next(&self) -> anyhow::Result<&MachineKey> {
        self.next.as_ref().context("no rotation has begun")
    }

    pub fn anchor(&mut self, head: Head) -> anyhow::Result<()> {
        self.head.advance(self.current.as_ref().context("the vault has no key yet")?, head)
    }

    /// Opens the store's data key, or makes one for a new store, which has nothing sealed yet. `wrapped` must already
    /// be on disk, because it decides whether a pending rotation is finished or cancelled.
    pub fn unlock(&mut self, wrapped: Option<Vec<u8>>) -> anyhow::Result<Unlocked> {
        let path = self.home.machine_key();
        let Some(wrapped) = wrapped else {
            if self.current.is_none() {
                self.current = Some(MachineKey::create(&path)?);
            }
            if self.head.current().is_none() {
                self.anchor(Head::default())?;
                self.head.sync()?;
            }
            let data_key = Secret::random();
            let wrapped = self.current()?.seal(DATA_KEY, data_key.expose());
            return Ok(Unlocked { data_key, wrapped, head: self.head.current() });
        };
        self.resolve_rotation(&wrapped).context("cannot finish rotating the machine key")?;
        let Some(key) = &self.current else {
            bail!(
                "the machine key {} is missing, and the store holds data sealed with it; put the key back, \
                 or move {} away to start empty (on PostgreSQL, name an empty database)",
                path.display(),
                self.home.store().display()
            );
        };
        let data_key = key.open(DATA_KEY, &wrapped).with_context(|| {
            let name = if self.is_credential { "the credential".into() } else { path.to_string_lossy() };
            format!("{name} is not the key that this store was sealed with; put the right one back")
        })?;
        Ok(Unlocked { data_key, wrapped, head: self.head.current() })
    }

    /// Finishes or cancels a rotation, by which key opens the data key. If neither does, both are kept.
    fn resolve_rotation(&mut self, wrapped: &[u8]) -> anyhow::Result<()> {
        let Some(next) = &self.next else { return Ok(()) };
        if next.open(DATA_KEY, wrapped).is_some() {
            if let Some(head) = self.head.current() {
                self.head.advance(next, head)?;
                self.head.sync()?;
            }
            renameat2(
                AT_FDCWD,
                &next_path(&self.home),
                AT_FDCWD,
                &self.home.machine_key(),
                RenameFlags::empty(),
            )?;
            self.retired.extend(std::mem::replace(&mut self.current, self.next.take()));
        } else if self.current.as_ref().is_some_and(|key| key.open(DATA_KEY, wrapped).is_some()) {
            fs::remove_file(next_path(&self.home))?;
            self.next = None;
        }
        self.sync_folder()
    }

    fn sync_folder(&self) -> anyhow::Result<()> {
        Ok(File::open(self.home.vault())?.sync_all()?)
    }
}

/// Wraps each key under `under`. One that `open` cannot open is left unchanged.
pub fn rewrap(
    WrappedKeys { data_key, item_keys }: WrappedKeys,
    open: impl Fn(&[u8], &[u8]) -> Option<Secret>,
    under: &MachineKey,
) -> WrappedKeys {
    let rewrap = |context, old: Bytes| {
        open(context, &old.0).map_or(old, |key| Bytes(under.seal(context, key.expose())))
    };
    WrappedKeys {
        data_key: data_key.map(|key| rewrap(DATA_KEY, key)),
        item_keys: item_keys.into_iter().map(|key| rewrap(ITEM_KEY, key)).collect(),
    }
}

pub fn next_path(home: &Home) -> PathBuf {
    home.vault().join("agent-machine.next")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_takes_the_place_of_the_file_and_is_not_rotated() {
        let folder = tempfile::tempdir().unwrap();
        let (home, moved) = (Home::open(folder.path()).unwrap(), folder.path().join("credential"));
        fs::create_dir(home.vault()).unwrap();
        let Unlocked { data_key, wrapped, .. } = Keyring::load(&home).unwrap().unlock(None).unwrap();
        let load = || Keyring::with_credential(&home, File::open(&moved).unwrap());
        fs::copy(home.machine_key(), &moved).unwrap();
        assert!(load().is_err_and(|error| error.to_string().contains("is there too")));
        fs::remove_file(home.machine_key()).unwrap();
        assert_eq!(load().unwrap().unlock(Some(wrapped.clone())).unwrap().data_key, data_key);
        assert!(load().unwrap().begin_rotation().is_err());
        fs::write(&moved, [7; 32]).unwrap();
        assert!(load().unwrap().unlock(Some(wrapped)).is_err());
        fs::write(&moved, [7; 33]).unwrap();
        assert!(load().is_err());
    }

    #[test]
    fn after_a_crash_the_stores_data_key_decides_which_key_counts() {
        for was_committed in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let home = Home::open(folder.path()).unwrap();
            fs::create_dir(home.vault()).unwrap();
            let mut keys = Keyring::load(&home).unwrap();
            let Unlocked { data_key, wrapped: old, .. } = keys.unlock(None).unwrap();
            keys.anchor(Head { id: 7, mac: [7; 32] }).unwrap();
            keys.begin_rotation().unwrap();
            let new = keys.next().unwrap().seal(DATA_KEY, data_key.expose());
            let (stored, other) = if was_committed { (new, old) } else { (old, new) };

            assert!(Keyring::load(&home).unwrap().unlock(Some(vec![0; 72])).is_err());
            assert!(next_path(&home).exists());
            for _restart in 0..2 {
                let unlocked = Keyring::load(&home).unwrap().unlock(Some(stored.clone())).unwrap();
                assert_eq!((unlocked.data_key, unlocked.head.unwrap().id), (data_key.clone(), 7));
                assert!(!next_path(&home).exists());
            }
            assert!(Keyring::load(&home).unwrap().unlock(Some(other)).is_err());
        }
    }
}
