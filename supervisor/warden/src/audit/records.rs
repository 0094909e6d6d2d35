//! Reads the audit as records: a call with its output and its end, or one change.

use std::collections::BTreeMap;

use habitat_api::network::Traffic;
use habitat_api::{AuditDetail, AuditRecord, Code, Fault, GetAudit, Json, List, ListAudit};
use habitat_protocol::call::Stream;
use serde_json::Value;

use super::entry::{is_pruned, place};
use super::frames;
use super::worker::{self, ToolCalls};
use crate::principal::Principal;
use crate::store::{Row, damaged, page_size, values};
use crate::warden::Warden;

/// A page of a record's output ends at the first entry past this.
const DETAIL_BYTES: usize = 4 << 20;
/// It ends with how a call ended, and with its input if that is small.
const COLUMNS: &str = "SELECT id, service, at, kind, principal, workspace, conversation, facts, \
    (SELECT CASE WHEN part.kind = 'finished' THEN part.facts END FROM audit part WHERE part.parent = audit.id \
     ORDER BY part.id DESC LIMIT 1), CASE WHEN kind = 'call' AND length(payload) <= 4096 THEN payload END";
const HAS_PRUNED_PART: &str =
    "SELECT id FROM audit WHERE (id = $1 OR parent = $1) AND length(payload) = 16 LIMIT 1";

/// A stretch of what a call printed, stdout and stderr in the order that they came.
pub struct Printed {
    pub text: String,
    pub offset: u64,
    pub next_offset: u64,
    pub total: u64,
    /// Retention has removed some or all of it.
    pub is_pruned: bool,
}

impl Warden {
    pub async fn list_audit(
        &self,
        principal: &Principal,
        list: ListAudit,
    ) -> Result<List<AuditRecord>, Fault> {
        let mut low = match list.since {
            Some(since) => self.audit.last_before(since).await?,
            None => 0,
        };
        let mut high = match list.until {
            Some(until) => self.audit.last_before(until).await? + 1,
            None => i64::MAX,
        };
        match list.after {
            Some(after) if list.newest_first => high = high.min(after),
            after => low = low.max(after.unwrap_or(0)),
        }
        let mut values = values![low, high, page_size(list.limit)?];
        let (mut from, mut id, mut conditions) = ("audit", "id", String::new());
        for (index, mark) in self.audit.marks_for(&list).await?.into_iter().enumerate() {
            values.push(mark.into());
            let number = values.len();
            if index == 0 {
                // The first mark's records are walked in their order, and each is tried for the rest.
                (from, id) = ("audit_marks marked CROSS JOIN audit", "marked.record");
                conditions += &format!(" AND marked.mark = ${number} AND id = marked.record");
            } else {
                conditions += &format!(
                    " AND EXISTS (SELECT 1 FROM audit_marks WHERE mark = ${number} AND record = audit.id)"
                );
            }
        }
        let way = if list.newest_first { "DESC" } else { "ASC" };
        let (mut range, mut order) = (format!("{id} > $1 AND {id} < $2"), format!("{id} {way}"));
        if !principal.sees_everything() {
            values.push(principal.name.as_str().into());
            let (name, is_filtered) = (format!("${}", values.len()), !conditions.is_empty());
            // Left to itself, either store may walk everyone's records for the few of one principal.
            if !is_filtered && self.store.is_postgres() {
                range = format!("(principal, id) > ({name}, $1) AND (principal, id) < ({name}, $2)");
                order = format!("principal {way}, id {way}");
            } else {
                from = if is_filtered { from } else { "audit INDEXED BY audit_by_principal" };
                conditions += &format!(" AND principal = {name}");
            }
        }
        let statement = format!(
            "{COLUMNS} FROM {from} WHERE parent IS NULL AND {range}{conditions} ORDER BY {order} LIMIT $3"
        );
        let rows = self.store.query(&statement, values).await?;
        Ok(List { items: self.read_records(rows).await? })
    }

    /// Another principal's record is as absent as one that never was.
    pub async fn find_record(&self, principal: &Principal, id: i64) -> Result<AuditRecord, Fault> {
        let statement = format!("{COLUMNS} FROM audit WHERE parent IS NULL AND id = $1");
        let record = self.read_records(self.store.query(&statement, values![id]).await?).await?.pop();
        let record =
            record.filter(|record| principal.sees_everything() || record.principal == principal.name);
        record.ok_or_else(|| Code::NotFound.because(format!("there is no audit record {id}")))
    }

    pub async fn get_audit(&self, principal: &Principal, get: GetAudit) -> Result<AuditDetail, Fault> {
        let record = self.find_record(principal, get.id).await?;
        self.flush_output(get.id).await?;
        let json = |payload: Vec<u8>| Json(habitat_api::json::parse(&payload).unwrap_or_default());
        // A request for approval names items that its asker may not know.
        let is_shown = principal.sees_everything() || !record.kind.starts_with("approval.");
        let input =
            if get.after.is_none() && is_shown { self.input_of(get.id).await? } else { Json::default() };
        let (mut result, mut streams, mut next_after) = (Json::default(), [const { Vec::new() }; 3], None);
        let (mut network, mut tool_calls, mut size) = (BTreeMap::new(), ToolCalls::default(), 0);
        let statement = "SELECT id, kind, facts FROM audit WHERE parent = $1 AND id > $2 ORDER BY id";
        for mut row in self.store.query(statement, values![get.id, get.after.unwrap_or(0)]).await? {
            let (id, kind): (i64, String) = (row.take()?, row.take()?);
            if kind == "finished" {
                result = json(self.payload(id).await?);
            } else if kind == worker::MESSAGE {
                // The input, the output and the tool calls say the same.
            } else if size < DETAIL_BYTES {
                let payload = self.payload(id).await?;
                size += payload.len();
                if kind == "network" && !payload.is_empty() {
                    let traffic: Vec<Traffic> = serde_json::from_slice(&payload).map_err(|_| damaged())?;
                    network.extend(traffic.into_iter().map(|one| (one.number, one)));
                } else if kind == worker::TOOL {
                    tool_calls.add(row.take_json()?, json(payload));
                } else {
                    frames::read(&payload)
                        .for_each(|(stream, bytes)| streams[stream as usize].extend_from_slice(bytes));
                }
            } else {
                next_after.get_or_insert(id - 1);
                if kind == worker::TOOL {
                    tool_calls.note_end(&row.take_json()?);
                }
            }
        }
        let [stdin, stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (network, tool_calls) =
            (network.into_values().collect(), tool_calls.finish(record.status.as_deref() == Some("running")));
        let pruned =
            get.id <= self.store.counter("audit_pruned").await? || self.has_pruned_part(get.id).await?;
        Ok(AuditDetail {
            record,
            input,
            result,
            stdin,
            stdout,
            stderr,
            network,
            tool_calls,
            next_after,
            pruned,
        })
    }

    /// Up to `limit` bytes from `offset` or, without one, the last.
    pub async fn printed(&self, call_id: i64, offset: Option<u64>, limit: u64) -> Result<Printed, Fault> {
        self.flush_output(call_id).await?;
        let (mut stretches, mut total) = (Vec::new(), 0);
        let mut is_pruned = false;
        let statement = "SELECT id, length(payload) > 16, facts FROM audit WHERE parent = $1 AND kind = 'output' ORDER BY id";
        for mut row in self.store.query(statement, values![call_id]).await? {
            let (id, start) = (row.take()?, total);
            if row.take::<Option<bool>>()? != Some(true) {
                is_pruned = true;
                continue;
            }
            total += row.take_json::<Value>()?["bytes"].as_u64().ok_or_else(damaged)?;
            stretches.push((id, start..total));
        }
        let (is_tail, mut offset) = (offset.is_none(), offset.unwrap_or(total.saturating_sub(limit)));
        let (mut page, end) = (Vec::new(), offset.saturating_add(limit));
        for (id, stretch) in stretches.into_iter().filter(|(_, one)| one.start < end && one.end > offset) {
            let payload = self.payload(id).await?;
            let printed = frames::read(&payload).filter(|(stream, _)| *stream != Stream::Stdin);
            let wanted =
                printed.flat_map(|(_, bytes)| bytes).skip(offset.saturating_sub(stretch.start) as usize);
            page.extend(wanted.take((end - offset.max(stretch.start)) as usize));
        }
        // A character that the page would cut is left whole for the one before or after.
        if is_tail && offset > 0 {
            let cut = page.iter().take(3).take_while(|byte| matches!(byte, 0x80..=0xbf)).count();
            page.drain(..cut);
            offset += cut as u64;
        }
        if end < total && frames::whole_characters(&page) > 0 {
            page.truncate(frames::whole_characters(&page));
        }
        let next_offset = offset.min(total) + page.len() as u64;
        Ok(Printed {
            text: String::from_utf8_lossy(&page).into_owned(),
            offset,
            next_offset,
            total,
            is_pruned,
        })
    }

    /// How a call has ended. Null until it has.
    pub async fn result_of(&self, call_id: i64) -> Result<Json, Fault> {
        let statement =
            "SELECT id FROM audit WHERE parent = $1 AND kind = 'finished' ORDER BY id DESC LIMIT 1";
        let Some(mut row) = self.store.one(statement, values![call_id]).await? else {
            return Ok(Json::default());
        };
        Ok(Json(habitat_api::json::parse(&self.payload(row.take()?).await?).unwrap_or_default()))
    }

    /// Its short form, if `audit.max_mb` has dropped the whole.
    pub(super) async fn input_of(&self, id: i64) -> Result<Json, Fault> {
        Ok(Json(match self.payload(id).await?.as_slice() {
            [] => self.audit.stored_short_input(id).await?.unwrap_or_default(),
            whole => habitat_api::json::parse(whole).unwrap_or_default(),
        }))
    }

    async fn has_pruned_part(&self, id: i64) -> Result<bool, Fault> {
        Ok(self.store.one(HAS_PRUNED_PART, values![id]).await?.is_some())
    }

    /// Empty if there is none, or no more.
    pub(super) async fn payload(&self, id: i64) -> Result<Vec<u8>, Fault> {
        let mut row = self
            .store
            .one("SELECT payload FROM audit WHERE id = $1", values![id])
            .await?
            .ok_or_else(damaged)?;
        match row.take::<Option<Vec<u8>>>()?.filter(|sealed| !is_pruned(sealed)) {
            Some(sealed) => Ok(self.audit.key.open(&place(id), &sealed)?.expose().to_vec()),
            None => Ok(Vec::new()),
        }
    }

    async fn read_records(&self, rows: Vec<Row>) -> Result<Vec<AuditRecord>, Fault> {
        // All are read before anything is awaited, or a call that ends meanwhile would read as interrupted.
        let read =
            rows.into_iter().map(|mut row| Ok((self.read_record(&mut row)?, row.take().ok().flatten())));
        let mut records = Vec::new();
        for (mut record, small_input) in read.collect::<Result<Vec<_>, Fault>>()? {
            if record.kind == "call" {
                record.command = self.listed_command(record.id, small_input).await?;
            }
            records.push(record);
        }
        let mut elsewhere = records
            .iter_mut()
            .filter(|record| {
                record.service != self.audit.service && record.status.as_deref() == Some("running")
            })
            .peekable();
        if elsewhere.peek().is_some() {
            let peers = self.connected_peers().await?;
            let cut_off =
                elsewhere.filter(|record| peers.get(&record.service).is_none_or(|start| record.id <= *start));
            cut_off.for_each(|record| record.status = Some("interrupted".to_owned()));
        }
        Ok(records)
    }

    fn read_record(&self, row: &mut Row) -> Result<AuditRecord, Fault> {
        let (id, service, at, kind): (_, _, _, String) = (row.take()?, row.take()?, row.take()?, row.take()?);
        let (principal, workspace, conversation_id) = (row.take()?, row.take()?, row.take()?);
        let facts = Json(row.take_json()?);
        let end: Value = row.take::<Option<String>>()?.and_then(|end| end.parse().ok()).unwrap_or_default();
        // A call with no end that this warden does not run was cut off by a crash.
        let may_run = service != self.audit.service
            || self.running.borrow().contains_key(&id)
            || self.long_lived_calls.is_answering(id);
        let unfinished = if may_run { "running" } else { "interrupted" };
        Ok(AuditRecord {
            id,
            service,
            at,
            status: (kind == "call").then(|| end["status"].as_str().unwrap_or(unfinished).to_owned()),
            kind,
            principal,
            workspace,
            conversation_id,
            facts,
            command: None,
            exit_code: end["exit_code"].as_i64().and_then(|code| code.try_into().ok()),
            duration_ms: end["duration_ms"].as_u64(),
            denials: end["denials"].as_u64().unwrap_or(0),
        })
    }
}
