//! The audit's newest entry, kept outside the store so that deleting entries from its end can be detected.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, ensure};
use habitat_api::Head;

use crate::machine_key::MachineKey;

pub const FILE: &str = "audit-head";
const CONTEXT: &[u8] = b"habitat audit head 1";

/// Holds the head's id (8 bytes, big-endian) and its MAC, sealed.
pub struct HeadFile {
    file: File,
    current: Option<Head>,
}

impl HeadFile {
    pub fn open<'a>(path: &Path, keys: impl IntoIterator<Item = &'a MachineKey>) -> anyhow::Result<Self> {
        let mut sealed = Vec::new();
        let file =
            (OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path))
                .and_then(|file| (&file).take(256).read_to_end(&mut sealed).map(|_| file))
                .with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { file, current: unseal(&sealed, keys) })
    }

    pub fn current(&self) -> Option<Head> {
        self.current
    }

    /// Writes in place, within one sector. It does not sync, because an older head is still valid after a power cut.
    pub fn advance(&mut self, key: &MachineKey, head: Head) -> anyhow::Result<()> {
        let is_forward = self.current.is_none_or(|current| head.id > current.id || head == current);
        ensure!(is_forward, "the audit's head cannot move back");
        let sealed = key.seal(CONTEXT, &[&head.id.to_be_bytes()[..], &head.mac].concat());
        self.file.write_all_at(&sealed, 0).context("cannot write the audit's head")?;
        if self.current.replace(head).is_none() {
            self.file.set_len(sealed.len() as u64)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> anyhow::Result<()> {
        self.file.sync_all().context("cannot write the audit's head")
    }
}

pub fn unseal<'a>(sealed: &[u8], keys: impl IntoIterator<Item = &'a MachineKey>) -> Option<Head> {
    let plain = keys.into_iter().find_map(|key| key.open(CONTEXT, sealed))?;
    let (id, mac) = plain.expose().split_first_chunk()?;
    Some(Head { id: i64::from_be_bytes(*id), mac: mac.try_into().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_head_lasts_and_only_moves_forward() {
        let folder = tempfile::tempdir().unwrap();
        let (path, key) =
            (folder.path().join("head"), MachineKey::create(&folder.path().join("key")).unwrap());
        let head = |id| Head { id, mac: [id as u8; 32] };
        let mut file = HeadFile::open(&path, Some(&key)).unwrap();
        assert_eq!(file.current(), None);
        file.advance(&key, head(5)).unwrap();
        assert!(file.advance(&key, head(4)).is_err());
        assert!(file.advance(&key, Head { id: 5, ..head(9) }).is_err());
        file.advance(&key, head(6)).unwrap();
        assert_eq!(HeadFile::open(&path, Some(&key)).unwrap().current(), Some(head(6)));
    }
}
