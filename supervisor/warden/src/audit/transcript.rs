//! What a running call has printed and sent, until the audit and its caller have taken it.

use std::collections::BTreeMap;

use habitat_api::network::Traffic;
use habitat_protocol::call::Stream;
use habitat_store::json;

use super::clip::Clip;
use super::entry::Entry;
use super::frames::{Frames, whole_characters};

/// An audit entry is made once this much has gathered.
const ENTRY_BYTES: usize = 256 << 10;
const ENTRY_TRAFFIC: usize = 256;

#[derive(Default)]
pub struct Transcript {
    /// For each stream, the start of a character whose rest has not come.
    cut: [Vec<u8>; 3],
    unrecorded: Frames,
    /// By number, so that the report of a connection's end replaces that of its start.
    pub traffic: BTreeMap<u64, Traffic>,
    /// Stdout and stderr since a caller last took them.
    pub unread: [Clip; 2],
}

impl Transcript {
    pub fn is_full(&self) -> bool {
        self.unrecorded.size() >= ENTRY_BYTES || self.traffic.len() >= ENTRY_TRAFFIC
    }

    pub fn take_entries(&mut self, call_id: i64) -> Vec<Entry> {
        let traffic = Vec::from_iter(std::mem::take(&mut self.traffic).into_values());
        let network = (!traffic.is_empty()).then(|| Entry::part("network", call_id).payload(json(&traffic)));
        self.unrecorded.take_entry(call_id).into_iter().chain(network).collect()
    }

    pub fn push(&mut self, stream: Stream, mut bytes: Vec<u8>, is_last: bool) {
        let cut = &mut self.cut[stream as usize];
        bytes.splice(..0, cut.drain(..));
        if !is_last {
            *cut = bytes.split_off(whole_characters(&bytes));
        }
        self.unrecorded.push(stream, &bytes);
        if stream != Stream::Stdin {
            // The strict check is many times faster.
            let text = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
            self.unread[usize::from(stream == Stream::Stderr)].push(&text);
        }
    }
}
