//! Settings in JSON, which Claude Code and Cursor lay out alike.

use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};

use super::settings_file::Edit;
use super::{HOME_VARIABLE, SERVER, Setup, taken_by_remote_server};

pub type Object = Map<String, Value>;

/// Keeps the order of the keys and the width of the indent.
pub fn edit(path: PathBuf, change: impl FnOnce(&mut Object) -> anyhow::Result<()>) -> anyhow::Result<Edit> {
    Edit::prepare(path, |text| {
        let old = if text.trim().is_empty() { json!({}) } else { habitat_api::json::parse(text.as_bytes())? };
        let mut new = old.clone();
        change(new.as_object_mut().context("it is not a JSON object")?)?;
        if new == old {
            return Ok(text.to_owned());
        }
        let indent = text.lines().filter_map(|line| line.split_once('"')).map(|(before, _)| before).next();
        let indent = indent.filter(|indent| !indent.is_empty() && indent.trim().is_empty()).unwrap_or("  ");
        let mut bytes = Vec::new();
        new.serialize(&mut Serializer::with_formatter(
            &mut bytes,
            PrettyFormatter::with_indent(indent.as_bytes()),
        ))?;
        Ok(String::from_utf8(bytes)? + "\n")
    })
}

/// Adds or updates the server's entry, and returns it. Keys that the owner has added are kept.
pub fn register<'a>(settings: &'a mut Object, setup: &Setup) -> anyhow::Result<&'a mut Object> {
    let server = object(object(settings, "mcpServers")?, SERVER)?;
    if server.contains_key("url") {
        return Err(taken_by_remote_server());
    }
    server.insert("type".into(), json!("stdio"));
    server.insert("command".into(), json!(setup.command));
    server.insert("args".into(), json!(setup.args));
    let env = object(server, "env")?;
    match setup.home_variable {
        Some(home) => env.insert(HOME_VARIABLE.into(), json!(home)),
        None => env.shift_remove(HOME_VARIABLE),
    };
    Ok(server)
}

/// Adds to `permissions.allow` or `permissions.deny` the rules that it lacks.
pub fn add_rules(settings: &mut Object, list: &str, rules: &[String]) -> anyhow::Result<()> {
    let present = object(settings, "permissions")?.entry(list).or_insert(json!([]));
    let present = present.as_array_mut().with_context(|| format!("`permissions.{list}` is not a list"))?;
    for rule in rules.iter().map(|rule| json!(rule)) {
        if !present.contains(&rule) {
            present.push(rule);
        }
    }
    Ok(())
}

pub fn object<'a>(parent: &'a mut Object, key: &str) -> anyhow::Result<&'a mut Object> {
    parent
        .entry(key)
        .or_insert(json!({}))
        .as_object_mut()
        .with_context(|| format!("`{key}` is not an object"))
}
