//! Requests that only the console uses: its sign-in, and views of the whole service.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

pub const SIGN_IN_CODE_SECONDS: u64 = 120;

/// Its reply is a code that `SignIn` takes once.
#[derive(Serialize, Deserialize)]
pub struct MakeSignInCode {}

/// The only request that is authenticated by a sign-in code instead of a token.
#[derive(Serialize, Deserialize)]
pub struct SignIn {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListProcesses {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRunningCalls {}

/// Ends a running call with all its processes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopCall {
    pub id: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCommands {
    /// Up to 200 ids of audit records, separated by commas.
    pub ids: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CallCommand {
    pub id: i64,
    /// The start of its command, or else of its code, path or title. It is masked.
    pub command: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CountCalls {
    /// The length of a step. Default: 60. At most a day.
    pub step_seconds: Option<u32>,
    /// How many, up to the one that holds this moment. Default: 60. At most 1000.
    pub steps: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CallCount {
    /// When the step begins.
    pub at: Time,
    pub calls: u64,
    /// Those of them that were refused, or were denied something.
    pub denied: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListProfiles {}

/// A profile with all that it inherits.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ResolvedProfile {
    pub name: String,
    /// What carries out its jobs.
    pub worker: String,
    /// The folders that have it by default.
    pub workspaces: Vec<PathBuf>,
    /// The built-in tools that it may call.
    pub tools: Vec<String>,
    /// Those that it may not.
    pub denied_tools: Vec<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hide: Vec<String>,
    /// The names of its variables.
    pub env: Vec<String>,
    /// Those that it takes from the caller.
    pub pass_env: Vec<String>,
    pub devices: Vec<PathBuf>,
    /// If absent, the whole Agent library.
    pub secrets_allow: Option<Vec<String>>,
    pub secrets_ask: Vec<String>,
    pub secrets_deny: Vec<String>,
    pub secrets_attach: Vec<String>,
    pub hosts: Vec<ResolvedHost>,
    /// The owner is asked about other hosts.
    pub asks_for_hosts: bool,
    pub host_ports: Vec<u16>,
    pub host_sockets: Vec<PathBuf>,
    /// Each is HOST_PORT:JAIL_PORT.
    pub publish: Vec<String>,
    /// Whether what its calls change can be undone.
    pub checkpoints: bool,
    pub memory_mb: u64,
    pub processes: u64,
    pub tmp_mb: u64,
    pub calls_per_minute: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ResolvedHost {
    pub host: String,
    /// If absent, any, as for `paths` and `push`.
    pub methods: Option<Vec<String>>,
    pub paths: Option<Vec<String>>,
    pub push: Option<Vec<String>>,
    pub connect: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ProcessInfo {
    pub pid: u32,
    pub parent: u32,
    /// 0 for the supervisor.
    pub depth: usize,
    pub role: String,
    /// A role's title, or a command's program without its arguments.
    pub title: String,
    pub call: Option<i64>,
    /// Resident, so pages that the processes share count in each.
    pub memory_bytes: u64,
    /// Of `no-capabilities`, `no-new-privs`, `seccomp` and `namespaces`. The kernel does not show Landlock.
    pub confinement: Vec<String>,
}
