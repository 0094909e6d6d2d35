//! What the audit keeps of a call's use of the network.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// One connection, request, signature or refused lookup. Its texts are masked.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// Counts within its call. What lasts is reported as it starts and again as it ends, under one number.
    pub number: u64,
    pub at: Time,
    pub kind: TrafficKind,
    /// `HOST`, `HOST:PORT` or a socket's path; for a signature, what it is for.
    pub target: String,
    pub method: Option<String>,
    /// Without the query.
    pub path: Option<String>,
    pub status: Option<u16>,
    /// Bytes from the jail; for a request, those of its body.
    pub sent: u64,
    pub received: u64,
    /// The vault items that were used.
    pub items: Vec<i64>,
    /// Why it was refused, or could not be carried.
    pub refused: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TrafficKind {
    Lookup,
    Connection,
    /// From the host, to a published port.
    Visit,
    Request,
    Signature,
}
