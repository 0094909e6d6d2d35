//! The index that filters use. It is brought up to date when one is asked for, so that no call pays for it.

use habitat_api::{Fault, ListAudit, Time};
use serde_json::Value;

use super::Audit;
use crate::conversations::job_of;
use crate::store::{Batch, Row, values};

const ENTRIES_AT_ONCE: i64 = 2000;
const ENTRIES: &str = "SELECT id, kind, parent, principal, workspace, conversation, facts FROM audit WHERE id > $1 AND id <= $2";
const DENIED: &str = "denied";

impl Audit {
    /// What a record must be marked with, the mark that is likely the rarest first.
    pub async fn marks_for(&self, list: &ListAudit) -> Result<Vec<i64>, Fault> {
        let wanted = [
            list.job.map(|id| format!("job {id}")),
            list.conversation_id.as_ref().map(|id| format!("conversation {id}")),
            list.item.map(|id| format!("item {id}")),
            list.denied.then(|| DENIED.to_owned()),
            list.token_id.map(|id| format!("by token:{id}")),
            list.workspace.as_ref().map(|path| format!("workspace {}", path.trim_end_matches('/'))),
        ];
        let marks = Vec::from_iter(wanted.iter().flatten().map(|text| self.mark(text)));
        if !marks.is_empty() {
            self.mark_new_entries().await?;
        }
        Ok(marks)
    }

    /// The id of the last entry from before `time`, as long as the clock has not been set back.
    pub async fn last_before(&self, time: Time) -> Result<i64, Fault> {
        let (mut before, mut after) = (0, self.newest().await?.saturating_add(1));
        while after - before > 1 {
            let middle = before + (after - before) / 2;
            let row = self
                .store
                .one("SELECT at FROM audit WHERE id >= $1 ORDER BY id LIMIT 1", values![middle])
                .await?;
            let is_before = row.map(|mut row| row.take::<Time>()).transpose()?.is_some_and(|at| at < time);
            *if is_before { &mut before } else { &mut after } = middle;
        }
        Ok(before)
    }

    async fn mark_new_entries(&self) -> Result<(), Fault> {
        let (mut done, newest) = (self.store.counter("audit_marks").await?, self.newest().await?);
        while done < newest {
            let (end, mut batch) = (newest.min(done + ENTRIES_AT_ONCE), Batch::default());
            for row in self.store.query(ENTRIES, values![done, end]).await? {
                // `audit verify` is what names a damaged entry.
                let (record, texts) = marks_of(row).unwrap_or_default();
                for text in texts {
                    batch.add(
                        "INSERT INTO audit_marks (mark, record) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                        values![self.mark(&text), record],
                    );
                }
            }
            batch.set_counter("audit_marks", end);
            self.store.commit(batch).await?;
            done = end;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Short, however long the text is.
    fn mark(&self, text: &str) -> i64 {
        let [a, b, c, d, e, f, g, h, ..] = self.key.sign(&[b"mark", text.as_bytes()]);
        i64::from_be_bytes([a, b, c, d, e, f, g, h])
    }
}

/// The record that an entry belongs to, and what it says of that.
fn marks_of(mut row: Row) -> Result<(i64, Vec<String>), Fault> {
    let (id, kind, parent, principal): (i64, String, Option<i64>, String) =
        (row.take()?, row.take()?, row.take()?, row.take()?);
    let (workspace, conversation, facts): (Option<String>, Option<String>, Value) =
        (row.take()?, row.take()?, row.take_json()?);
    let is_denied =
        kind == "approval.denied" || facts["status"] == "refused" || facts["denials"].as_u64() > Some(0);
    let mut marks = Vec::from_iter(is_denied.then(|| DENIED.to_owned()));
    if parent.is_none() {
        marks.push(format!("by {principal}"));
        marks.extend(workspace.map(|path| format!("workspace {path}")));
        let job = facts["job"].as_i64().or(conversation.as_deref().and_then(job_of));
        marks.extend(conversation.map(|id| format!("conversation {id}")));
        marks.extend(job.map(|id| format!("job {id}")));
        let items = facts["items"].as_array().into_iter().flatten().chain([&facts["item"]]);
        marks.extend(items.filter_map(Value::as_i64).map(|id| format!("item {id}")));
    }
    Ok((parent.unwrap_or(id), marks))
}
