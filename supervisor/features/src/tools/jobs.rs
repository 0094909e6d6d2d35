//! The `job_*` tools, which are the job routes for a model.

use std::rc::Rc;

use habitat_api::{
    Code, Fault, JobAction, JobControl, JobGet, JobList, JobSubmit, JobWith, Json, Scope, ToolResult,
};
use habitat_policy::decision::COMMAND_TOOL;
use habitat_policy::tool_mask::narrow;
use habitat_warden::conversations::Conversation;
use habitat_warden::pipeline::{Call, Recorder};
use habitat_warden::profile_files::ProfileFiles;
use habitat_warden::warden::Warden;
use serde_json::json;

use crate::jobs::Jobs;

pub enum JobRequest {
    Submit(JobSubmit),
    Get(JobGet),
    List(JobList),
    Control(JobControl),
}

pub struct JobTools {
    profiles: Rc<ProfileFiles>,
    recorder: Rc<Recorder>,
    jobs: Rc<Jobs>,
}

impl JobTools {
    pub fn new(warden: &Warden, jobs: &Rc<Jobs>) -> Rc<Self> {
        Rc::new(Self {
            profiles: warden.profiles.clone(),
            recorder: warden.recorder.clone(),
            jobs: jobs.clone(),
        })
    }

    pub async fn call(
        &self,
        call: &mut Call<'_>,
        conversation: &Conversation,
        request: JobRequest,
    ) -> Result<ToolResult, Fault> {
        let Call { who, profile, .. } = *call;
        // An agent on stdio has no scope but `tools`.
        if who.connection().is_none() {
            let scope = match request {
                JobRequest::Submit(_) => Scope::Submit,
                JobRequest::Get(_) | JobRequest::List(_) => Scope::Read,
                JobRequest::Control(_) => Scope::Control,
            };
            who.require(Some(scope))?;
        }
        let may_start = matches!(request, JobRequest::Submit(_) | JobRequest::Control(_));
        if may_start && !conversation.mask().allows(&*self.profiles.load().await?, COMMAND_TOOL) {
            return Err(Code::Conflict.because(format!(
                "blocked: this conversation may not use {COMMAND_TOOL}, and so runs no job"
            )));
        }
        self.recorder.mask_input(call).await?;
        let result = match request {
            JobRequest::Submit(submit)
                if submit.profile.as_ref().is_some_and(|name| *name != profile.name) =>
            {
                return Err(
                    Code::Conflict.because("blocked: a tool submits jobs only under its call's own profile")
                );
            }
            JobRequest::Submit(mut submit) => {
                narrow(&mut submit.capability_mask, &conversation.presets);
                let profile = Some(profile.name.clone());
                json!(self.jobs.submit(who, JobSubmit { profile, ..submit }).await?)
            }
            JobRequest::Get(get) => json!(JobWith::from(self.jobs.get(who, get).await?)),
            JobRequest::List(list) => json!({ "items": self.jobs.list(who, list).await? }),
            JobRequest::Control(mut control) => {
                if control.action == JobAction::Message {
                    narrow(&mut control.capability_mask, &conversation.presets);
                }
                json!(JobWith::from(self.jobs.control(who, control, Some(&profile.name)).await?))
            }
        };
        // The job's own records hold the rest.
        let call_id = self.recorder.finished(&call.info, "succeeded", json!({ "job": result["id"] })).await?;
        Ok(ToolResult { call_id, is_error: false, text: result.to_string(), result: Json(result) })
    }
}
