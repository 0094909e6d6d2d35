//! Where a call may connect to, and the record of where it did.

mod addresses;
mod endpoint;
mod push;
mod rules;
mod traffic;

use serde::{Deserialize, Serialize};

pub use self::{addresses::*, endpoint::*, push::*, rules::*, traffic::*};
use crate::secret::Secret;

/// The ports on which a connection can wait for the owner's approval. A name lookup has no port, so a
/// connection to any other fails first.
pub const USUAL_PORTS: [u16; 3] = [HTTPS_PORT, HTTP_PORT, SSH_PORT];
/// The reason of the denial for a host that the owner has yet to answer about.
pub const APPROVAL_PENDING: &str = "the owner's approval is pending";

/// The service's own `ALL_PROXY`, `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. They may hold a password.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Proxies {
    pub all: Secret,
    pub http: Secret,
    pub https: Secret,
    pub exceptions: String,
}
