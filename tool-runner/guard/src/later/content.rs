//! Takes the harmless content out of a file. What is left may run.

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};

use super::catalogue::Harmless;
use crate::pattern::matches_any;

/// A key that has one of these in its name may grant a right or start something, whatever its value is.
const RISKY_SWITCHES: &str =
    "*allow* *approv* *autorun* *autostart* *bypass* *confirm* *danger* *enablelocal* *hook* *install*
    *mcp* *permission* *sandbox* *secur* *test* *trust* *workspace* *yolo* *:*";
/// A key that has one of these may name a program, even with a single word.
const RISKY_WORDS: &str =
    "*arg* *bin* *cmd* *command* *config* *dir* *env* *exec* *file *home* *interpreter* *path* *plugin*
    *profile* *program* *prox* *runner* *runtime* *script *sdk* *shell* *terminal* *url*";

/// The parts of `text` that may run, each as a name and a content. `None` if it cannot be parsed.
pub fn active_parts(harmless: &Harmless, text: &str) -> Option<Vec<(String, String)>> {
    // Parsers disagree on whether these end a line, and so a comment.
    if text.replace("\r\n", "\n").contains(['\r', '\u{85}', '\u{2028}', '\u{2029}', '\0']) {
        return None;
    }
    let text = text.trim_start_matches('\u{feff}');
    let whole = || vec![(String::new(), text.to_owned())];
    Some(match *harmless {
        _ if text.trim().is_empty() => Vec::new(),
        Harmless::Nothing => return None,
        Harmless::Json { any, plain } => settings(json(text)?, any, plain)?,
        // A template can run a command wherever it stands.
        Harmless::Toml { .. } if text.contains("{{") || text.contains("{%") => whole(),
        Harmless::Toml { any, plain } => {
            settings(toml(text.parse::<DocumentMut>().ok()?.into_item()), any, plain)?
        }
        Harmless::JsonWithout(key) => {
            if has_key(&json(text)?, key) {
                whole()
            } else {
                Vec::new()
            }
        }
        Harmless::FrontMatter(keys) => front_matter(text, keys),
        Harmless::LinesBut(patterns) => text
            .lines()
            .filter(|line| is_active_line(patterns, line))
            .map(|line| (String::new(), line.to_owned()))
            .collect(),
    })
}

/// A rebase's line is judged by its command, and a line of settings by all its words.
pub fn is_active_line(patterns: &str, line: &str) -> bool {
    let words = line.split_ascii_whitespace().take(if patterns.starts_with('*') { usize::MAX } else { 1 });
    words.into_iter().any(|word| matches_any(patterns, word.as_bytes()))
}

fn json(text: &str) -> Option<Value> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

fn toml(item: Item) -> Value {
    match item.into_value() {
        Ok(toml_edit::Value::InlineTable(table)) => {
            Value::Object(table.into_iter().map(|(key, value)| (key, toml(value.into()))).collect())
        }
        Ok(toml_edit::Value::Array(values)) => values.into_iter().map(|value| toml(value.into())).collect(),
        Ok(toml_edit::Value::String(text)) => text.into_value().into(),
        // In a list, so that it differs from a string with the same text.
        Ok(other) => vec![other.decorated("", "").to_string()].into(),
        Err(_) => Value::Null,
    }
}

fn settings(document: Value, any: &str, plain: &str) -> Option<Vec<(String, String)>> {
    let parts = match document {
        Value::Object(object) => without_harmless(object, "", any, plain),
        Value::Null => Map::new(),
        _ => return None,
    };
    Some(parts.into_iter().map(|(key, value)| (key, value.to_string())).collect())
}

fn without_harmless(object: Map<String, Value>, above: &str, any: &str, plain: &str) -> Map<String, Value> {
    let keep = |(name, value): (String, Value)| {
        let key = if above.is_empty() { name.clone() } else { format!("{above}.{name}") };
        let mut prefixes = key.match_indices('.').map(|(at, _)| &key[..at]).chain([key.as_str()]);
        if prefixes.any(|prefix| matches_any(any, prefix.as_bytes())) {
            return None;
        }
        let is_among = |words| matches_any(words, key.to_ascii_lowercase().as_bytes());
        let is_risky = is_among(RISKY_SWITCHES) || !value.is_boolean() && is_among(RISKY_WORDS);
        let Value::Object(inner) = value else {
            let is_plain = !is_risky && matches_any(plain, key.as_bytes()) && is_plain(&value);
            return (!is_plain && value != Value::Array(Vec::new())).then_some((name, value));
        };
        // An editor's settings for one language have the same keys as those for all.
        let is_for_language = !plain.is_empty() && above.is_empty() && name.starts_with('[');
        let left = without_harmless(inner, if is_for_language { "" } else { &key }, any, plain);
        (!left.is_empty()).then_some((name, Value::Object(left)))
    };
    object.into_iter().filter_map(keep).collect()
}

/// A word or a version cannot be the path of a file that a call has written.
fn is_plain(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let is_version = text.starts_with(|c: char| c.is_ascii_digit());
            !text.starts_with('-')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c) || is_version && c == '.')
        }
        Value::Array(values) => values.iter().all(is_plain),
        Value::Object(_) => false,
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
    }
}

fn has_key(value: &Value, name: &str) -> bool {
    match value {
        Value::Object(object) => {
            object.iter().any(|(key, value)| key.eq_ignore_ascii_case(name) || has_key(value, name))
        }
        Value::Array(values) => values.iter().any(|value| has_key(value, name)),
        _ => false,
    }
}

/// It goes by lines and not by YAML, because agents also accept front matter that is not valid YAML.
fn front_matter(text: &str, harmless_keys: &str) -> Vec<(String, String)> {
    let Some(rest) = text.trim_start().strip_prefix("---") else { return Vec::new() };
    let mut blocks: Vec<(String, String)> = Vec::new();
    for line in rest.lines().take_while(|line| line.trim_end() != "---") {
        let is_filler = line.trim().is_empty() || line.starts_with('#');
        match blocks.last_mut() {
            Some((_, block)) if is_filler || line.starts_with([' ', '\t', '-']) => block.extend([line, "\n"]),
            None if is_filler => {}
            _ => blocks.push((line.split(':').next().unwrap_or_default().to_owned(), format!("{line}\n"))),
        }
    }
    // With allowed tools, the commands in the text run without a question.
    let has_commands = blocks.iter().any(|(key, _)| key == "allowed-tools")
        && (text.contains("!`") || text.contains("```!"));
    blocks.retain(|(key, _)| !matches_any(harmless_keys, key.as_bytes()));
    blocks.extend(has_commands.then(|| (String::new(), text.to_owned())));
    blocks
}
