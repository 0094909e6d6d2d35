//! Records the calls that are not launched: those that are refused or pending, and those that need no jail.

use std::rc::Rc;

use habitat_api::{Fault, Json, ToolResult};
use habitat_policy::faults::is_final;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use serde_json::{Value, json};

use super::call::{Call, CallInfo, NotStarted};
use crate::audit::{Audit, Entry};
use crate::runners::Runners;
use crate::secrets::SecretPlanner;

pub struct Recorder {
    audit: Rc<Audit>,
    secrets: Rc<SecretPlanner>,
    runners: Rc<Runners>,
}

impl Recorder {
    pub(crate) fn new(audit: &Rc<Audit>, secrets: &Rc<SecretPlanner>, runners: &Rc<Runners>) -> Rc<Self> {
        Rc::new(Self { audit: audit.clone(), secrets: secrets.clone(), runners: runners.clone() })
    }

    /// Masks `text` as a call with this `input` would mask its output.
    pub async fn mask(
        &self,
        who: &Principal,
        profile: &Profile,
        input: &Json,
        text: Json,
    ) -> Result<Json, Fault> {
        let named: Vec<_> = serde_json::from_value(input.0["secrets"].clone()).unwrap_or_default();
        self.runners.mask(text, self.secrets.to_mask(who, profile, &named).await?).await
    }

    pub async fn mask_input(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        call.info.input =
            self.mask(call.who, call.profile, &call.info.input, call.info.input.clone()).await?;
        Ok(())
    }

    /// Records a call together with its end, and gives its id. Its input must be masked already.
    pub async fn finished(&self, info: &CallInfo, status: &str, result: Value) -> Result<i64, Fault> {
        let call_id = self.audit.append(vec![info.entry(&[])], |_, _| {}).await?;
        let end =
            Entry::part("finished", call_id).facts(json!({ "status": status })).payload(result.to_string());
        self.audit.append(vec![end], |_, _| {}).await.map(|_| call_id)
    }

    /// Masks the call's input and `reason`, and records both. What cannot be masked is left out.
    pub async fn not_run(&self, call: &mut Call<'_>, status: &str, reason: &str) -> Result<i64, Fault> {
        let input = &call.info.input;
        let masked = self.mask(call.who, call.profile, input, Json(json!([input.0, reason]))).await;
        let Json(mut both) = masked
            .unwrap_or_else(|fault| Json(json!([null, format!("the input could not be masked: {fault}")])));
        call.info.input = Json(both[0].take());
        self.finished(&call.info, status, json!({ "error": both[1] })).await
    }

    /// Records a call that is refused or pending, and gives its result. A fault that is not final, such as a malformed
    /// request or a busy service, is returned as it is and not recorded.
    pub async fn not_started(&self, call: &mut Call<'_>, reason: NotStarted) -> Result<ToolResult, Fault> {
        let (status, text, approval_id) = match reason {
            NotStarted::Fault(fault) if !is_final(&fault) => return Err(fault),
            NotStarted::Fault(fault) => (fault.status.into(), fault.message, None),
            NotStarted::Pending { approval_id, text } => ("pending", text, Some(approval_id)),
        };
        let call_id = self.not_run(call, status, &text).await?;
        let result = match approval_id {
            Some(id) => json!({ "status": status, "approval_id": id, "error": text }),
            None => json!({ "status": status, "error": text }),
        };
        Ok(ToolResult { call_id, is_error: true, text, result: Json(result) })
    }
}
