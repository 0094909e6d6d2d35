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

/// Adds what `--enforce` denies. The first `Read` rule names Habitat's home, and so shows that this has been done. The first time,
/// a rule that the owner has already is added once more, so that taking ours back leaves the owner's.
pub fn add_denials(settings: &mut Object, rules: &[String]) -> anyhow::Result<()> {
    add_rules(settings, "deny", &[])?;
    match denied(settings).filter(|present| !is_enforced(present, rules)) {
        Some(present) => present.extend(rules.iter().map(|rule| json!(rule))),
        None => add_rules(settings, "deny", rules)?,
    }
    Ok(())
}

pub fn remove_denials(settings: &mut Object, rules: &[String]) {
    if denied(settings).is_some_and(|present| is_enforced(present, rules)) {
        remove_rules(settings, "deny", rules);
    }
}

fn is_enforced(present: &[Value], rules: &[String]) -> bool {
    rules.iter().find(|rule| rule.starts_with("Read(")).is_some_and(|first| present.contains(&json!(first)))
}

fn denied(settings: &mut Object) -> Option<&mut Vec<Value>> {
    settings.get_mut("permissions")?.get_mut("deny")?.as_array_mut()
}

/// Removes each rule once, from the end.
pub fn remove_rules(settings: &mut Object, list: &str, rules: &[String]) {
    remove_from(settings, &["permissions", list], |present| {
        for rule in rules {
            if let Some(at) = present.iter().rposition(|one| one == rule) {
                present.remove(at);
            }
        }
    });
}

/// Lets `remove` change the list under these keys. What that leaves empty goes too.
pub fn remove_from(parent: &mut Object, keys: &[&str], remove: impl FnOnce(&mut Vec<Value>)) {
    let [key, rest @ ..] = keys else { return };
    let is_empty = |value: &Value| *value == json!([]) || *value == json!({});
    let Some(value) = parent.get_mut(*key).filter(|value| !is_empty(value)) else { return };
    match value {
        Value::Array(list) if rest.is_empty() => remove(list),
        Value::Object(inner) => remove_from(inner, rest, remove),
        _ => {}
    }
    if is_empty(value) {
        parent.shift_remove(*key);
    }
}

/// Removes the server's entry, unless it is the owner's own for Habitat over HTTP.
pub fn unregister(settings: &mut Object) -> anyhow::Result<()> {
    let servers = settings.get_mut("mcpServers").and_then(Value::as_object_mut);
    let Some(servers) =
        servers.filter(|servers| servers.get(SERVER).is_some_and(|entry| entry["args"][0] == "mcp"))
    else {
        return Ok(());
    };
    servers.shift_remove(SERVER);
    if servers.is_empty() {
        settings.shift_remove("mcpServers");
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
