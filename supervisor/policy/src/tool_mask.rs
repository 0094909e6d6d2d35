//! Capability masks, which narrow the tools that a conversation or a job may use.

use habitat_api::tools::is_offered_to_workers;
use habitat_api::{CapabilityMask, Code, Fault, JobSubmit};

use crate::profiles::{Profile, Profiles};

/// With a job's id, it names the conversation of that job's agent.
const JOB_PREFIX: &str = "job_";

#[derive(Clone, Copy)]
pub struct ToolMask<'a> {
    /// Names of profiles or masks. A tool must be allowed by each, and one that no longer exists allows nothing.
    pub presets: &'a [String],
    pub is_for_job_agent: bool,
}

impl ToolMask<'_> {
    pub fn allows(&self, profiles: &Profiles, tool: &str) -> bool {
        (!self.is_for_job_agent || is_offered_to_workers(tool))
            && self.all(profiles, |preset| preset.allows_tool(tool))
    }

    pub fn may_allow_tools_of(&self, profiles: &Profiles, prefix: &str) -> bool {
        self.all(profiles, |preset| preset.may_allow_tools_of(prefix))
    }

    fn all(&self, profiles: &Profiles, allows: impl Fn(&Profile) -> bool) -> bool {
        self.presets.iter().all(|name| profiles.get(name).is_some_and(&allows))
    }
}

pub fn presets_of(request: &JobSubmit) -> &[String] {
    request.capability_mask.as_ref().map_or(&[], |mask| &mask.presets)
}

pub fn check_presets(profiles: &Profiles, presets: &[String]) -> Result<(), Fault> {
    match presets.iter().find(|name| profiles.get(name).is_none()) {
        Some(name) => Err(Code::InvalidRequest.because(format!("there is no profile or mask {name:.100?}"))),
        None => Ok(()),
    }
}

/// Adds `presets` to `mask`.
pub fn narrow(mask: &mut Option<CapabilityMask>, presets: &[String]) {
    for name in presets {
        let own = &mut mask.get_or_insert_default().presets;
        own.extend((!own.contains(name)).then(|| name.clone()));
    }
}

pub fn conversation_of_job(job: i64) -> String {
    format!("{JOB_PREFIX}{job}")
}

/// The job whose agent has this conversation.
pub fn job_of(conversation: &str) -> Option<i64> {
    conversation.strip_prefix(JOB_PREFIX)?.parse().ok()
}
