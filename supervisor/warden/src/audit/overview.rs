//! The figures of the console's overview: which commands ran, and how many calls there were.

use std::collections::BTreeSet;

use habitat_api::{AuditRecord, CallCommand, CallCount, Code, CountCalls, Fault, ListAudit, Time};
use habitat_policy::principal::Principal;
use habitat_store::tables;
use habitat_store::tables::audit_index::StepCount;

use super::Audit;

const MOST_IDS: usize = 200;
const ENTRIES_AT_ONCE: i64 = 5000;

impl Audit {
    pub async fn list_commands(&self, who: &Principal, ids: &str) -> Result<Vec<CallCommand>, Fault> {
        let ids = ids.split(',').map(str::parse).collect::<Result<BTreeSet<_>, _>>();
        let ids = ids.ok().filter(|ids| ids.len() <= MOST_IDS).ok_or_else(|| {
            Code::InvalidRequest
                .because(format!("`ids` must be 1 to {MOST_IDS} numbers, separated by commas"))
        })?;
        let calls = self.records_among(who, ids).await?.into_iter().filter(|record| record.kind == "call");
        let start = |command: Option<String>| format!("{:.300}", command.unwrap_or_default());
        Ok(calls.map(|call| CallCommand { id: call.id, command: start(call.command) }).collect())
    }

    pub async fn count_calls(&self, count: CountCalls) -> Result<Vec<CallCount>, Fault> {
        let (seconds, steps) = (count.step_seconds.unwrap_or(60), i64::from(count.steps.unwrap_or(60)));
        if !(1..=86_400).contains(&seconds) || !(1..=1000).contains(&steps) {
            return Err(
                Code::InvalidRequest.because("`step_seconds` must be 1 to 86400, and `steps` 1 to 1000")
            );
        }
        let step = i64::from(seconds) * 1000;
        let start = (Time::now().0 / step - steps + 1) * step;
        let empty = |index| CallCount { at: Time(start + index * step), calls: 0, denied: 0 };
        let mut counts = Vec::from_iter((0..steps).map(empty));
        let denied = self.index_keys(&ListAudit { denied: true, ..ListAudit::default() }).await?.pop();
        let (first, newest) = (self.last_before(Time(start)).await?, *self.watch().borrow());
        for done in (first..newest).step_by(ENTRIES_AT_ONCE as usize) {
            let steps = tables::audit_index::count_calls(
                &self.store,
                Time(start),
                step,
                denied,
                done,
                done + ENTRIES_AT_ONCE,
            );
            for StepCount { step: index, calls, with_key: denied } in steps.await? {
                if let Some(count) = usize::try_from(index).ok().and_then(|index| counts.get_mut(index)) {
                    count.calls += calls.unsigned_abs();
                    count.denied += denied.unsigned_abs();
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(counts)
    }

    /// Leaves out those that are not the principal's.
    pub async fn records_among(
        &self,
        who: &Principal,
        ids: BTreeSet<i64>,
    ) -> Result<Vec<AuditRecord>, Fault> {
        let mut records = Vec::new();
        for id in ids {
            match self.find_record(who, id).await {
                Err(fault) if fault.code == Code::NotFound => {}
                found => records.push(found?),
            }
        }
        Ok(records)
    }
}
