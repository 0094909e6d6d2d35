//! A hosted server's tools, whose names and arguments only that server knows.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::limits::JSON_DEPTH;
use crate::{Code, Fault, Json};

pub const HOSTED_PREFIX: &str = "mcp_";
/// The limit for a server's name, for its own name for a tool, and for the name that models see.
pub const NAME_BYTES: usize = 64;
const DIGEST_BYTES: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct HostedCall {
    pub name: String,
    pub arguments: Json,
}

/// The characters that model APIs accept in a tool's name.
pub fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-".contains(letter)
}

pub fn is_short_name(name: &str) -> bool {
    (1..=NAME_BYTES).contains(&name.len()) && name.chars().all(is_name_letter)
}

/// The prefix of a name that is kept when it is shortened.
pub fn name_start(name: &str) -> &str {
    name.get(..NAME_BYTES - 1 - 2 * DIGEST_BYTES).unwrap_or(name)
}

/// The start of `name`, and a digest of `source` that tells it from others with that start.
pub fn name_with_digest(name: &str, source: &str) -> String {
    format!("{}_{}", name_start(name), hex::encode(&Sha256::digest(source)[..DIGEST_BYTES]))
}

/// The name under which a tool is listed. A long one is shortened, because model APIs refuse it. The result
/// depends only on the full name.
pub fn listed_name(full_name: &str) -> String {
    if full_name.len() > NAME_BYTES { name_with_digest(full_name, full_name) } else { full_name.to_owned() }
}

impl HostedCall {
    pub(super) fn may_be_named(name: &str) -> bool {
        let is_rest = |rest: &str| rest.len() <= 2 * NAME_BYTES + 1 && rest.chars().all(is_name_letter);
        name.strip_prefix(HOSTED_PREFIX).is_some_and(is_rest)
    }

    /// Null arguments are kept, because they may mean something to the server.
    pub(super) fn new(name: &str, arguments: Value) -> Result<Self, Fault> {
        let arguments = Json(arguments);
        if arguments.is_too_deep() {
            return Err(
                Code::InvalidArguments.because(format!("{name}: arguments may nest {JSON_DEPTH} deep"))
            );
        }
        Ok(Self { name: name.to_owned(), arguments })
    }
}
