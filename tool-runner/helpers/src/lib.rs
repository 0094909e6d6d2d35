//! Habitat's own code that runs inside a sealed jail: the file tools, the drivers that speak a program's protocol, and
//! git's signing program. It has no more rights than a command.

mod agent_event;
mod drivers;
mod files;
pub mod gpg;

use std::io::{self, Write};

use habitat_api::secret::Secret;
use habitat_jail::helpers::{DriverStreams, FileToolPaths, Helpers};
use habitat_mask::{Masks, Source};
use habitat_protocol::call::{Driver, FileOutcome, FileTool};

pub use self::agent_event::AgentEvent;
use self::files::PathPolicy;
pub use self::files::needs_masks;

/// The entry points that the jail's pid 1 calls.
pub struct BuiltInHelpers;

impl Helpers for BuiltInHelpers {
    fn prepare_driver(&self, driver: Driver) -> io::Result<()> {
        drivers::prepare(driver)
    }

    fn run_driver(
        &self,
        driver: Driver,
        streams: DriverStreams,
        variables: &[(String, Secret)],
    ) -> anyhow::Result<()> {
        drivers::run(driver, streams, variables)
    }

    fn run_file_tool(
        &self,
        tool: &FileTool,
        &FileToolPaths { workspace, owner_home, habitat_home, hidden }: &FileToolPaths<'_>,
        masked: &[(String, Secret)],
        text: &mut (dyn Write + Send),
    ) -> anyhow::Result<FileOutcome> {
        let masks = &Masks::of(masked.iter().map(|(_, value)| (Source::Earlier, value.expose())))?;
        Ok(files::run(tool, &PathPolicy { workspace, owner_home, habitat_home, hidden, masks }, text))
    }
}
