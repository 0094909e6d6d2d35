//! The audit at a glance: what runs now, what calls ran, and how many there were.

use std::collections::BTreeSet;

use habitat_api::{AuditRecord, CallCommand, CallCount, Code, CountCalls, Fault, ListAudit, Time};

use crate::principal::Principal;
use crate::store::values;
use crate::warden::Warden;

const MOST_IDS: usize = 200;
const ENTRIES_AT_ONCE: i64 = 5000;
const COUNTS: &str = "SELECT (at - $1) / $2, count(*), count(record) FROM audit \
    LEFT JOIN audit_marks ON mark = $3 AND record = id WHERE id > $4 AND id <= $5 AND kind = 'call' GROUP BY 1";

impl Warden {
    pub async fn list_running_calls(&self, who: &Principal) -> Result<Vec<AuditRecord>, Fault> {
        let ids = self.running.borrow().keys().copied().collect();
        self.records_among(who, ids).await
    }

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
        let denied = self.audit.marks_for(&ListAudit { denied: true, ..ListAudit::default() }).await?.pop();
        let (first, newest) = (self.audit.last_before(Time(start)).await?, *self.audit.watch().borrow());
        for done in (first..newest).step_by(ENTRIES_AT_ONCE as usize) {
            for mut row in
                self.store.query(COUNTS, values![start, step, denied, done, done + ENTRIES_AT_ONCE]).await?
            {
                let (index, calls, denied): (i64, i64, i64) = (row.take()?, row.take()?, row.take()?);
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
    pub(super) async fn records_among(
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
