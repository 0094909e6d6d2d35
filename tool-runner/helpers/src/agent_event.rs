//! How a driver tells its runner of an agent's work: as lines of JSON on the call's stdout, like the official programs.

use std::io::{self, Write};

use habitat_api::WorkerFailure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One thing that an event says, in the terms that the programs share.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "of")]
pub enum News {
    Conversation(String),
    Words(String),
    /// Of words that are still coming.
    Piece(String),
    /// The last words, which have come in pieces.
    Answer(String),
    Message(Value),
    Notice(String),
    ToolBegun {
        id: String,
        name: String,
        input: Value,
    },
    ToolEnded {
        id: String,
        has_failed: bool,
        output: Value,
    },
    Done,
    Failed(String),
    Cause(WorkerFailure),
}

/// An error that a client can act on.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct Caused {
    cause: WorkerFailure,
    problem: String,
}

impl Caused {
    pub fn error(cause: WorkerFailure, problem: String) -> anyhow::Error {
        Self { cause, problem }.into()
    }
}

impl News {
    pub(crate) fn tell(&self) -> io::Result<()> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        io::stdout().write_all(&line)
    }
}

/// `ended` has the agent's last words, or why it has none.
pub(crate) fn tell_the_end(ended: anyhow::Result<String>) -> io::Result<()> {
    match ended {
        Ok(answer) => News::Answer(answer).tell().and_then(|()| News::Done.tell()),
        Err(error) => {
            error.downcast_ref().map_or(Ok(()), |Caused { cause, .. }| News::Cause(*cause).tell())?;
            News::Failed(format!("{error:#}")).tell()
        }
    }
}
