//! Each tool's arguments. The doc comments become the descriptions that a model reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Reference;
use crate::item::SecretUse;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TerminalRun {
    pub command: String,
    /// Run the command with bash (or sh).
    #[serde(default)]
    pub shell: bool,
    /// A folder inside the workspace. Default: its root.
    pub workdir: Option<String>,
    /// Seconds, at most 600. Default: 180, and none for a background process.
    pub timeout: Option<f64>,
    /// Return a process_id at once, for terminal_process.
    #[serde(default)]
    pub background: bool,
    /// Give the command a terminal.
    #[serde(default)]
    pub pty: bool,
    /// Text for the command's standard input.
    pub stdin: Option<String>,
    /// Vault items to put in the command's environment.
    #[serde(default)]
    pub secrets: Vec<SecretUse>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TerminalProcess {
    pub action: ProcessAction,
    /// Needed by every action but list.
    pub process_id: Option<Reference>,
    /// For write: text for stdin, with its own line ends.
    pub input: Option<String>,
    /// For write: close stdin afterwards.
    #[serde(default)]
    pub eof: bool,
    /// For wait: seconds, at most 600. Default: 30.
    pub timeout: Option<f64>,
    /// For log: the byte to start at. Default: 0.
    pub offset: Option<u64>,
    /// For log: how many bytes, at most 51200.
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProcessAction {
    List,
    Poll,
    Log,
    Write,
    Wait,
    Kill,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeExecute {
    pub code: String,
    /// Default: bun if it is installed, else nodejs.
    pub runtime: Option<Runtime>,
    /// Seconds, at most 600. Default: 300.
    pub timeout: Option<f64>,
    /// Vault items to put in the program's environment.
    #[serde(default)]
    pub secrets: Vec<SecretUse>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Bun,
    Nodejs,
    Python,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileRead {
    /// Absolute, or relative to the workspace.
    pub path: String,
    /// The first line, counted from 1. Default: 1.
    pub offset: Option<u64>,
    /// How many lines. Default: 500.
    pub limit: Option<u64>,
    /// Give the lines exactly as they are, without numbers or notes.
    #[serde(default)]
    pub raw: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileWrite {
    /// Absolute, or relative to the workspace.
    pub path: String,
    pub content: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileDelete {
    /// Absolute, or relative to the workspace.
    pub path: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilePatch {
    /// Absolute, or relative to the workspace.
    pub path: String,
    pub old_string: String,
    pub new_string: String,
    #[serde(default)]
    pub replace_all: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSearch {
    /// Text to find; for target=files, a glob or part of a name.
    pub pattern: String,
    #[serde(default)]
    pub target: SearchTarget,
    /// A folder or a file. Default: the workspace.
    pub path: Option<String>,
    /// Only files that match this glob, such as *.rs.
    pub file_glob: Option<String>,
    /// Read the pattern as a regular expression.
    #[serde(default)]
    pub regex: bool,
    /// How many results. Default: 50.
    pub limit: Option<u64>,
    /// How many results to skip. Default: 0.
    pub offset: Option<u64>,
    #[serde(default)]
    pub output_mode: OutputMode,
    /// Lines to show around each match. Default: 0.
    pub context: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchTarget {
    #[default]
    Content,
    Files,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputMode {
    #[default]
    Content,
    FilesOnly,
    Count,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRequest {
    /// A short name for the new vault item, such as npm-token.
    pub title: String,
    /// What it is needed for, and which rights it needs. The owner reads this.
    pub reason: String,
    /// The hosts that it is for, as HOST or HOST:PORT. The owner confirms or changes them.
    #[serde(default)]
    pub hosts: Vec<String>,
}
