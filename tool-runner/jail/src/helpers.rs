//! Habitat's own code that runs in a jail in place of a command, or beside one. The runner supplies it, so that this
//! crate needs no HTTP or TLS library.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use habitat_api::secret::Secret;
use habitat_protocol::call::{Driver, FileOutcome, FileTool};

/// Pid 1 calls these only once the jail is sealed. Each `run_` method gets a child process of its own.
pub trait Helpers {
    /// Writes the files that the driver's program must find when it starts.
    fn prepare_driver(&self, driver: Driver) -> io::Result<()>;

    /// Returns when the program or the runner has disconnected.
    fn run_driver(
        &self,
        driver: Driver,
        streams: DriverStreams,
        variables: &[(String, Secret)],
    ) -> anyhow::Result<()>;

    /// Writes the text for the caller to `text`. `masked` holds the values that `file_read` shows as `***`.
    fn run_file_tool(
        &self,
        tool: &FileTool,
        paths: &FileToolPaths<'_>,
        masked: &[(String, Secret)],
        text: &mut (dyn Write + Send),
    ) -> anyhow::Result<FileOutcome>;
}

pub struct DriverStreams {
    /// The channel to the runner.
    pub link: OwnedFd,
    pub to_program: OwnedFd,
    pub from_program: OwnedFd,
}

pub struct FileToolPaths<'a> {
    pub workspace: &'a Path,
    pub owner_home: &'a Path,
    pub habitat_home: &'a Path,
    /// The workspace's hidden files. The reduced jail cannot cover them, so the file tools must refuse them.
    pub hidden: &'a [PathBuf],
}

/// Writes one line to the call's stderr.
pub fn print_error(text: impl Display) {
    let _ = io::stderr().write_all(format!("anima: {text}\n").as_bytes());
}
