//! The five file tools. They run inside the sealed jail, as a command would.

mod failure;
mod lock;
mod masked;
mod matches;
mod page;
mod patch;
mod path_policy;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod write;

use std::io::Write;
use std::path::{Path, PathBuf};

use habitat_api::Json;
use habitat_mask::Masks;
use habitat_protocol::call::{FileOutcome, FileTool, Image};
use serde_json::{Value, json};

use self::failure::{CHANGED, Failure};
pub use self::masked::needs_masks;

/// How often a change starts over because a program that takes no lock wrote the file meanwhile.
const ATTEMPTS: usize = 8;

pub struct PathPolicy<'a> {
    pub workspace: &'a Path,
    pub owner_home: &'a Path,
    pub habitat_home: &'a Path,
    /// The workspace's hidden files. The reduced jail cannot cover them, so they are refused here too.
    pub hidden: &'a [PathBuf],
    /// The secrets that `file_read` shows as `***`. Empty unless [`needs_masks`] is true for the tool.
    pub masks: &'a Masks,
}

/// Runs a tool, and writes its answer or its error to `text`.
pub fn run(tool: &FileTool, policy: &PathPolicy<'_>, text: &mut (dyn Write + Send)) -> FileOutcome {
    let attempt = || match tool {
        FileTool::Read(arguments) => read::run(arguments, policy),
        FileTool::Write(arguments) => write::run(arguments, policy),
        FileTool::Delete(arguments) => write::delete(arguments, policy),
        FileTool::Patch(arguments) => patch::run(arguments, policy),
        FileTool::Search(arguments) => search::run(arguments, policy),
    };
    let is_final = |answer: &Result<_, Failure>| !matches!(answer, Err(Failure { code: CHANGED, .. }));
    let answer = (1..ATTEMPTS).map(|_| attempt()).find(is_final).unwrap_or_else(attempt);
    let is_error = answer.is_err();
    let writes = !matches!(tool, FileTool::Read(_) | FileTool::Search(_));
    let blocked = answer.as_ref().err().and_then(|failure| failure.blocked.as_ref());
    let denial = blocked.map(|(path, block)| block.denial(path, writes));
    let answer =
        answer.unwrap_or_else(|failure| Answer::new(failure.message, json!({"error": failure.code})));
    let is_exact = !is_error && matches!(tool, FileTool::Read(read) if read.raw);
    let line_end = if is_exact || answer.text.ends_with('\n') { "" } else { "\n" };
    let written = write!(text, "{}{line_end}", answer.text).and_then(|()| text.flush());
    FileOutcome {
        is_error: is_error || written.is_err(),
        result: Json(answer.result),
        image: answer.image,
        denial,
    }
}

struct Answer {
    text: String,
    result: Value,
    image: Option<Image>,
}

impl Answer {
    fn new(text: String, result: Value) -> Self {
        Self { text, result, image: None }
    }
}
