//! Finds what may be the names of files in a message or a command line.

use std::path::{Path, PathBuf};

use habitat_api::path::tidy;

use super::{Evidence, MAX_LINE_BYTES, printable};

const MAX_ARGUMENTS: usize = 256;
/// Each opening quote, with what may close it.
const QUOTES: &[(char, &[char])] =
    &[('\'', &['\'']), ('"', &['"']), ('`', &['`', '\'']), ('‘', &['’']), ('“', &['”'])];

/// Returns every quoted text and every word. A word that is not a path resolves into the workspace, and so causes no
/// denial.
pub fn in_message<'a>(line: &'a str, argv: &[String]) -> Vec<&'a str> {
    // In `PROGRAM: NAME: problem`, skip the program, since it evidently ran.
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

/// Returns the arguments, with shell scripts and `--option=NAME` split into words.
pub fn in_arguments(argv: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for (previous, argument) in argv.iter().zip(argv.iter().skip(1)) {
        let is_script = matches!(previous.as_str(), "-c" | "-lc" | "-ec");
        let separators = if is_script { " \t\n;&|<>()'\"=" } else { "=" };
        let words = argument.split(|letter| separators.contains(letter));
        let words = words.filter(|word| (1..=MAX_LINE_BYTES).contains(&word.len()));
        names.extend(words.take(MAX_ARGUMENTS - names.len()).map(printable));
    }
    names
}

/// Makes `name` absolute, without `.` and `..`.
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
        // An unquoted path may contain a space. It is recognised if it is one of the command's arguments.
        let mut arguments =
            argv.iter().take(MAX_ARGUMENTS).filter(|word| word.contains('/') && word.contains(' '));
        if let Some(before) = arguments.find_map(|argument| field.strip_suffix(argument.as_str())) {
            names.extend(field.strip_prefix(before));
            continue;
        }
        // It is also recognised if the last word continues the path, as in `/home/my data/set.csv`.
        let goes_on = |(_, last): (&str, &str)| last.contains('/') && last.starts_with(char::is_alphanumeric);
        if field.starts_with('/') && !field.contains(':') && field.rsplit_once(' ').is_some_and(goes_on) {
            names.push(field);
            continue;
        }
        let words = field.split([' ', '=', '(', ')', '[', ']', ',', ';']);
        let words = words.map(|word| word.trim_end_matches(':')).map(without_full_stop);
        // A word with a colon is a source location or a URL.
        names.extend(words.filter(|word| !word.is_empty() && *word != "/" && !word.contains(':')));
    }
    names
}

fn without_full_stop(word: &str) -> &str {
    word.strip_suffix('.').filter(|rest| rest.ends_with(char::is_alphanumeric)).unwrap_or(word)
}
