//! Finds what may be the names of files in a message or a command line.

use std::path::{Path, PathBuf};

use habitat_api::path::tidy;

use super::{Evidence, LONGEST_LINE, printable};

const MOST_ARGUMENTS: usize = 256;
/// Each opening quote, with what may close it.
const QUOTES: &[(char, &[char])] =
    &[('\'', &['\'']), ('"', &['"']), ('`', &['`', '\'']), ('‘', &['’']), ('“', &['”'])];

/// Every quoted text and every word. A word that is no name leads into the workspace, and so denies nothing.
pub fn in_message<'a>(line: &'a str, argv: &[String]) -> Vec<&'a str> {
    // In `PROGRAM: NAME: problem`, the program did run.
    let mut rest = match line.split_once(": ") {
        Some((program, rest)) if !program.contains(' ') && rest.contains(": ") => rest,
        _ => line,
    };
    let mut names = Vec::new();
    while let Some((before, quoted, after)) = first_quoted(rest) {
        names.extend(unquoted(before, argv));
        names.push(quoted);
        rest = after;
    }
    names.extend(unquoted(rest, argv));
    names
}

/// The arguments, with a shell's script and `--option=NAME` taken apart.
pub fn in_arguments(argv: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for (previous, argument) in argv.iter().zip(argv.iter().skip(1)) {
        let is_script = matches!(previous.as_str(), "-c" | "-lc" | "-ec");
        let separators = if is_script { " \t\n;&|<>()'\"=" } else { "=" };
        let words = argument.split(|letter| separators.contains(letter));
        let words = words.filter(|word| (1..=LONGEST_LINE).contains(&word.len()));
        names.extend(words.take(MOST_ARGUMENTS - names.len()).map(printable));
    }
    names
}

/// Absolute, without `.` and `..`.
pub fn resolve(name: &str, evidence: &Evidence<'_>) -> PathBuf {
    let name = Path::new(name);
    let joined = match name.strip_prefix("~") {
        Ok(in_home) => evidence.owner_home.join(in_home),
        Err(_) => evidence.workdir.join(name),
    };
    tidy(&joined)
}

fn first_quoted(text: &str) -> Option<(&str, &str, &str)> {
    text.char_indices().find_map(|(index, letter)| {
        let (_, closers) = QUOTES.iter().find(|(opener, _)| *opener == letter)?;
        let (before, from_quote) = text.split_at(index);
        // An apostrophe, as in "can't".
        if before.ends_with(char::is_alphanumeric) {
            return None;
        }
        let (quoted, after) = from_quote.strip_prefix(letter)?.split_once(*closers)?;
        Some((before, quoted, after))
    })
}

fn unquoted<'a>(text: &'a str, argv: &[String]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for field in text.split(": ") {
        // The command line can tell that a space is part of a name without quotes.
        let mut arguments =
            argv.iter().take(MOST_ARGUMENTS).filter(|word| word.contains('/') && word.contains(' '));
        if let Some(before) = arguments.find_map(|argument| field.strip_suffix(argument.as_str())) {
            names.extend(field.strip_prefix(before));
            continue;
        }
        // Or its shape: in `/home/my data/set.csv`, the last word goes on with the path that the first began.
        let goes_on = |(_, last): (&str, &str)| last.contains('/') && last.starts_with(char::is_alphanumeric);
        if field.starts_with('/') && !field.contains(':') && field.rsplit_once(' ').is_some_and(goes_on) {
            names.push(field);
            continue;
        }
        let words = field.split([' ', '=', '(', ')', '[', ']', ',', ';']);
        let words = words.map(|word| word.trim_end_matches(':')).map(without_full_stop);
        // A colon marks a place in a source file, or a URL.
        names.extend(words.filter(|word| !word.is_empty() && *word != "/" && !word.contains(':')));
    }
    names
}

fn without_full_stop(word: &str) -> &str {
    word.strip_suffix('.').filter(|rest| rest.ends_with(char::is_alphanumeric)).unwrap_or(word)
}
