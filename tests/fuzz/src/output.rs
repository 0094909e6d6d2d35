//! What a command or a worker prints.

use std::collections::BTreeSet;

use habitat_api::limits::SECRET_BYTES;
use habitat_api::{Program, ToolStatus};
use habitat_mask::{Masker, Masks};
use habitat_protocol::call::{End, Worker, WorkerEvent};
use habitat_tool_runner::{EventReader, WorkerOutput};
use memchr::memmem;

const SEPARATOR: u8 = 0xff;
const FIRST_VALUE: u8 = 0xfe;
const SECRET: &str = "hunter2-secret";

/// No value is left, and how the stream is cut makes no difference.
///
/// The input is a size for the pieces, the text, and up to three values, with `SEPARATOR` between them. In the text,
/// `FIRST_VALUE` stands for that value.
pub fn masking(input: &[u8]) {
    let Some((&size, rest)) = input.split_first().filter(|_| input.len() <= SECRET_BYTES) else { return };
    let mut parts = rest.split(|byte| *byte == SEPARATOR);
    let (text, values) = (parts.next().unwrap_or_default(), Vec::from_iter(parts.take(3)));
    let pieces = Vec::from_iter(text.splitn(8, |byte| *byte == FIRST_VALUE));
    let text = pieces.join(values.first().copied().unwrap_or_default());
    let masks = Masks::new(values.iter().copied()).unwrap();
    let streamed = |mut masker: Masker| {
        let mut masked = Vec::new();
        text.chunks(usize::from(size) + 1).for_each(|piece| masker.push(piece, &mut masked));
        masker.finish(&mut masked);
        masked
    };
    let (whole, starred) = (masks.mask_bytes(&text), streamed(masks.stream().keeping_length()));
    assert_eq!(streamed(masks.stream()), whole);
    assert_eq!(starred.len(), text.len());
    let is_long = |value: &[u8]| String::from_utf8_lossy(value).chars().count() >= 6;
    for value in values.into_iter().filter(|value| is_long(value) && !value.contains(&b'*')) {
        assert!(memmem::find(&whole, value).or(memmem::find(&starred, value)).is_none());
    }
}

/// Only a tool call that has begun can end, and nothing that is passed on holds a secret.
pub fn worker_events(input: &[u8]) {
    thread_local!(static MASKS: Masks = Masks::new([SECRET.as_bytes()]).unwrap());
    for program in [Some(Program::named("claude").unwrap()), Some(Program::named("codex").unwrap()), None] {
        let mut listener = EventReader::new(Worker { program, is_attended: false, max_turns: Some(3) });
        let (mut open, mut said) = (BTreeSet::new(), Vec::new());
        for line in input.split(|byte| *byte == b'\n') {
            let told = listener.read_line(line, |value| _ = MASKS.with(|masks| masks.mask_json(value)));
            for told in told.unwrap_or_default() {
                match told {
                    // The log masks these as a stream.
                    WorkerOutput::Piece(_) => {}
                    WorkerOutput::Line(text) | WorkerOutput::Event(WorkerEvent::Conversation(text)) => {
                        said.push(text)
                    }
                    WorkerOutput::Event(WorkerEvent::Message(message)) => said.push(message.0.to_string()),
                    WorkerOutput::Event(WorkerEvent::Tool { number, name, status, content }) => {
                        let begins = status == ToolStatus::Running;
                        assert!(if begins { open.insert(number) } else { open.remove(&number) });
                        said.extend([name, content.0.to_string()]);
                    }
                }
            }
        }
        let end = listener.conclude(&End::Exited(1), false, "");
        assert!(!said.into_iter().chain(end.answer).chain(end.error).any(|text| text.contains(SECRET)));
    }
}
