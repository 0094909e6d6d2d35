//! Reads the audit as records: a call with its output and its end, or one change.

use std::collections::{BTreeMap, HashMap};

use habitat_api::network::Traffic;
use habitat_api::{AuditDetail, AuditRecord, Code, Fault, GetAudit, Json, List, ListAudit};
use habitat_policy::principal::Principal;
use habitat_protocol::call::Stream;
use habitat_store::tables::audit::{PartRow, RecordFilter, RecordRow};
use habitat_store::{damaged, from_json, page_size, tables};
use serde_json::Value;

use super::entry::is_pruned;
use super::entry::place;
use super::worker::ToolCalls;
use super::{Audit, frames, worker};

/// A page of a record's output ends at the first entry past this.
const DETAIL_BYTES: usize = 4 << 20;
const SEARCHED_AT_ONCE: i64 = 500;

/// A range of what a call printed, stdout and stderr in the order that they came.
pub struct Printed {
    pub text: String,
    pub offset: u64,
    pub next_offset: u64,
    pub total: u64,
    /// Retention has removed some or all of it.
    pub is_pruned: bool,
}

impl Audit {
    pub async fn list(&self, principal: &Principal, list: ListAudit) -> Result<List<AuditRecord>, Fault> {
        let mut low = match list.since {
            Some(since) => self.last_before(since).await?,
            None => 0,
        };
        let mut high = match list.until {
            Some(until) => self.last_before(until).await? + 1,
            None => i64::MAX,
        };
        match list.after {
            Some(after) if list.newest_first => high = high.min(after),
            after => low = low.max(after.unwrap_or(0)),
        }
        let (limit, wanted) = (page_size(list.limit)?, list.command.as_deref().map(str::to_lowercase));
        let mut filter = RecordFilter {
            above: low,
            below: high,
            limit: if wanted.is_some() { SEARCHED_AT_ONCE } else { limit },
            newest_first: list.newest_first,
            keys: self.index_keys(&list).await?,
            principal: (!principal.sees_everything()).then_some(&principal.name),
            only_calls: list.calls || wanted.is_some(),
        };
        // Commands are sealed, so the store cannot search them.
        let has_text = |record: &AuditRecord| {
            let command = record.command.as_deref().unwrap_or_default();
            wanted.as_ref().is_none_or(|text| command.to_lowercase().contains(text))
        };
        let mut items = Vec::new();
        loop {
            let page = self.read_records(tables::audit::records(&self.store, filter.clone()).await?).await?;
            let last = page.last().map(|last| last.id).filter(|_| page.len() as i64 == filter.limit);
            items.extend(page.into_iter().filter(has_text).take(limit as usize - items.len()));
            let Some(last) = last.filter(|_| items.len() < limit as usize) else { return Ok(List { items }) };
            *if list.newest_first { &mut filter.below } else { &mut filter.above } = last;
            tokio::task::yield_now().await;
        }
    }

    /// Another principal's record is reported as missing.
    pub async fn find_record(&self, principal: &Principal, id: i64) -> Result<AuditRecord, Fault> {
        let record =
            self.read_records(Vec::from_iter(tables::audit::record(&self.store, id).await?)).await?.pop();
        let record =
            record.filter(|record| principal.sees_everything() || record.principal == principal.name);
        record.ok_or_else(|| Code::NotFound.because(format!("there is no audit record {id}")))
    }

    pub async fn get(&self, principal: &Principal, get: GetAudit) -> Result<AuditDetail, Fault> {
        let record = self.find_record(principal, get.id).await?;
        self.flush_output(get.id).await?;
        let json = |payload: Vec<u8>| Json(habitat_api::json::parse(&payload).unwrap_or_default());
        // A request for approval names items that its asker may not know.
        let is_shown = principal.sees_everything() || !record.kind.starts_with("approval.");
        let input =
            if get.after.is_none() && is_shown { self.input_of(get.id).await? } else { Json::default() };
        let (mut result, mut streams, mut next_after) = (Json::default(), [const { Vec::new() }; 3], None);
        let (mut network, mut tool_calls, mut size) = (BTreeMap::new(), ToolCalls::default(), 0);
        for PartRow { id, kind, facts, .. } in
            tables::audit::parts(&self.store, get.id, get.after.unwrap_or(0)).await?
        {
            if kind == "finished" {
                result = json(self.payload(id).await?);
            } else if kind == worker::MESSAGE {
                // Skipped, since a chat's messages only repeat its input, output and tool calls.
            } else if size < DETAIL_BYTES {
                let payload = self.payload(id).await?;
                size += payload.len();
                if kind == "network" && !payload.is_empty() {
                    let traffic: Vec<Traffic> = serde_json::from_slice(&payload).map_err(|_| damaged())?;
                    network.extend(traffic.into_iter().map(|one| (one.number, one)));
                } else if kind == worker::TOOL {
                    tool_calls.add(from_json(&facts)?, json(payload));
                } else {
                    frames::read(&payload)
                        .for_each(|(stream, bytes)| streams[stream as usize].extend_from_slice(bytes));
                }
            } else {
                next_after.get_or_insert(id - 1);
                if kind == worker::TOOL {
                    tool_calls.note_end(&from_json(&facts)?);
                }
            }
        }
        let [stdin, stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (network, tool_calls) =
            (network.into_values().collect(), tool_calls.finish(record.status.as_deref() == Some("running")));
        let pruned = get.id <= self.store.counter("audit_pruned").await?
            || tables::audit::has_pruned_part(&self.store, get.id).await?;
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
        let (mut ranges, mut total) = (Vec::new(), 0);
        let mut is_pruned = false;
        for PartRow { id, facts, has_payload, .. } in
            tables::audit::parts_of_kind(&self.store, call_id, "output").await?
        {
            let start = total;
            if has_payload != Some(true) {
                is_pruned = true;
                continue;
            }
            total += from_json::<Value>(&facts)?["bytes"].as_u64().ok_or_else(damaged)?;
            ranges.push((id, start..total));
        }
        let (is_tail, mut offset) = (offset.is_none(), offset.unwrap_or(total.saturating_sub(limit)));
        let (mut page, end) = (Vec::new(), offset.saturating_add(limit));
        for (id, range) in ranges.into_iter().filter(|(_, one)| one.start < end && one.end > offset) {
            let payload = self.payload(id).await?;
            let printed = frames::read(&payload).filter(|(stream, _)| *stream != Stream::Stdin);
            let wanted =
                printed.flat_map(|(_, bytes)| bytes).skip(offset.saturating_sub(range.start) as usize);
            page.extend(wanted.take((end - offset.max(range.start)) as usize));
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
        let Some(id) = tables::audit::finishing_part(&self.store, call_id).await? else {
            return Ok(Json::default());
        };
        Ok(Json(habitat_api::json::parse(&self.payload(id).await?).unwrap_or_default()))
    }

    /// A call's input, or its short form if `audit.max_mb` has dropped the rest.
    pub(super) async fn input_of(&self, id: i64) -> Result<Json, Fault> {
        Ok(Json(match self.payload(id).await?.as_slice() {
            [] => self.stored_short_input(id).await?.unwrap_or_default(),
            whole => habitat_api::json::parse(whole).unwrap_or_default(),
        }))
    }

    /// Empty if the entry has no payload, or it has been pruned.
    pub(super) async fn payload(&self, id: i64) -> Result<Vec<u8>, Fault> {
        let sealed = tables::audit::payload(&self.store, id).await?.ok_or_else(damaged)?;
        match sealed.filter(|sealed| !is_pruned(sealed)) {
            Some(sealed) => Ok(self.key.open(&place(id), &sealed)?.expose().to_vec()),
            None => Ok(Vec::new()),
        }
    }

    async fn read_records(&self, rows: Vec<RecordRow>) -> Result<Vec<AuditRecord>, Fault> {
        // All are read before anything is awaited, or a call that ends meanwhile would read as interrupted.
        let read = rows.into_iter().map(|mut row| Ok((row.small_input.take(), self.read_record(row)?)));
        let mut records = Vec::new();
        for (small_input, mut record) in read.collect::<Result<Vec<_>, Fault>>()? {
            if record.kind == "call" {
                record.command = self.listed_command(record.id, small_input).await?;
            }
            records.push(record);
        }
        let mut elsewhere = records
            .iter_mut()
            .filter(|record| record.service != self.service && record.status.as_deref() == Some("running"))
            .peekable();
        if elsewhere.peek().is_some() {
            let peers = self.connected_peers().await?;
            let cut_off =
                elsewhere.filter(|record| peers.get(&record.service).is_none_or(|start| record.id <= *start));
            cut_off.for_each(|record| record.status = Some("interrupted".to_owned()));
        }
        Ok(records)
    }

    /// The other services that are connected, each with the audit's newest id when its warden started.
    async fn connected_peers(&self) -> Result<HashMap<i64, i64>, Fault> {
        let connected = self.store.connected_services().await?;
        let starts = tables::leases::starts(&self.store).await?.into_iter();
        Ok(starts.filter(|(service, _)| *service != self.service && connected.contains(service)).collect())
    }

    fn read_record(&self, row: RecordRow) -> Result<AuditRecord, Fault> {
        let RecordRow { id, service, at, kind, principal, workspace, conversation: conversation_id, .. } =
            row;
        let facts = Json(from_json(&row.facts)?);
        let end: Value = row.end.and_then(|end| end.parse().ok()).unwrap_or_default();
        // A call with no end that this warden does not run was cut off by a crash.
        let may_run = service != self.service || self.open_calls.borrow().contains_key(&id);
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
