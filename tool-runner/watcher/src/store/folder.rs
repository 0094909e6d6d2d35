//! The folder under `checkpoints/` that one workspace has.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use habitat_protocol::home::{Home, make_private_folder, remove_tree};
use serde::{Deserialize, Serialize};

use super::unfinished;
use crate::link::Link;

const LABEL: &str = "label.json";
const LOCK_RETRY: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub struct CheckpointFolder {
    pub workspace: PathBuf,
    /// The git folder outside the workspace that its calls have had.
    pub(crate) repository: Option<PathBuf>,
    #[serde(skip)]
    pub path: PathBuf,
}

impl CheckpointFolder {
    pub fn list(home: &Home) -> Vec<Self> {
        let entries = fs::read_dir(home.checkpoints()).into_iter().flatten().flatten();
        let mut folders = Vec::from_iter(entries.filter_map(|entry| Self::read(entry.path())));
        folders.sort_by(|a, b| a.workspace.cmp(&b.workspace));
        folders
    }

    /// Its size on disk.
    pub fn bytes(&self) -> u64 {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|status| status.blocks() * 512).sum()
    }

    /// The rename makes a watcher of these checkpoints leave.
    pub fn remove(&self) -> io::Result<()> {
        let removed = self.path.with_extension("removed");
        if removed != self.path {
            remove_tree(&removed)?;
            fs::rename(&self.path, &removed)?;
        }
        remove_tree(&removed)
    }

    /// It need not exist.
    pub(crate) fn of(home: &Home, workspace: &Path) -> Self {
        let name = blake3::hash(workspace.as_os_str().as_encoded_bytes());
        let path = home.checkpoints().join(hex::encode(&name.as_bytes()[..12]));
        let repository = Self::read(path.clone()).and_then(|label| label.repository);
        Self { workspace: workspace.to_owned(), repository, path }
    }

    pub(crate) fn make(self, repository: Option<&Path>) -> io::Result<Self> {
        let folder = Self { repository: repository.map(Path::to_owned), ..self };
        let (path, label) = (folder.path.join(LABEL), serde_json::to_vec(&folder)?);
        if fs::read(&path).ok().as_ref() != Some(&label) {
            make_private_folder(&folder.path)?;
            fs::write(path, label)?;
        }
        Ok(folder)
    }

    /// Waits until an earlier watcher has left. The lock lasts as long as the returned file.
    pub(crate) fn lock(&self, link: &Link) -> io::Result<File> {
        let folder = File::open(&self.path)?;
        loop {
            match folder.try_lock() {
                Err(TryLockError::WouldBlock) if !link.is_closed() => std::thread::sleep(LOCK_RETRY),
                locked => return Ok(locked.map(|()| folder)?),
            }
            link.report(|| "waiting for the last checkpoint".to_owned());
        }
    }

    /// Removes the checkpoints of the workspaces that no watcher has followed for `keep`.
    pub(crate) fn remove_expired_others(&self, home: &Home, keep: Duration) {
        for other in Self::list(home).into_iter().filter(|other| other.path != self.path) {
            let last_use =
                fs::metadata(other.path.join(unfinished::FILE)).and_then(|status| status.modified());
            if last_use.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > keep))
                && let Ok(folder) = File::open(&other.path)
                && folder.try_lock().is_ok()
            {
                let _the_next_watcher_tries_again = other.remove();
            }
        }
    }

    fn read(path: PathBuf) -> Option<Self> {
        let label: Self = serde_json::from_slice(&fs::read(path.join(LABEL)).ok()?).ok()?;
        Some(Self { path, ..label })
    }
}
