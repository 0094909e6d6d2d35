//! Reads one audit record page by page. A record can be very large, so it is never held whole. Each section is
//! read in turn from the pages that contain it.

use std::collections::BTreeMap;
use std::rc::Rc;

use habitat_api::network::Traffic;
use habitat_api::{AuditDetail, GetAudit, WorkerToolCall};
use habitat_protocol::call::Stream;

use crate::session::Session;

/// Text is escaped in pieces of this size, since that can make it six times as long.
const PIECE_BYTES: usize = 64 << 10;

/// Identifies a page: the previous page's `next_after`, or `None` for the first.
type Cursor = Option<i64>;

pub struct Pages<'a> {
    session: &'a Session,
    /// The first page, which has the record, its input and its result.
    pub first: Rc<AuditDetail>,
    /// For each stream, the pages that have some of it.
    streams: [Vec<Cursor>; 3],
    /// The network entries by number, each in its final state.
    pub network: BTreeMap<u64, Traffic>,
    /// For each tool call, the page with its input and the page with its output.
    tool_calls: BTreeMap<u32, (Cursor, Cursor)>,
    /// Whether data was pruned, before or while the pages were read.
    pub is_pruned: bool,
}

impl<'a> Pages<'a> {
    /// Reads each page once, to index the sections.
    pub async fn open(session: &'a Session, id: i64) -> anyhow::Result<Self> {
        let first = Rc::new(session.ask(GetAudit { id, after: None }).await?);
        let (streams, network, tool_calls) = Default::default();
        let mut pages = Self { session, is_pruned: first.pruned, first, streams, network, tool_calls };
        let mut cursor = None;
        loop {
            let page = pages.read(cursor).await?;
            for stream in [Stream::Stdin, Stream::Stdout, Stream::Stderr] {
                pages.streams[stream as usize].extend((!text_of(&page, stream).is_empty()).then_some(cursor));
            }
            pages.network.extend(page.network.iter().map(|one| (one.number, one.clone())));
            for call in &page.tool_calls {
                pages
                    .tool_calls
                    .entry(call.number)
                    .and_modify(|(_, end)| *end = cursor)
                    .or_insert((cursor, None));
            }
            cursor = page.next_after;
            if cursor.is_none() {
                return Ok(pages);
            }
        }
    }

    pub fn has_tool_calls(&self) -> bool {
        !self.tool_calls.is_empty()
    }

    pub fn has(&self, stream: Stream) -> bool {
        !self.streams[stream as usize].is_empty()
    }

    pub async fn each_text(
        &mut self,
        stream: Stream,
        mut take: impl FnMut(&str) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for cursor in self.streams[stream as usize].clone() {
            pieces(text_of(&*self.read(cursor).await?, stream)).try_for_each(&mut take)?;
        }
        Ok(())
    }

    pub async fn each_tool_call(
        &mut self,
        mut take: impl FnMut(&WorkerToolCall) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut at, mut page) = (None, self.first.clone());
        for (number, (start, end)) in self.tool_calls.clone() {
            if start != at {
                (at, page) = (start, self.read(start).await?);
            }
            let Some(mut call) = tool_call_of(&page, number) else { continue };
            if end.is_some()
                && let Some(ended) = tool_call_of(&*self.read(end).await?, number)
            {
                (call.status, call.output) = (ended.status, ended.output);
            }
            take(&call)?;
        }
        Ok(())
    }

    async fn read(&mut self, after: Cursor) -> anyhow::Result<Rc<AuditDetail>> {
        if after.is_none() {
            return Ok(self.first.clone());
        }
        let page = self.session.ask(GetAudit { id: self.first.record.id, after }).await?;
        self.is_pruned |= page.pruned;
        Ok(Rc::new(page))
    }
}

fn text_of(page: &AuditDetail, stream: Stream) -> &str {
    [&page.stdin, &page.stdout, &page.stderr][stream as usize]
}

fn tool_call_of(page: &AuditDetail, number: u32) -> Option<WorkerToolCall> {
    page.tool_calls.iter().find(|call| call.number == number).cloned()
}

pub fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        (!piece.is_empty()).then_some(piece)
    })
}
