//! What a caller wants a jail to do, and that request together with its jail and its secrets.

use std::ffi::OsString;
use std::path::PathBuf;

use habitat_api::StreamSetup;
use habitat_api::tools::SecretUse;
use habitat_protocol::call::{Feed, JailPlan, Task};

use crate::jail::{Audience, complete_env};
use crate::profiles::Profile;
use crate::secrets::Secrets;

#[derive(Clone)]
pub struct CallRequest {
    pub task: Task,
    pub feed: Feed,
    pub timeout_ms: Option<u64>,
    /// Absolute, or relative to the workspace.
    pub workdir: Option<PathBuf>,
    /// The vault items that it names. With `None` it does not get those that its profile attaches either.
    pub items: Option<Vec<SecretUse>>,
}

impl CallRequest {
    /// It has no input and no time limit, since its driver feeds it and each request has a limit of its own.
    pub fn long_lived(choices: Vec<Vec<OsString>>) -> Self {
        Self {
            task: Task::Command { choices, stream_setup: StreamSetup::default() },
            feed: Feed::Fixed(Vec::new()),
            timeout_ms: None,
            workdir: None,
            items: None,
        }
    }
}

/// A call that is ready for [`crate::decision::decide`].
pub struct PlannedCall {
    pub request: CallRequest,
    pub jail: JailPlan,
    pub secrets: Secrets,
}

impl PlannedCall {
    /// For a command that no person sits in front of.
    pub fn unattended(profile: &Profile, request: CallRequest, mut jail: JailPlan, secrets: Secrets) -> Self {
        let has_terminal =
            matches!(&request.task, Task::Command { stream_setup, .. } if stream_setup.terminal.is_some());
        complete_env(&mut jail, profile, Audience::Program { has_terminal }, &secrets.plain);
        Self { request, jail, secrets }
    }
}
