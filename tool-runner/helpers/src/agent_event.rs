//! A driver reports an agent's progress to the runner as JSON lines on stdout, as Claude Code and Codex do.

use std::io::{self, Write};

use habitat_api::WorkerFailure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An agent's event, in a form that is the same for every program.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "of")]
pub enum AgentEvent {
    Conversation(String),
    Words(String),
    /// Part of a message that is being streamed.
    Piece(String),
    /// The final message, whose text has already been sent in pieces.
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

/// An error with a cause that a client can act on.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(crate) struct WorkerError {
    cause: WorkerFailure,
    problem: String,
}

impl WorkerError {
    pub fn error(cause: WorkerFailure, problem: String) -> anyhow::Error {
        Self { cause, problem }.into()
    }
}

impl AgentEvent {
    pub(crate) fn emit(&self) -> io::Result<()> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        io::stdout().write_all(&line)
    }
}

/// Reports the agent's final message, or its failure.
pub(crate) fn emit_result(ended: anyhow::Result<String>) -> io::Result<()> {
    match ended {
        Ok(answer) => AgentEvent::Answer(answer).emit().and_then(|()| AgentEvent::Done.emit()),
        Err(error) => {
            error
                .downcast_ref()
                .map_or(Ok(()), |WorkerError { cause, .. }| AgentEvent::Cause(*cause).emit())?;
            AgentEvent::Failed(format!("{error:#}")).emit()
        }
    }
}
