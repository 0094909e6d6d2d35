//! Turns a worker's stdout into a log that a person can read, and into its tool calls for the audit.

use std::io;

use habitat_api::limits::WORKER_EVENT_BYTES;
use habitat_protocol::call::{Stream, WorkerEvent};
use habitat_protocol::message::FromRunner;

use crate::masking::MaskedStream;
use crate::output::{CHUNK_BYTES, Output};
use crate::pipe::{Chunk, Pipe};
use crate::workers::{EventReader, WorkerOutput};

/// The least that an audit entry counts against the output limit, so that the limit also bounds the number of
/// entries.
const ENTRY_BYTES: usize = 1024;
const TOO_LONG: &[u8] = b"! an event of over 16 MiB is left out\n";

struct Transcript<'a> {
    output: &'a Output<'a>,
    event_reader: &'a mut EventReader,
    log: MaskedStream<'a>,
}

pub async fn record<'a>(
    source: Pipe,
    output: &'a Output<'a>,
    event_reader: &'a mut EventReader,
) -> io::Result<()> {
    let mut transcript = Transcript { output, event_reader, log: output.masks.stream() };
    let (mut buffer, mut bytes_after_exit) = (Chunk::with_capacity(CHUNK_BYTES), 0);
    // `None` while the rest of an overlong line is being skipped.
    let mut line = Some(Vec::new());
    loop {
        output.read(&source, &mut buffer, &mut bytes_after_exit).await;
        if buffer.is_empty() {
            transcript.take(&line.unwrap_or_default()).await?;
            let mut rest = Vec::new();
            transcript.log.finish(&mut rest);
            output.note_masked(transcript.log.places(), false);
            return output.record(Stream::Stdout, &rest).await;
        }
        for part in buffer.split_inclusive(|byte| *byte == b'\n') {
            if line.take_if(|line| line.len() + part.len() > WORKER_EVENT_BYTES).is_some() {
                transcript.write(TOO_LONG).await?;
            }
            line.iter_mut().for_each(|line| line.extend_from_slice(part));
            if part.ends_with(b"\n") {
                transcript.take(&line.replace(Vec::new()).unwrap_or_default()).await?;
            }
        }
    }
}

impl Transcript<'_> {
    async fn take(&mut self, line: &[u8]) -> io::Result<()> {
        let output = self.output;
        output.masks.receive_pending()?;
        let mask = |value: &mut _| output.note_masked(output.masks.mask_json(value), false);
        let Some(outputs) = self.event_reader.read_line(line, mask) else {
            return self.write(line).await;
        };
        for item in outputs {
            match item {
                WorkerOutput::Line(text) => self.write(format!("{}\n", text.trim_end()).as_bytes()).await?,
                WorkerOutput::Piece(text) => self.write(text.as_bytes()).await?,
                WorkerOutput::Event(event) => {
                    let bytes = match &event {
                        WorkerEvent::Tool { content, .. } | WorkerEvent::Message(content) => {
                            content.0.to_string().len().max(ENTRY_BYTES)
                        }
                        WorkerEvent::Conversation(_) => ENTRY_BYTES,
                    };
                    if output.count(Stream::Stdout, bytes) == bytes {
                        output.warden.send(FromRunner::Worker(Box::new(event)), &[]).await?;
                    }
                }
            }
        }
        if self.event_reader.has_too_many_turns() {
            output.progress.send_modify(|progress| progress.has_too_many_turns = true);
        }
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut masked = Vec::new();
        self.log.push(bytes, &mut masked)?;
        self.output.record(Stream::Stdout, &masked).await
    }
}
