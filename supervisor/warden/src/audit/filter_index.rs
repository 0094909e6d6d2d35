//! The index that filters use. It is brought up to date when one is asked for, so that no call pays for it.

use habitat_api::{Fault, ListAudit, Time};
use habitat_policy::principal::Principal;
use habitat_policy::tool_mask::job_of;
use habitat_store::tables::audit::RecordFilter;
use habitat_store::tables::audit_index::IndexedEntry;
use habitat_store::{Batch, from_json, tables};
use serde_json::Value;

use super::Audit;

const ENTRIES_AT_ONCE: i64 = 2000;
const DENIED: &str = "denied";

impl Audit {
    /// The index keys that a record must have to pass the filters. The one that is likely the rarest is first.
    pub async fn index_keys(&self, list: &ListAudit) -> Result<Vec<i64>, Fault> {
        let wanted = [
            list.job.map(|id| format!("job {id}")),
            list.conversation_id.as_ref().map(|id| format!("conversation {id}")),
            list.item.map(|id| format!("item {id}")),
            list.denied.then(|| DENIED.to_owned()),
            list.token_id.map(|id| format!("by token:{id}")),
            list.workspace.as_ref().map(|path| format!("workspace {}", path.trim_end_matches('/'))),
        ];
        let keys = Vec::from_iter(wanted.iter().flatten().map(|text| self.index_key(text)));
        if !keys.is_empty() {
            self.index_new_entries().await?;
        }
        Ok(keys)
    }

    /// Stands for a caller's idempotency key in the fact `request` of the change that it has made.
    pub fn request_digest(&self, who: &Principal, key: &str) -> String {
        hex::encode(&self.key.sign(&[b"request", who.name.as_bytes(), key.as_bytes()])[..16])
    }

    /// The facts of the latest change with this `request`, or null.
    pub async fn facts_of_request(&self, digest: &str) -> Result<Value, Fault> {
        self.index_new_entries().await?;
        let keys = vec![self.index_key(&format!("request {digest}"))];
        let filter = RecordFilter {
            above: 0,
            below: i64::MAX,
            limit: 1,
            newest_first: true,
            keys,
            principal: None,
            only_calls: false,
        };
        tables::audit::records(&self.store, filter)
            .await?
            .pop()
            .map_or(Ok(Value::Null), |row| from_json(&row.facts))
    }

    /// The id of the last entry from before `time`, as long as the clock has not been set back.
    pub async fn last_before(&self, time: Time) -> Result<i64, Fault> {
        let (mut before, mut after) = (0, self.newest().await?.saturating_add(1));
        while after - before > 1 {
            let middle = before + (after - before) / 2;
            let is_before = tables::audit::time_from(&self.store, middle).await?.is_some_and(|at| at < time);
            *if is_before { &mut before } else { &mut after } = middle;
        }
        Ok(before)
    }

    async fn index_new_entries(&self) -> Result<(), Fault> {
        let (mut done, newest) = (tables::audit_index::progress(&self.store).await?, self.newest().await?);
        while done < newest {
            let (end, mut batch) = (newest.min(done + ENTRIES_AT_ONCE), Batch::default());
            for entry in tables::audit_index::entries(&self.store, done, end).await? {
                // A damaged entry is skipped here, and `audit verify` reports it.
                let (record, texts) = index_texts(entry).unwrap_or_default();
                texts
                    .iter()
                    .for_each(|text| tables::audit_index::insert(self.index_key(text), record, &mut batch));
            }
            tables::audit_index::set_progress(end, &mut batch);
            self.store.commit(batch).await?;
            done = end;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Eight bytes of a keyed digest, however long the text is.
    fn index_key(&self, text: &str) -> i64 {
        let [a, b, c, d, e, f, g, h, ..] = self.key.sign(&[b"mark", text.as_bytes()]);
        i64::from_be_bytes([a, b, c, d, e, f, g, h])
    }
}

/// The record that an entry belongs to, and the texts under which the entry makes that record findable.
fn index_texts(entry: IndexedEntry) -> Result<(i64, Vec<String>), Fault> {
    let IndexedEntry { id, kind, parent, principal, workspace, conversation, facts } = entry;
    let facts: Value = from_json(&facts)?;
    let is_denied =
        kind == "approval.denied" || facts["status"] == "refused" || facts["denials"].as_u64() > Some(0);
    let mut keys = Vec::from_iter(is_denied.then(|| DENIED.to_owned()));
    if parent.is_none() {
        keys.push(format!("by {principal}"));
        keys.extend(workspace.map(|path| format!("workspace {path}")));
        let job = facts["job"].as_i64().or(conversation.as_deref().and_then(job_of));
        keys.extend(conversation.map(|id| format!("conversation {id}")));
        keys.extend(job.map(|id| format!("job {id}")));
        keys.extend(facts["request"].as_str().map(|digest| format!("request {digest}")));
        let items = facts["items"].as_array().into_iter().flatten().chain([&facts["item"]]);
        keys.extend(items.filter_map(Value::as_i64).map(|id| format!("item {id}")));
    }
    Ok((parent.unwrap_or(id), keys))
}
