//! What was found in the owner's settings, kept beside a private home. While no file has changed, a call only compares
//! their stamps.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use habitat_api::secret::random;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::formats::{Facts, Format};

const RECORD: &str = "record.json";
/// A file may change again within one tick of its file system's clock, and keep its stamp.
const CLOCK_TICK: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// A digest of all else that `collected` depends on. Empty if it must not be used again.
    pub key: String,
    pub collected: Collected,
    /// The copies in the private home, by their paths in it, each with the name of what was written.
    pub placed: BTreeMap<PathBuf, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Collected {
    pub inputs: BTreeMap<PathBuf, Option<Stamp>>,
    pub files: Vec<CarriedFile>,
    /// The programs and the folders of hooks that settings name.
    pub named: Vec<Named>,
    /// The credential files in those folders.
    pub withheld: Vec<PathBuf>,
    /// A settings file that a call may have written, and a program or folder that it names.
    pub refused: Vec<(PathBuf, PathBuf)>,
    pub ignore_files: Vec<PathBuf>,
    pub facts: Facts,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct CarriedFile {
    /// Where its tool looks for it.
    pub path: PathBuf,
    pub real: PathBuf,
    /// The name of its copy in the record's folder.
    pub copy: String,
    pub has_secrets: bool,
    /// Why it is unreadable.
    pub problem: Option<String>,
    pub is_for_git: bool,
    #[serde(default)]
    pub is_executable: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Named {
    pub path: PathBuf,
    pub real: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let status = fs::metadata(path).ok()?;
        let (inode, changed) = ((status.dev(), status.ino()), (status.ctime(), status.ctime_nsec()));
        Some(Self { inode, size: status.size(), changed })
    }
}

/// The name of the copy of a file that cannot be served.
pub const UNREADABLE: &str = "unreadable";

impl CarriedFile {
    pub fn new(
        path: PathBuf,
        real: PathBuf,
        served: &[u8],
        has_secrets: bool,
        problem: Option<String>,
        format: Format,
    ) -> Self {
        let copy = if problem.is_some() { UNREADABLE.to_owned() } else { name_of(served) };
        let has_secrets = has_secrets || problem.is_some();
        let is_executable =
            format == Format::Asset && fs::metadata(&real).is_ok_and(|status| status.mode() & 0o100 != 0);
        Self { path, real, copy, has_secrets, problem, is_for_git: format == Format::Git, is_executable }
    }
}

impl Collected {
    pub fn is_current(&self) -> bool {
        self.inputs.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    /// Whether any further change is sure to show in a stamp.
    pub fn is_settled(&self) -> bool {
        let since =
            (SystemTime::now() - CLOCK_TICK).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.inputs.values().flatten().all(|stamp| stamp.changed.0 < since.as_secs().cast_signed())
    }
}

impl Record {
    pub fn load(folder: &Path) -> Self {
        let bytes = fs::read(folder.join(RECORD)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::rename(draft(folder, &serde_json::to_vec(self)?)?, folder.join(RECORD))
    }

    /// Stores new copies. Those of the last version stay, since a call that is starting may need them.
    pub fn replace(&mut self, collected: Collected, contents: &[Vec<u8>], folder: &Path) -> io::Result<()> {
        for (file, content) in collected.files.iter().zip(contents) {
            if !folder.join(&file.copy).exists() {
                fs::rename(draft_of(file, content, folder)?, folder.join(&file.copy))?;
            }
        }
        for entry in fs::read_dir(folder)?.flatten() {
            let name = entry.file_name();
            let is_needed =
                collected.files.iter().chain(&self.collected.files).any(|file| name == *file.copy);
            let age =
                entry.metadata().and_then(|status| status.modified()).ok().and_then(|at| at.elapsed().ok());
            if !is_needed && name != RECORD && age > Some(Duration::from_mins(1)) {
                let _another_call_was_first = fs::remove_file(entry.path());
            }
        }
        self.collected = collected;
        Ok(())
    }
}

pub fn name_of(content: &[u8]) -> String {
    hex::encode(&Sha256::digest(content)[..16])
}

/// A new file with the content and the mode of a copy, to be renamed into place.
pub fn draft_of(file: &CarriedFile, content: &[u8], folder: &Path) -> io::Result<PathBuf> {
    let readable = if file.is_executable { 0o700 } else { 0o600 };
    let (path, mode) = (draft(folder, content)?, if file.problem.is_some() { 0 } else { readable });
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    fs::File::open(&path)?
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(now.as_millis() as u64))?;
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(mode)).map(|()| path)
}

/// The time that a file written now would get at the least. The kernel's clock for files lags by up to a tick.
pub fn file_time() -> SystemTime {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    SystemTime::UNIX_EPOCH + Duration::try_from(now).unwrap_or_default()
}

/// Another call may replace a copy at any time. Those of [`draft_of`] are told by a time in whole milliseconds.
pub fn was_edited_since(path: &Path, start: SystemTime) -> bool {
    fs::metadata(path).is_ok_and(|status| {
        status.mtime_nsec() % 1_000_000 != 0 && status.modified().is_ok_and(|at| at >= start)
    })
}

fn draft(folder: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let path = folder.join(format!("draft-{}", hex::encode(random::<8>())));
    fs::write(&path, content).map(|()| path)
}
