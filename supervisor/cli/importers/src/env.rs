//! `.env` files. The libraries for them expand `$`, which would alter passwords.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use habitat_api::classify::is_plain_setting;
use habitat_api::env_name::{assignment, check_env_name};
use habitat_api::item::{Item, LABEL_CHARS, Library};

use crate::draft::{Draft, PASSWORD};
use crate::labels::one_line;
use crate::text::line_ends;
use crate::{Entry, Import};

pub const SOURCE: &str = ".env";
const BLANKS: [char; 2] = [' ', '\t'];

struct Variable<'a> {
    line: usize,
    name: &'a str,
    value: Value,
}

struct Value {
    text: String,
    /// Set where programs that read `.env` files disagree.
    warning: Option<&'static str>,
}

pub fn starts_with_variable(text: &str) -> bool {
    text.lines().find(|line| !is_comment(line)).and_then(assignment).is_some()
}

#[cfg(unix)]
pub fn values(text: &str) -> Result<HashMap<String, String>> {
    let text = with_plain_line_ends(text)?;
    let all = variables(&text)?.into_iter().map(|variable| (variable.name.to_owned(), variable.value.text));
    let mut values = HashMap::from_iter(all);
    values.retain(|_, value| !value.is_empty());
    Ok(values)
}

pub fn read(text: &str, folder: Option<String>) -> Result<Import> {
    let text = with_plain_line_ends(text)?;
    let variables = variables(&text)?;
    let last_lines: HashMap<_, _> = variables.iter().map(|variable| (variable.name, variable.line)).collect();
    let tags = Vec::from_iter(folder);
    let mut import = Import::new(SOURCE);
    for Variable { line, name, value } in variables {
        let mut draft = Draft {
            place: format!("line {line}"),
            title: Some(name.to_owned()),
            tags: tags.clone(),
            remarks: Vec::from_iter(value.warning.map(str::to_owned)),
            skip: (last_lines[name] != line).then_some("a later line sets it again"),
            ..Draft::default()
        };
        let plain = is_plain_setting(name, value.text.as_bytes());
        draft.set(PASSWORD, value.text);
        let env_name = check_env_name(name).map(|()| name.to_owned());
        if let Err(cause) = &env_name {
            draft.remark(format!("a call must name a variable for it ({cause})"));
        }
        import.add_to(
            Item { library: Library::Agent, env_name: env_name.ok(), plain, ..Item::default() },
            draft,
        );
    }
    Ok(import)
}

impl Import {
    /// Tags a `.env` file's items with its path, so that no other file's variables replace their values. The path is
    /// from the item's workspace, where a plain `.env` needs no tag, so call this once the items are placed.
    pub fn tag_with_origin(&mut self, file: &Path) {
        for Entry { item, .. } in self.entries.iter_mut().filter(|_| self.source == SOURCE) {
            let within = item.workspaces.iter().find_map(|workspace| file.strip_prefix(workspace).ok());
            let path = one_line(&within.unwrap_or(file).to_string_lossy(), usize::MAX);
            let tag = String::from_iter(path.chars().skip(path.chars().count().saturating_sub(LABEL_CHARS)));
            item.tags.extend((tag != SOURCE).then_some(tag));
            item.tidy();
        }
    }
}

fn with_plain_line_ends(text: &str) -> Result<String> {
    let text = text.replace("\r\n", "\n");
    if let Some((before, _)) = text.split_once('\r') {
        bail!("line {} has a lone carriage return; save it with LF or CRLF line ends", line_ends(before) + 1);
    }
    Ok(text)
}

fn variables(mut text: &str) -> Result<Vec<Variable<'_>>> {
    let (mut variables, mut line) = (Vec::new(), 1);
    while !text.is_empty() {
        let (first, mut rest) = first_line(text);
        if !is_comment(first) {
            let (name, start) = assignment(first).ok_or_else(|| {
                anyhow!(
                    "line {line}: expected NAME=value or a # comment; a value of several lines needs quotes"
                )
            })?;
            let found = value(&text[first.len() - start.len()..]);
            let (value, after) = found.map_err(|problem| anyhow!("line {line}: {problem}"))?;
            variables.push(Variable { line, name, value });
            rest = after;
        }
        line += line_ends(&text[..text.len() - rest.len()]);
        text = rest;
    }
    Ok(variables)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_comment(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// The value at the start of `text`, and the lines after it.
fn value(text: &str) -> Result<(Value, &str), &'static str> {
    let mut letters = text.trim_start_matches(BLANKS).chars();
    let Some(quote @ ('"' | '\'')) = letters.next() else {
        let (line, rest) = first_line(text);
        return Ok((unquoted(line), rest));
    };
    let mut value = Value { text: String::new(), warning: None };
    loop {
        let letter = letters.next().ok_or("the quote that opens this value is never closed")?;
        if letter == quote {
            break;
        }
        let escaped = letters.clone().next().filter(|_| letter == '\\' && quote == '"').and_then(unescape);
        if escaped.is_some() {
            letters.next();
            value.warning =
                Some("a backslash between double quotes was read as an escape; single quotes keep it");
        }
        value.text.push(escaped.unwrap_or(letter));
    }
    let (tail, rest) = first_line(letters.as_str());
    if !is_comment(tail) {
        return Err(
            "text follows the quote that closes this value; put all of it in the other kind of quotes",
        );
    }
    Ok((value, rest))
}

fn unquoted(line: &str) -> Value {
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(BLANKS));
    let text = line[..comment.map_or(line.len(), |(at, _)| at)].trim_matches(BLANKS);
    // These characters come from pasting out of a word processor.
    let is_odd = text.starts_with(['`', '“', '„', '‘']) || text.contains('\u{a0}');
    let warning = is_odd.then_some("its unusual quotes or no-break spaces are kept as part of the value");
    Value { text: text.to_owned(), warning }
}

fn unescape(letter: char) -> Option<char> {
    match letter {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '"' | '\\' | '$' => Some(letter),
        _ => None,
    }
}
