//! Summarizes a page of records, or exports it whole.

use habitat_api::network::{Traffic, TrafficKind};
use habitat_api::{AuditDetail, AuditSummary, Counts, Fault, GetAudit, ListAudit};
use habitat_policy::principal::Principal;
use habitat_store::tables;
use serde_json::Value;

use super::Audit;

/// A page of an export ends with the record that brings it past this.
const EXPORT_BYTES: usize = 4 << 20;

impl Audit {
    pub async fn summarize(&self, who: &Principal, list: ListAudit) -> Result<AuditSummary, Fault> {
        let mut summary = AuditSummary::default();
        for record in self.list(who, list).await?.items {
            summary.last = Some(record.id);
            let Some(status) = record.status else { continue };
            let count = |counts: &mut Counts, name: String| *counts.entry(name).or_default() += 1;
            let (facts, input) = (record.facts.0, self.input_of(record.id).await?.0);
            count(&mut summary.calls, status);
            count(
                &mut summary.commands,
                program_of(&input).unwrap_or_else(|| facts["tool"].as_str().unwrap_or_default().to_owned()),
            );
            facts["items"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|id| count(&mut summary.items, id.to_string()));
            for denial in self.result_of(record.id).await?.0["denials"].as_array().into_iter().flatten() {
                let [kind, target] = ["kind", "target"].map(|key| denial[key].as_str().unwrap_or_default());
                count(&mut summary.denials, format!("{kind} {target:.200}"));
            }
            let mut hosts = std::collections::BTreeSet::new();
            for part in tables::audit::parts_of_kind(&self.store, record.id, "network").await? {
                let traffic: Vec<Traffic> =
                    serde_json::from_slice(&self.payload(part.id).await?).unwrap_or_default();
                hosts.extend(
                    traffic
                        .into_iter()
                        .filter(|one| {
                            one.refused.is_none()
                                && matches!(one.kind, TrafficKind::Connection | TrafficKind::Request)
                        })
                        .map(|one| one.target),
                );
            }
            hosts.into_iter().for_each(|host| count(&mut summary.hosts, host));
            tokio::task::yield_now().await;
        }
        Ok(summary)
    }

    pub async fn export(&self, who: &Principal, list: ListAudit) -> Result<Vec<AuditDetail>, Fault> {
        let (mut details, mut size) = (Vec::new(), ByteCount(0));
        for record in self.list(who, list).await?.items {
            let detail = self.get(who, GetAudit { id: record.id, after: None }).await?;
            let _counting_cannot_fail = serde_json::to_writer(&mut size, &detail);
            details.push(detail);
            if size.0 > EXPORT_BYTES {
                break;
            }
        }
        Ok(details)
    }
}

/// Measures JSON without keeping it.
struct ByteCount(usize);

impl std::io::Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The first word of a call's command.
fn program_of(input: &Value) -> Option<String> {
    let word = input["argv"][0].as_str().or(input["command"][0].as_str());
    word.or_else(|| input["command"].as_str()?.split_whitespace().next()).map(|word| format!("{word:.200}"))
}
