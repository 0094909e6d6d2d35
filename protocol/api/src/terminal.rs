//! How `anima run` connects a command's streams.

use serde::{Deserialize, Serialize};

/// How the command's three streams are connected.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StreamSetup {
    pub terminal: Option<Terminal>,
    /// Stdin is `/dev/null`. An empty pipe would make tools such as `rg` read it instead of the folder.
    pub no_input: bool,
    /// Stderr goes where stdout goes, which keeps their order.
    pub merged: bool,
}

/// The command's own terminal, and which of its streams are on it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Terminal {
    pub size: WindowSize,
    pub input: bool,
    pub output: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

/// One of the caller's descriptors above stderr.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Descriptor {
    pub number: u16,
    pub used_as: DescriptorUse,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DescriptorUse {
    Input,
    Output,
    /// As after `3>&1`.
    Stdout,
    Stderr,
}

impl Descriptor {
    /// Whether a pipe of its own comes with it.
    pub fn has_pipe(&self) -> bool {
        matches!(self.used_as, DescriptorUse::Input | DescriptorUse::Output)
    }
}
