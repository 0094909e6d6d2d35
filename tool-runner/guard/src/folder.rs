//! The folder under `guards/` that one workspace has: the jail's copies, and the guard's state.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use habitat_api::Digest;
use habitat_protocol::home::{Home, make_private_folder, remove_tree};

use crate::encoding::digest;

const COPIES: &str = "copies";
const STATE: &str = "state";
/// The state's first bytes. A change to what follows them is a new format.
const FORMAT: &[u8] = b"habitat guard 1\n";
/// It holds `1` from the start of a call that can write until all changes have been judged.
const OPEN: &str = "open";
/// The folder of a workspace that has been unused for this long is removed.
const KEEP: Duration = Duration::from_hours(90 * 24);

pub struct StateFolder {
    path: PathBuf,
    /// It is locked for as long as this guard runs.
    pub lock: File,
    pub copies: OwnedFd,
    open: File,
    saved: Option<Digest>,
}

/// Makes the folder of a workspace's copies. Another folder at the workspace's path gets another one.
pub fn copies_of(home: &Home, workspace: &Path) -> io::Result<PathBuf> {
    let name = digest("guard", workspace, &[&workspace.metadata()?.ino().to_le_bytes()]);
    let copies = home.guards().join(hex::encode(&name[..12])).join(COPIES);
    make_private_folder(&copies).map(|()| copies)
}

impl StateFolder {
    /// Waits until an earlier guard has left.
    pub fn open(home: &Home, workspace: &Path) -> io::Result<Self> {
        let copies = copies_of(home, workspace)?;
        let path = copies.with_file_name("");
        let lock = File::open(&path)?;
        lock.lock()?;
        let open = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path.join(OPEN))?;
        open.set_modified(std::time::SystemTime::now())?;
        remove_expired(home);
        Ok(Self { path, lock, copies: File::open(copies)?.into(), open, saved: None })
    }

    pub fn was_left_open(&self) -> bool {
        let mut flag = [0];
        self.open.read_exact_at(&mut flag, 0).is_ok() && flag == *b"1"
    }

    pub fn set_open(&self, is_open: bool) -> io::Result<()> {
        self.open.write_all_at(if is_open { b"1" } else { b"0" }, 0)
    }

    pub fn load(&mut self) -> io::Result<Option<Vec<u8>>> {
        let bytes = match fs::read(self.path.join(STATE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let state = bytes.strip_prefix(FORMAT).ok_or(ErrorKind::InvalidData)?;
        self.saved = Some(digest(STATE, &self.path, &[state]));
        Ok(Some(state.to_vec()))
    }

    pub fn save(&mut self, state: &[u8]) -> io::Result<()> {
        let new = Some(digest(STATE, &self.path, &[state]));
        if new != self.saved {
            let draft = self.path.join("state.new");
            let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all_at(&[FORMAT, state].concat(), 0)?;
            fs::rename(draft, self.path.join(STATE))?;
            self.saved = new;
        }
        Ok(())
    }

    /// Removes the copies that a crash has left without a record.
    pub fn remove_copies_but(&self, is_kept: impl Fn(u64) -> bool) {
        for entry in fs::read_dir(self.path.join(COPIES)).into_iter().flatten().flatten() {
            if !entry.file_name().to_str().and_then(|name| name.parse().ok()).is_some_and(&is_kept) {
                let _best_effort = fs::remove_file(entry.path());
            }
        }
    }
}

fn remove_expired(home: &Home) {
    for other in fs::read_dir(home.guards()).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let last_use = fs::metadata(other.join(OPEN)).and_then(|status| status.modified());
        if last_use.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP))
            && let Ok(folder) = File::open(&other)
            && folder.try_lock().is_ok()
        {
            let _the_next_guard_tries_again = remove_tree(&other);
        }
    }
}
