//! Replaces the secrets in a text by stand-ins, and puts them back into an edited copy.

use std::collections::HashMap;
use std::ops::Range;

use habitat_api::classify::{
    has_random_part, is_plain_setting, named_secrets, names_a_secret, secret_in_address,
};
use habitat_api::env_name::assignment;

use super::catalogue::SecretKind;

/// Each stand-in begins so. Its characters need no quoting in a shell, a URL or JSON.
pub const STAND_IN: &str = "anima-stand-in-";
/// From this length, a word that looks random is taken for a key.
const KEY_CHARACTERS: usize = 20;
/// A longer number may be an account's.
const PLAIN_DIGITS: usize = 7;
/// Bundlers put such variables in the page, for anyone to read.
const PUBLIC_PREFIXES: &[&str] =
    &["VITE_", "NEXT_PUBLIC_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "PUBLIC_", "REACT_APP_", "VUE_APP_"];
const SHELL_WORDS: &[&str] = &[".", "else", "export", "fi", "if", "set", "source", "then", "unset"];
const LITERALS: &[&str] = &["true", "false", "null", "none", "yes", "no", "on", "off"];

pub struct Redacted {
    pub text: String,
    /// Each line that has a secret, as it is and as it is served. A value in quotes may make one of several.
    lines: Vec<(String, String)>,
    /// Each stand-in, with its secret.
    secrets: Vec<(String, String)>,
}

/// An edited copy with the secrets in place again.
pub struct Restored {
    pub text: String,
    /// No line with a secret was changed, removed or repeated.
    pub is_clean: bool,
}

impl Redacted {
    /// A line for which `is_open` holds is left as it is.
    pub fn of(text: &str, kind: SecretKind, is_open: impl Fn(&str) -> bool) -> Self {
        let mut redacted = Self { text: String::new(), lines: Vec::new(), secrets: Vec::new() };
        let (mut rest, mut counts) = (text, HashMap::new());
        while !rest.is_empty() {
            let (whole, after) = rest.split_at(line_length(rest, kind));
            let line = without_line_end(whole);
            let (name, places) = secrets_in(line, kind);
            if places.is_empty() || is_open(line) {
                redacted.text += whole;
            } else {
                let served = redacted.replace(line, name, places, &mut counts);
                redacted.text.extend([&served, &whole[line.len()..]]);
                redacted.lines.push((line.to_owned(), served));
            }
            rest = after;
        }
        redacted
    }

    /// The real lines that hold secrets.
    pub fn secret_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(real, _)| real.as_str())
    }

    pub fn has_secrets(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn restore(&self, edited: &str) -> Restored {
        let mut unused: HashMap<_, _> =
            self.lines.iter().map(|(real, served)| (served.as_str(), real)).collect();
        let (mut text, mut is_clean) = (String::new(), true);
        for whole in edited.split_inclusive('\n') {
            let line = without_line_end(whole);
            if let Some(real) = unused.remove(line) {
                text.extend([real, &whole[line.len()..]]);
            } else if line.contains(STAND_IN) {
                is_clean = false;
                text += &self.swap(whole, |(stand_in, secret)| (stand_in, secret));
            } else {
                text += whole;
            }
        }
        Restored { text, is_clean: is_clean && unused.is_empty() }
    }

    /// Another version of the file, without the secrets that it shares with this one. All else stays, so that a
    /// diff shows the owner everything that a call has written.
    pub fn conceal(&self, other: &str) -> String {
        let text =
            self.lines.iter().fold(other.to_owned(), |text, (real, served)| text.replacen(real, served, 1));
        let is_distinct = |secret: &str| secret.len() > PLAIN_DIGITS && !STAND_IN.contains(secret);
        self.swap(&text, |(stand_in, secret)| (if is_distinct(secret) { secret } else { stand_in }, stand_in))
    }

    /// Replaces the longest first, since one stand-in may begin with another.
    fn swap(&self, text: &str, direction: impl Fn(&(String, String)) -> (&String, &String)) -> String {
        let mut pairs = Vec::from_iter(self.secrets.iter().map(direction));
        pairs.sort_by_key(|(from, _)| std::cmp::Reverse(from.len()));
        pairs.into_iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }

    fn replace<'t>(
        &mut self,
        line: &str,
        name: Option<&'t str>,
        mut places: Vec<Range<usize>>,
        counts: &mut HashMap<Option<&'t str>, usize>,
    ) -> String {
        places.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
        let (mut served, mut done) = (String::new(), 0);
        for place in places {
            if place.end <= done {
                continue;
            }
            let (start, count) = (place.start.max(done), counts.entry(name).or_default());
            *count += 1;
            let stand_in = match name {
                Some(name) if *count == 1 => format!("{STAND_IN}for-{name}"),
                Some(name) => format!("{STAND_IN}{count}-for-{name}"),
                None => format!("{STAND_IN}{count}"),
            };
            served.extend([&line[done..start], &stand_in]);
            self.secrets.push((stand_in, line[start..place.end].to_owned()));
            done = place.end;
        }
        served + &line[done..]
    }
}

fn without_line_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

/// With its line end, and with the further lines of a value in quotes.
fn line_length(text: &str, kind: SecretKind) -> usize {
    let end_from = |at: usize| text[at..].find('\n').map_or(text.len(), |length| at + length + 1);
    let first = &text[..end_from(0)];
    let value = assignment(first.trim_start_matches('\u{feff}')).filter(|_| kind.has_variables());
    let quoted = value
        .and_then(|(_, value)| in_quotes(text[place(text, value).start..].trim_start_matches([' ', '\t'])));
    quoted.map_or(first.len(), |quoted| end_from(place(text, quoted).end))
}

/// What stands between the quote at the start of `text` and its partner.
fn in_quotes(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inside = &text[1..];
    let is_escaped = |at: usize| {
        quote == '"' && inside[..at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
    };
    inside.match_indices(quote).find(|(at, _)| !is_escaped(*at)).map(|(at, _)| &inside[..at])
}

/// The variable that the line sets, if any, and the places of its secrets.
fn secrets_in(line: &str, kind: SecretKind) -> (Option<&str>, Vec<Range<usize>>) {
    // People keep their other keys in comments.
    let uncommented = line.trim_start_matches(['\u{feff}', '#', ' ', '\t']);
    let (name, mut parts) = match assignment(uncommented).filter(|_| kind.has_variables()) {
        // The last line of a key that lacks its quotes can look like an assignment.
        Some((name, _)) if is_key(name) => (None, vec![uncommented]),
        Some((name, rest)) => {
            let (value, after) = split_value(rest.trim_start_matches([' ', '\t']));
            (Some(name), [in_value(name, value), recognised(after, kind)].concat())
        }
        None if kind == SecretKind::Variables && !is_understood(line) => (None, vec![line.trim()]),
        None => (None, recognised(line, kind)),
    };
    parts.retain(|part| !part.is_empty() && !part.starts_with(STAND_IN));
    (name, parts.into_iter().map(|part| place(line, part)).collect())
}

/// For a line of a `.env` file that sets no variable. Some such files are read by a shell.
fn is_understood(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}').trim_start();
    line.starts_with(['#', '['])
        || line.split_whitespace().next().is_none_or(|word| SHELL_WORDS.contains(&word))
}

/// The value, and any comment after it.
fn split_value(text: &str) -> (&str, &str) {
    let is_comment = |after: &str| after.trim_start().chars().next().is_none_or(|first| first == '#');
    match in_quotes(text).map(|value| (value, &text[value.len() + 2..])) {
        Some((value, after)) if is_comment(after) => (value, after),
        _ => {
            let comment = text.match_indices('#').find(|(at, _)| text[..*at].ends_with([' ', '\t']));
            let (value, after) = text.split_at(comment.map_or(text.len(), |(at, _)| at));
            (value.trim_end(), after)
        }
    }
}

fn in_value<'t>(name: &str, value: &'t str) -> Vec<&'t str> {
    let is_number =
        value.len() <= PLAIN_DIGITS && value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_public = PUBLIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !has_random_part(value);
    let is_computed = is_reference(value) && !value.contains(":-") && !has_random_part(value);
    if LITERALS.iter().chain(&["0", "1"]).any(|literal| value.eq_ignore_ascii_case(literal)) {
        return Vec::new();
    }
    let mut parts = recognised(value, SecretKind::GitConfig);
    if let Some((_, address)) = value.split_once("://").filter(|_| !value.contains(char::is_whitespace)) {
        // The host stays, so that the value is still a URL.
        let host = parts.first().and_then(|password| value[place(value, password).end..].strip_prefix('@'));
        let path = host.unwrap_or(address).split_once(['/', '?']).map_or("", |(_, path)| path);
        let has_key =
            path.split(['/', '?', '&', '=']).any(|part| !parts.contains(&part) && has_random_part(part));
        parts.extend((has_key || parts.is_empty() && names_a_secret(name)).then_some(path));
    } else if !(is_plain_setting(name, value.as_bytes())
        || is_computed
        || (is_number || is_public) && !names_a_secret(name))
    {
        parts = vec![value];
    }
    parts
}

/// The secrets that their surroundings or their look give away.
fn recognised(text: &str, kind: SecretKind) -> Vec<&str> {
    let words = || text.split(|c: char| c.is_whitespace() || "\"'".contains(c));
    let mut parts = Vec::from_iter(words().filter(|word| word.contains("://")).filter_map(secret_in_address));
    let lower = text.to_ascii_lowercase();
    let is_value = |part: &&str| {
        let bare = part.trim_end_matches([',', '}', ']']);
        !LITERALS.contains(&bare) && !bare.starts_with(['{', '[', '<']) && bare.parse::<u16>().is_err()
    };
    if !lower.trim_start().starts_with("signingkey") {
        parts.extend(named_secrets(text).filter(is_value));
    }
    for scheme in ["bearer ", "basic ", "token "].into_iter().filter(|_| lower.contains("authorization")) {
        let after = lower.match_indices(scheme).map(|(at, _)| &text[at + scheme.len()..]);
        parts.extend(after.filter_map(|after| after.split([' ', '"', '\'']).next()));
    }
    if kind != SecretKind::GitConfig {
        let is_path = |word: &str| word.matches('/').count() > word.len() / 12;
        let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-+/".contains(c));
        parts.extend(runs.filter(|word| is_key(word) && (kind.has_variables() || !is_path(word))));
    }
    parts.retain(|part| !is_reference(part));
    parts
}

pub fn is_key(word: &str) -> bool {
    let is_mixed =
        word.contains(|c: char| c.is_ascii_digit()) && word.contains(|c: char| c.is_ascii_alphabetic());
    word.len() >= KEY_CHARACTERS && is_mixed && has_random_part(word)
}

/// Such as `${TOKEN}`, `$PWD/bin` or `$(pass show key)`.
fn is_reference(value: &str) -> bool {
    let after = value.strip_prefix('$').unwrap_or_default();
    let name = after.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
    after.starts_with(['{', '('])
        || name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
}

/// `part` must be a slice of `text`.
fn place(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
