use std::ffi::OsString;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Json;
use crate::network::{Endpoint, Published};
use crate::tools::{SecretUse, ToolCall};
use crate::{CapabilityMask, Denial, Descriptor, HeldBack, JailKind, Program, StreamSetup};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTools {
    pub conversation_id: Option<String>,
    pub profile: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct CallTool {
    pub call: ToolCall,
    pub conversation_id: Option<String>,
    pub profile: Option<String>,
    /// A process that is still running after this long goes on in the background, and the call returns.
    pub background_after_ms: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    /// The id of the call's audit record.
    pub call_id: i64,
    pub is_error: bool,
    /// What a model reads.
    pub text: String,
    /// The same, structured. A picture from `file_read` is `image: {mime_type, data}`, in Base64. A hosted tool has
    /// `structured_content`, and MCP's blocks for pictures, sound and files in `attachments`.
    pub result: Json,
}

impl ToolResult {
    /// A note for a model that sees only `text`, so that it does not mistake `***` for the real content.
    pub fn masking_note(result: &Json) -> Option<String> {
        masking_notice(result.0["masked"].as_u64()?).map(|notice| format!("--- {notice} ---"))
    }
}

/// `None` if nothing was masked.
pub fn masking_notice(places: u64) -> Option<String> {
    let noun = if places == 1 { "place" } else { "places" };
    (places > 0).then(|| format!("masked: a secret was replaced with *** in {places} {noun} of the output"))
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateConversation {
    pub capability_mask: Option<CapabilityMask>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub conversation_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloseConversation {
    pub conversation_id: String,
}

/// `anima run`, `anima agent`, or a command of an agent program. It comes with pipes for the command's stdin, stdout and stderr, and then for its `descriptors`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Run {
    // Serde cannot encode an `OsString` in WebAssembly, where the console uses this crate but never this request.
    #[cfg_attr(target_family = "wasm", serde(skip))]
    pub argv: Vec<OsString>,
    /// For `anima agent`. `argv` then holds only further arguments of this program.
    pub agent: Option<Program>,
    pub workdir: PathBuf,
    pub profile: Option<String>,
    /// An `id` of the form `tag:T` stands for every item with that tag.
    pub secrets: Vec<SecretUse>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub allow_hosts: Vec<Endpoint>,
    pub host_ports: Vec<u16>,
    pub host_sockets: Vec<PathBuf>,
    pub publish: Vec<Published>,
    pub env: Vec<(String, String)>,
    pub devices: Vec<PathBuf>,
    pub timeout_ms: Option<u64>,
    pub stream_setup: StreamSetup,
    pub descriptors: Vec<Descriptor>,
}

/// With this key the owner answers requests from within `anima agent`.
pub const ANSWER_KEY: &str = "Ctrl-\\";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunOutcome {
    pub call_id: i64,
    /// The status that `anima run` exits with.
    pub status: u8,
    /// Why the command did not start, or was stopped.
    pub notices: Vec<String>,
    pub jail: Option<JailKind>,
    pub denials: Vec<Denial>,
    pub held_back: Vec<HeldBack>,
    /// For an agent session: what it has changed, and how to see or undo that.
    pub changes: Option<String>,
    /// An agent's command has left processes running, and those keep its streams open.
    pub goes_on: bool,
    /// For an agent's command: what the model can do about the denials.
    pub advice: Option<String>,
}
