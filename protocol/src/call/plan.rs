//! What a call is to do, and in which jail.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Driver, Template, Worker};
use crate::conditions::Conditions;
use habitat_api::network::{Endpoint, Network, Proxies};
use habitat_api::tools::{FileDelete, FilePatch, FileRead, FileSearch, FileWrite};
use habitat_api::{Access, Delivery, Descriptor, Json, Program, StreamSetup};

/// One call, as the warden has decided it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub jail: JailPlan,
    pub task: Task,
    /// What the audit will record, for the runner to mask first. Absent when there is nothing to mask.
    pub input: Option<Json>,
    /// One entry for each value that the vault-keeper sends, in its order.
    pub secrets: Vec<SecretRole>,
    pub templates: Vec<Template>,
    pub feed: Feed,
    pub timeout_ms: Option<u64>,
    /// Empty unless the call may dial out.
    pub proxies: Proxies,
    /// Other calls will join this jail's network, so it must be complete before the call is committed.
    pub is_joined: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SecretRole {
    /// Absent for a value that is only masked, and for an ssh key.
    pub env_name: Option<String>,
    pub masked: Masked,
    /// Set for a value that must stay out of the jail.
    pub brokered: Option<Brokering>,
}

impl SecretRole {
    pub fn only(masked: Masked) -> Self {
        Self { env_name: None, masked, brokered: None }
    }
}

/// Why a value is masked, which decides where it is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Masked {
    No,
    AsOwn,
    /// Another call in the workspace had it.
    AsEarlier,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brokering {
    pub item: i64,
    pub delivery: Delivery,
    pub hosts: Vec<Endpoint>,
    pub header: Option<String>,
    pub query: Option<String>,
    pub in_path: bool,
    pub body_field: Option<String>,
    pub username: Option<String>,
    /// The variable in which clients look for such a value, if the item names none.
    pub usual_variable: Option<String>,
    /// The value is the session token of the AWS key before it.
    pub is_session_token: bool,
    /// The URL at whose host the broker adds it to each request that has no credential.
    pub signs_in_at: Option<String>,
}

/// Where the command's input comes from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Feed {
    /// These bytes, then the end.
    Fixed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// These bytes, then whatever the caller writes later.
    Open(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The caller's own streams, which come with the plan and also take the output.
    Caller,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JailPlan {
    pub owner_home: PathBuf,
    pub workspace: PathBuf,
    pub repository: Option<PathBuf>,
    /// Absolute. The jail checks that it really leads into the workspace.
    pub workdir: PathBuf,
    pub profile: String,
    /// The name of the `/tmp` that this call shares with its conversation. Without one it gets its own.
    pub shared_tmp: Option<String>,
    /// From the profile. Their paths may lead through links.
    pub profile_grants: Vec<PathGrant>,
    /// From the owner's commands. Their paths had no link when they were given, and count only while so.
    pub owner_grants: Vec<PathGrant>,
    pub hide: Vec<String>,
    /// Of two with one name, the later counts.
    pub env: Vec<(String, String)>,
    /// More variables, which the command gets and which have no say in how the jail is built.
    pub command_env: Vec<(String, String)>,
    pub devices: Vec<PathBuf>,
    pub descriptors: Vec<Descriptor>,
    pub umask: u32,
    /// The caller's. Without them the command has the service's.
    pub conditions: Option<Conditions>,
    pub limits: Limits,
    pub network: Network,
    /// Set if it runs an agent. The jail of an official program has that program's login.
    pub worker: Option<Worker>,
    /// The agent program that has asked for this call.
    pub called_by: Option<Worker>,
    /// What the command leaves running goes on after it.
    pub lingers: bool,
    /// It has the command's stdin and stdout.
    pub driver: Option<Driver>,
    /// The jail lacks the workspace, and works in its private home.
    pub without_workspace: bool,
    /// Whether the workspace gets a checkpoint before the call.
    pub has_checkpoints: bool,
}

impl JailPlan {
    /// The agent program that runs in this jail.
    pub fn program(&self) -> Option<Program> {
        self.worker?.program
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathGrant {
    pub path: PathBuf,
    pub access: Access,
    /// Who gave it, for `anima why`.
    pub rule: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_mb: u64,
    pub processes: u64,
    pub tmp_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mb: 4096, processes: 512, tmp_mb: 4096 }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// Runs the first of these command lines whose program exists.
    Command {
        choices: Vec<Vec<OsString>>,
        stream_setup: StreamSetup,
    },
    File(FileTool),
    /// Says what this jail would allow at a path.
    Explain(PathBuf),
    /// Removes the shared `/tmp`.
    DiscardTmp,
    /// Needs no jail, and ends with `Prepared`: it is for the input of a call that was refused.
    MaskInput,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileTool {
    Read(FileRead),
    Write(FileWrite),
    Delete(FileDelete),
    Patch(FilePatch),
    Search(FileSearch),
}

impl Task {
    /// Whether its jail has the workspace, and so needs a link to the guard.
    pub fn needs_guard(&self, jail: &JailPlan) -> bool {
        !jail.without_workspace && !matches!(self, Self::DiscardTmp | Self::MaskInput)
    }

    pub fn may_change_workspace(&self, jail: &JailPlan) -> bool {
        self.needs_guard(jail)
            && !matches!(self, Self::File(FileTool::Read(_) | FileTool::Search(_)) | Self::Explain(_))
    }
}
