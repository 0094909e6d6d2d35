//! The owner ends one running call.

use habitat_api::{Code, DONE, Done, Fault};
use habitat_policy::principal::Principal;
use habitat_protocol::call::{CallControl, Stop};
use serde_json::json;

use super::{Features, Service};
use crate::audit::Entry;

impl<F: Features> Service<F> {
    /// A call that has ended is no error, so that a client can repeat what it is unsure of.
    pub(super) async fn stop_call(&self, who: &Principal, id: i64) -> Result<Done, Fault> {
        let record = self.warden.audit.find_record(who, id).await?;
        let process = self.warden.running.all().into_iter().find(|process| process.id == id);
        let problem = match (process, record.status.as_deref(), record.facts.0["job"].as_i64()) {
            (_, None, _) => format!("record {id} is no call"),
            (_, Some("running"), Some(job)) => format!("call {id} is the work of job {job}; cancel the job"),
            (None, Some("running"), _) => {
                format!("call {id} runs in service {}; stop it there", record.service)
            }
            (None, ..) => return Ok(DONE),
            (Some(process), ..) => {
                process.control(CallControl::Stop(Stop::Caller));
                process.ended().await;
                let entry = Entry::new("process.stopped", who.origin()).facts(json!({ "call": id }));
                return self.warden.audit.record(entry, |_| {}).await.map(|()| DONE);
            }
        };
        Err(Code::Conflict.because(problem))
    }
}
