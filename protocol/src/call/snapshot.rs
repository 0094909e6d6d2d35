//! A folder's files that run later, as they were before a call.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The files that run later in one folder, as they were. Only the jail's code reads `state`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub folder: PathBuf,
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
}
