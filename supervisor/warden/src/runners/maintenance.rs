//! Work that a jail does for the warden itself. None of it runs a command, so it needs no authorization.

use std::path::PathBuf;

use habitat_protocol::call::JailPlan;
use serde::{Deserialize, Serialize};

pub enum Maintenance {
    /// Says what the jail would allow at this path.
    Explain(PathBuf),
    /// Removes a conversation's `/tmp`.
    DiscardTmp,
}

/// What is stored of a call's jail, which is enough to clean up in it later.
#[derive(Clone, Serialize, Deserialize)]
pub struct JailPaths {
    pub owner_home: PathBuf,
    pub workspace: PathBuf,
    pub repository: Option<PathBuf>,
    pub workdir: PathBuf,
    pub profile: String,
}

impl JailPaths {
    pub fn of(jail: &JailPlan) -> Self {
        let JailPlan { owner_home, workspace, repository, workdir, profile, .. } = jail;
        let (owner_home, workspace, workdir) = (owner_home.clone(), workspace.clone(), workdir.clone());
        Self { owner_home, workspace, repository: repository.clone(), workdir, profile: profile.clone() }
    }

    pub fn jail(self) -> JailPlan {
        let Self { owner_home, workspace, repository, workdir, profile } = self;
        JailPlan { owner_home, workspace, repository, workdir, profile, umask: 0o022, ..JailPlan::default() }
    }
}
