//! What the next watcher must know if this one dies: which calls have changes that no checkpoint has yet.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use habitat_protocol::checkpoints::WatchedCall;
use serde::{Deserialize, Serialize};

use super::journal::{decode, encode};

pub(super) const FILE: &str = "unfinished";

#[derive(Default, Serialize, Deserialize)]
pub struct Unfinished {
    pub calls: Vec<WatchedCall>,
    /// The last moment at which one of them is known to have run, in nanoseconds.
    pub until: i64,
    /// The name under which an undo writes each file before it puts that in place.
    pub temporary_name: Option<String>,
    #[serde(skip)]
    file: Option<File>,
}

impl Unfinished {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).mode(0o600).open(folder.join(FILE))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let unfinished = Self { file: Some(file), ..decode(&bytes).unwrap_or_default() };
        unfinished.write().map(|()| unfinished)
    }

    /// One write in place, which needs no new space on the disk and which a signal cannot cut short.
    pub fn write(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.write_all_at(&encode(self)?, 0))
    }
}
