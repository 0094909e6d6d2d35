//! An agent program's settings in JSON.

use serde_json::{Map, Value};

use super::{Cleaner, Format};
use crate::settings::values::without_secrets;

/// Each of these has the owner's rules or prose, which name paths that must not be shown for that.
const NAMES_NO_PROGRAM: [&str; 3] = ["permission", "permissions", "sandbox"];
/// These hold no credential, however their values look.
const AS_THEY_ARE: [&str; 8] =
    ["bindings", "keybinds", "model", "small_model", "enabledPlugins", "gitCommitSha", "version", "$schema"];

/// It may have comments and trailing commas.
pub fn parse_json(text: &str) -> Option<Value> {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()
}

pub fn clean(text: &str, format: Format, cleaner: &mut Cleaner<'_>) -> Option<String> {
    let mut settings = if text.trim().is_empty() { Map::new().into() } else { parse_json(text)? };
    if format == Format::State {
        let (program, workspace) = cleaner.reading.agent?;
        let workspace = workspace.to_str()?;
        let find = |keys: &&[&str]| {
            let found = keys.iter().try_fold(&settings, |value, key| {
                value.get(if *key == "$WORKSPACE" { workspace } else { key })
            });
            found.cloned().unwrap_or_default()
        };
        // One value for each entry of the catalogue.
        settings = program.state.as_ref()?.carried.iter().map(find).collect();
        // The rest of the file has the owner's account.
        cleaner.cleaned.has_secrets = true;
    }
    if let Some(variables) = settings.get_mut("env").and_then(Value::as_object_mut) {
        variables.retain(|name, _| !cleaner.leaves_out(name, true));
    }
    clean_value("", &mut settings, false, cleaner);
    serde_json::to_string_pretty(&settings).ok()
}

fn clean_value(name: &str, value: &mut Value, is_rule: bool, cleaner: &mut Cleaner<'_>) {
    match value {
        Value::String(text) if is_rule => {
            let served = without_secrets("", text);
            cleaner.cleaned.has_secrets |= served != *text;
            *text = served;
        }
        Value::String(text) => *text = cleaner.value(name, text),
        Value::Array(all) => {
            // The words of a command line, where a flag may name the next one.
            let mut flag = None;
            for one in all {
                let next = one
                    .as_str()
                    .filter(|word| word.starts_with("--") && !word.contains('='))
                    .map(str::to_owned);
                clean_value(flag.as_deref().unwrap_or(name), one, is_rule, cleaner);
                flag = next;
            }
        }
        Value::Object(members) => {
            members.retain(|key, _| !cleaner.leaves_out(key, false));
            for (key, inner) in members.iter_mut().filter(|(key, _)| !AS_THEY_ARE.contains(&key.as_str())) {
                clean_value(key, inner, is_rule || NAMES_NO_PROGRAM.contains(&key.as_str()), cleaner);
            }
        }
        _ => {}
    }
}
