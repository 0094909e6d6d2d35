//! A push that waits for the owner.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Endpoint;

/// An update of a remote's default branch that may drop commits. The command chose these texts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Push {
    #[schemars(with = "String")]
    pub host: Endpoint,
    /// The repository's path at the host.
    pub repository: String,
    pub branch: String,
    /// The commit that the branch is at.
    pub old: String,
    /// Absent if the push deletes the branch.
    pub new: Option<String>,
}

impl fmt::Display for Push {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, repository, branch, old, new } = self;
        let (branch, repository) = (branch.escape_default(), repository.escape_default());
        match new {
            Some(new) => write!(f, "overwrite {branch} of {host}{repository}, from {old:.12} to {new:.12}"),
            None => write!(f, "delete {branch} of {host}{repository}, which is at {old:.12}"),
        }
    }
}
