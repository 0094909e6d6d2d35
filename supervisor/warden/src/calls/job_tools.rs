//! The `job_*` tools, which are the job routes for a model.

use habitat_api::{
    Code, Fault, JobAction, JobControl, JobGet, JobList, JobSubmit, JobWith, Json, Scope, ToolResult,
};
use serde_json::json;

use super::Asked;
use super::consent::Calling;
use super::job_work::TOOL;
use crate::conversations::narrow;
use crate::warden::Warden;

pub enum JobWish {
    Submit(JobSubmit),
    Get(JobGet),
    List(JobList),
    Control(JobControl),
}

impl Warden {
    pub(super) async fn use_jobs(
        &self,
        calling: &Calling<'_>,
        asked: &mut Asked,
        wish: JobWish,
    ) -> Result<ToolResult, Fault> {
        let Calling { who, profile, conversation, .. } = *calling;
        // An agent on stdio has no scope but `tools`.
        if who.connection().is_none() {
            let scope = match wish {
                JobWish::Submit(_) => Scope::Submit,
                JobWish::Get(_) | JobWish::List(_) => Scope::Read,
                JobWish::Control(_) => Scope::Control,
            };
            who.require(Some(scope))?;
        }
        let may_start = matches!(wish, JobWish::Submit(_) | JobWish::Control(_));
        if may_start && !conversation.allows_tool(&*self.profiles().await?, TOOL) {
            return Err(Code::Conflict
                .because(format!("blocked: this conversation may not use {TOOL}, and so runs no job")));
        }
        asked.input = self.mask(who, profile, asked, asked.input.clone()).await?;
        let result = match wish {
            JobWish::Submit(submit) if submit.profile.as_ref().is_some_and(|name| *name != profile.name) => {
                return Err(
                    Code::Conflict.because("blocked: a tool submits jobs only under its call's own profile")
                );
            }
            JobWish::Submit(mut submit) => {
                narrow(&mut submit.capability_mask, &conversation.presets);
                let profile = Some(profile.name.clone());
                json!(self.submit_job(who, JobSubmit { profile, ..submit }).await?)
            }
            JobWish::Get(get) => json!(JobWith::from(self.get_job(who, get).await?)),
            JobWish::List(list) => json!({ "items": self.list_jobs(who, list).await? }),
            JobWish::Control(mut control) => {
                if control.action == JobAction::Message {
                    narrow(&mut control.capability_mask, &conversation.presets);
                }
                json!(JobWith::from(self.control_job(who, control, Some(&profile.name)).await?))
            }
        };
        // The job's own records hold the rest.
        let call_id = self.record_whole(asked, "succeeded", json!({ "job": result["id"] })).await?;
        Ok(ToolResult { call_id, is_error: false, text: result.to_string(), result: Json(result) })
    }
}
