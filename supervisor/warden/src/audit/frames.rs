//! The payload of an `output` entry: frames of a stream's number (1 byte), a length (4 bytes, big-endian) and
//! that many bytes. No frame ends inside a UTF-8 character that the stream goes on to complete.

use habitat_protocol::call::Stream;
use serde_json::json;

use super::entry::Entry;

const STREAMS: [Stream; 3] = [Stream::Stdin, Stream::Stdout, Stream::Stderr];

#[derive(Default)]
pub struct Frames {
    bytes: Vec<u8>,
    printed: usize,
}

impl Frames {
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        self.bytes.push(stream as u8);
        self.bytes.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
        self.bytes.extend_from_slice(bytes);
        self.printed += if stream == Stream::Stdin { 0 } else { bytes.len() };
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Its facts say how much of it is stdout and stderr, so that a page is found without opening each entry.
    pub fn take_entry(&mut self, call_id: i64) -> Option<Entry> {
        let Self { bytes, printed } = std::mem::take(self);
        (!bytes.is_empty())
            .then(|| Entry::part("output", call_id).facts(json!({ "bytes": printed })).payload(bytes))
    }
}

pub fn read(mut payload: &[u8]) -> impl Iterator<Item = (Stream, &[u8])> {
    std::iter::from_fn(move || {
        let (&[stream, a, b, c, d], rest) = payload.split_first_chunk()?;
        let (bytes, rest) = rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize)?;
        payload = rest;
        Some((*STREAMS.get(usize::from(stream))?, bytes))
    })
}

/// The length of `bytes` without a character that is cut off at its end.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let is_cut = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(is_cut).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_back_in_order() {
        let written: [(Stream, &[u8]); 3] =
            [(Stream::Stderr, b"a"), (Stream::Stdin, b"\0\xff"), (Stream::Stdout, b"bc")];
        let mut frames = Frames::default();
        written.iter().for_each(|(stream, bytes)| frames.push(*stream, bytes));
        let entry = frames.take_entry(1).unwrap();
        assert_eq!(entry.facts["bytes"], 3);
        assert_eq!(read(&entry.payload.unwrap()).collect::<Vec<_>>(), written);
        assert!(frames.take_entry(1).is_none());
    }

    #[test]
    fn only_a_character_that_may_go_on_is_held() {
        let text = "aé逸🙂";
        for end in 0..=text.len() {
            assert_eq!(whole_characters(&text.as_bytes()[..end]), text.floor_char_boundary(end));
        }
        assert_eq!(whole_characters(b"a\xff\x80"), 3);
    }
}
