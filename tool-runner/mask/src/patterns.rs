//! Finds the patterns that start at a place in a stream.
//!
//! An Aho-Corasick automaton needs a state for every byte of every spelling, which is gigabytes at the limits,
//! and is built anew for each call. A sorted list behind a small filter costs only the spellings themselves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use zeroize::Zeroizing;

use crate::SHORTEST;
use crate::spellings::Spelling;

/// The filter looks at this many bytes at a time.
const GRAM: usize = 4;

/// Up to this length, comparing afresh is cheaper than remembering.
const SHORT: usize = 64;

pub struct Patterns {
    sorted: Vec<Pattern>,
    /// By a gram's hash: bit N says that some pattern may have it at offset N.
    filter: OnceLock<Vec<u16>>,
    /// How many places have been tried without the filter.
    unfiltered: AtomicUsize,
    /// Every pattern has a gram at each of this many offsets, so the filter may step this far.
    stride: usize,
}

struct Pattern {
    bytes: Spelling,
    /// For each offset, how far the pattern agrees there with its own start. Only repetitive ones need it.
    overlaps: OnceLock<Zeroizing<Vec<usize>>>,
}

/// For each long pattern, the part of the stream that last agreed with its start. No byte is compared with a
/// pattern twice, which keeps repetitive values linear (the Z algorithm).
#[derive(Default)]
pub struct Progress(BTreeMap<usize, Range<u64>>);

#[derive(Default)]
pub struct Found {
    /// The length of the longest whole pattern, or 0.
    pub longest: usize,
    /// The text ends inside a pattern.
    pub unfinished: bool,
}

impl Patterns {
    /// Each spelling has at least `SHORTEST` bytes.
    pub fn new(mut spellings: Vec<Spelling>) -> Self {
        spellings.sort_unstable_by(|a, b| a.as_slice().cmp(b));
        spellings.dedup();
        let shortest = spellings.iter().map(|spelling| spelling.len()).min().unwrap_or(SHORTEST);
        let stride = (shortest - GRAM + 1).min(u16::BITS as usize);
        let sorted =
            spellings.into_iter().map(|bytes| Pattern { bytes, overlaps: OnceLock::new() }).collect();
        Self { sorted, filter: OnceLock::new(), unfiltered: AtomicUsize::new(0), stride }
    }

    /// The first place at or after `from` where a pattern may start, or the end of `text`.
    pub fn next_candidate(&self, text: &[u8], from: usize) -> usize {
        // Most calls print little. So the filter is built only once doing without it has cost about as much.
        if self.filter.get().is_none() && self.unfiltered.fetch_add(1, Ordering::Relaxed) < self.sorted.len()
        {
            return from;
        }
        let filter = self.filter.get_or_init(|| self.build_filter());
        let slots = filter.len() - 1;
        let mut start = from;
        while let Some(gram) = text.get(start + self.stride - 1..).and_then(<[u8]>::first_chunk) {
            let offsets = filter[hash(*gram) & slots];
            if offsets != 0 {
                return start + self.stride - 1 - offsets.ilog2() as usize;
            }
            start += self.stride;
        }
        start
    }

    fn build_filter(&self) -> Vec<u16> {
        let mut filter = vec![0; (self.sorted.len() * self.stride * 64).next_power_of_two().min(1 << 21)];
        for pattern in &self.sorted {
            for (offset, gram) in pattern.bytes.array_windows().take(self.stride).enumerate() {
                let slot = hash(*gram) & (filter.len() - 1);
                filter[slot] |= 1 << offset;
            }
        }
        filter
    }

    /// `position` is where `text` starts in the stream. It must never go back.
    pub fn at_start_of(&self, text: &[u8], position: u64, progress: &mut Progress) -> Found {
        let mut found = Found::default();
        let mut group = 0..self.sorted.len();
        for (depth, byte) in text.iter().enumerate().take(SHORT) {
            if group.len() <= 2 {
                break;
            }
            let patterns = &self.sorted[group.clone()];
            if patterns[0].bytes.len() == depth {
                found.longest = depth;
            }
            let below = patterns.partition_point(|pattern| pattern.bytes.get(depth) < Some(byte));
            let through = patterns.partition_point(|pattern| pattern.bytes.get(depth) <= Some(byte));
            group = group.start + below..group.start + through;
        }
        for index in group {
            let pattern = &self.sorted[index];
            let mut agreed = common_prefix(&pattern.bytes[..pattern.bytes.len().min(SHORT)], text);
            if agreed == SHORT {
                agreed = pattern.agreement(text, position, progress.0.entry(index).or_default());
            }
            if agreed == pattern.bytes.len() {
                found.longest = found.longest.max(agreed);
            } else if agreed == text.len() {
                found.unfinished = true;
            }
        }
        found
    }
}

impl Pattern {
    /// How many bytes of `text` agree with the pattern, given that the stream's part `last` did.
    fn agreement(&self, text: &[u8], position: u64, last: &mut Range<u64>) -> usize {
        let known = last.end.saturating_sub(position) as usize;
        if known > 0 && position > last.start {
            let overlap =
                self.overlaps.get_or_init(|| overlaps(&self.bytes))[(position - last.start) as usize];
            if overlap < known {
                return overlap;
            }
        }
        let agreed = known + common_prefix(&self.bytes[known..], &text[known..]);
        *last = position..position + agreed as u64;
        agreed
    }
}

fn overlaps(bytes: &[u8]) -> Zeroizing<Vec<usize>> {
    let mut overlaps = Zeroizing::new(vec![bytes.len(); bytes.len()]);
    let mut last = 0..0_usize;
    for offset in 1..bytes.len() {
        let known = last.end.saturating_sub(offset).min(overlaps[offset - last.start]);
        overlaps[offset] = known + common_prefix(&bytes[known..], &bytes[offset + known..]);
        if offset + overlaps[offset] > last.end {
            last = offset..offset + overlaps[offset];
        }
    }
    overlaps
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn hash(gram: [u8; GRAM]) -> usize {
    (u64::from(u32::from_le_bytes(gram)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
}
