//! Works out what the jail withheld from a command that failed.
//!
//! No system call of the command passes through Habitat, so the evidence is what the command printed.

mod files;
mod linked;
mod names;
mod network;
mod signing;
mod ssh;
#[cfg(test)]
mod tests;

use std::path::Path;

use habitat_api::{Denial, JailKind};

pub use self::files::{hidden, how_to_write, of_path};
pub(crate) use self::linked::of_linked_programs;
pub use self::ssh::correct_port;
use crate::view::path_rules::PathStatus;

const MAX_DENIALS: usize = 8;
const LINES_READ: usize = 1000;
/// A longer line is data, not a message.
const MAX_LINE_BYTES: usize = 2048;
/// How many lines above an error are searched for its subject.
const LINES_OF_CONTEXT: usize = 4;

pub struct Evidence<'a> {
    /// The command line, masked.
    pub argv: &'a [String],
    /// The tail of the command's output, masked.
    pub output: &'a str,
    pub workdir: &'a Path,
    pub owner_home: &'a Path,
    pub jail: JailKind,
    /// Takes an absolute path without `.` and `..`, and makes no system call.
    pub status_of: &'a dyn Fn(&Path) -> PathStatus,
}

/// Derives denials from the evidence. It makes no system call, so it cannot reveal whether a hidden file exists.
pub fn explain(evidence: &Evidence<'_>) -> Vec<Denial> {
    let lines = last_lines(evidence.output);
    let in_context = || {
        let above = |index: usize| &lines[index.saturating_sub(LINES_OF_CONTEXT)..index];
        lines.iter().enumerate().map(move |(index, line)| (line.as_str(), above(index)))
    };
    let network = network::denials(in_context(), evidence);
    let paths = in_context().flat_map(|(line, above)| files::denials(line, above, evidence));

    // The key's path may be in the message too, and granting that is not the fix.
    if let Some(denial) = signing::denial(&lines) {
        return vec![denial];
    }
    let mut denials: Vec<Denial> = Vec::new();
    for denial in network.into_iter().chain(paths).chain(files::hidden_arguments(evidence)) {
        if !denials.iter().any(|known| (known.kind, &known.target) == (denial.kind, &denial.target)) {
            denials.push(denial);
        }
        if denials.len() == MAX_DENIALS {
            break;
        }
    }
    denials
}

fn last_lines(output: &str) -> Vec<String> {
    let lines = output.rsplit(['\n', '\r']).filter(|line| (1..=MAX_LINE_BYTES).contains(&line.len()));
    let mut lines: Vec<_> = lines.take(LINES_READ).map(printable).collect();
    lines.reverse();
    lines
}

/// Removes colour codes and invisible characters, which could disguise a suggested command on the owner's terminal.
fn printable(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next();
    let after_codes = pieces.filter_map(|piece| Some(piece.split_once(|end| ('@'..='~').contains(&end))?.1));
    let is_invisible = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let letters = first.into_iter().chain(after_codes).flat_map(str::chars);
    letters
        .map(|letter| if letter == '\t' { ' ' } else { letter })
        .filter(|&letter| !is_invisible(letter))
        .collect()
}

fn mentions(lower_case: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| lower_case.contains(phrase))
}
