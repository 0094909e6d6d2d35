//! Reads the files that `anima init` looks at. No error quotes one, since any line may hold a credential.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use toml_edit::DocumentMut;

const FILE_BYTES: u64 = 64 << 20;

/// `None` if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let file = match File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        file => file?,
    };
    ensure!(file.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    ensure!(file.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= FILE_BYTES, "it is over 64 MiB");
    let text = habitat_importers::text::decode(&bytes).ok().context("it is not UTF-8 text")?;
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

pub struct Setting {
    pub section: String,
    pub name: String,
    pub value: String,
}

/// npm's and git's settings, and Go's. A line without a value is a switch, and is left out.
pub fn assignments(text: &str) -> Vec<Setting> {
    settings(text, &['='], false)
}

/// Python's INI, in which `:` assigns too and an indented line goes on with the value before it.
pub fn python_ini(text: &str) -> Vec<Setting> {
    settings(text, &['=', ':'], true)
}

fn settings(text: &str, signs: &[char], has_long_values: bool) -> Vec<Setting> {
    let (mut all, mut section, mut indent) = (Vec::<Setting>::new(), String::new(), None);
    for line in text.lines() {
        let (content, own_indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some(last) =
            all.last_mut().filter(|_| has_long_values && indent.is_some_and(|indent| own_indent > indent))
        {
            last.value = format!("{} {content}", last.value).trim().to_owned();
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, indent) = (name.trim().to_owned(), None);
        } else if let Some((name, value)) = content.split_once(signs) {
            indent = Some(own_indent);
            let value = if has_long_values { value.trim() } else { unquoted(value) };
            all.push(Setting {
                section: section.clone(),
                name: unquoted(name).to_owned(),
                value: value.to_owned(),
            });
        }
    }
    all
}

/// Without its quotes, or else without a comment after it.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| Some(text.strip_prefix(quote)?.split_once(quote)?.0));
    quoted.unwrap_or_else(|| {
        [" #", " ;", "\t#", "\t;"]
            .iter()
            .fold(text, |text, sign| text.split(sign).next().unwrap_or(text).trim_end())
    })
}

pub fn toml(text: &str) -> anyhow::Result<DocumentMut> {
    text.parse().map_err(|_| anyhow!("it is not TOML"))
}

pub fn json(text: &str) -> anyhow::Result<Value> {
    if text.trim().is_empty() {
        Ok(Value::Null)
    } else {
        habitat_api::json::parse(text.as_bytes()).ok().context("it is not JSON")
    }
}

pub fn yaml(text: &str) -> anyhow::Result<Value> {
    Ok(habitat_api::yaml::parse("", text.as_bytes()).ok().context("it is not plain YAML")?.into_json())
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn tables(item: Option<&toml_edit::Item>) -> impl Iterator<Item = (&str, &toml_edit::Item)> {
    item.and_then(toml_edit::Item::as_table_like).into_iter().flat_map(|table| table.iter())
}

/// `user:password` in Base64.
pub fn basic_pair(encoded: &str) -> Option<(String, String)> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    pair.trim_end().split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
}
