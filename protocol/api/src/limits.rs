//! The fixed limits. `docs/limits.md` lists them for users.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const REQUEST_BODY_BYTES: usize = 16 * MIB;
pub const JSON_DEPTH: usize = 64;
/// The kernel takes an argument of 128 KiB, with the NUL that ends it.
pub const COMMAND_BYTES: usize = 128 * KIB - 1;
pub const PROMPT_BYTES: usize = 128 * KIB;
pub const WORKER_EVENT_BYTES: usize = 16 * MIB;
pub const SECRET_BYTES: usize = 64 * KIB;
pub const ITEM_BYTES: usize = MIB;
pub const FIELDS_PER_ITEM: usize = 256;
pub const REVISIONS_PER_ITEM: i64 = 10;
pub const IMPORT_BYTES: usize = 64 * MIB;
pub const SECRETS_PER_CALL: usize = 64;
pub const TOOL_TIMEOUT_SECONDS: u64 = 600;
pub const OUTPUT_RETURNED_CHARS: usize = 51_200;
pub const OUTPUT_KEPT_BYTES: usize = 64 * MIB;
pub const IMAGE_BYTES: usize = 5 * MIB;
pub const CALLS_AT_ONCE: usize = 64;
pub const CALLS_WAITING: usize = 1024;
pub const BACKGROUND_PER_CONVERSATION: usize = 16;
pub const BACKGROUND_AT_ONCE: usize = 64;
pub const LONG_LIVED_AT_ONCE: usize = 128;
pub const REQUESTS_PER_LONG_LIVED_CALL: usize = 32;
/// The size of all the tools of one hosted server, as JSON.
pub const HOSTED_TOOLS_BYTES: usize = MIB;
/// The most requests that the driver of one job's agent may have in flight.
pub const DRIVER_REQUESTS_AT_ONCE: usize = 64;
pub const MODEL_REQUESTS_PER_MINUTE: u32 = 60;
/// The most model turns for one message, unless the profile has `max_turns`.
pub const CHAT_TURNS: u32 = 50;
pub const CHAT_HISTORY_BYTES: usize = 16 * MIB;
pub const JOBS_AT_ONCE: usize = 16;
pub const JOBS_AT_ONCE_PER_CALLER: usize = 4;
pub const JOBS_QUEUED_PER_CALLER: i64 = 1024;
pub const CONVERSATIONS_PER_CALLER: usize = 256;
pub const CONVERSATION_IDLE: std::time::Duration = std::time::Duration::from_secs(30 * 60);
pub const CALLS_PER_MINUTE: u32 = 6000;
pub const CALL_BURST: u32 = 1000;
pub const PAGE_ITEMS: u32 = 1000;
pub const HOSTS_PER_ITEM: usize = 64;
/// A separate limit for each of: host ports, host sockets, published ports, and rules that name an address.
pub const PORTS_PER_CALL: usize = 32;
pub const NAMES_PER_CALL: usize = 1024;
pub const CONNECTIONS_PER_CALL: usize = 512;
pub const REQUESTS_PER_CALL: usize = 128;
pub const WEBSOCKETS_PER_CALL: usize = 16;

/// The kernel refuses a seqpacket over about 208 KiB. Anything above this travels as a descriptor.
pub const PACKET_BYTES: usize = 96 * KIB;
/// Room for a request body twice over: once as typed arguments, and once as the audit's JSON.
pub const MESSAGE_BYTES: usize = 48 * MIB;
/// Those that `anima run` passes on besides the three streams.
pub const DESCRIPTORS_PER_CALL: usize = 16;

pub fn check_idempotency_key(key: Option<&String>) -> Result<(), crate::Fault> {
    const KEY_BYTES: usize = 255;
    if key.is_some_and(|key| !(1..=KEY_BYTES).contains(&key.len())) {
        let problem = format!("an idempotency key must have 1 to {KEY_BYTES} bytes");
        return Err(crate::Code::InvalidRequest.because(problem));
    }
    Ok(())
}
