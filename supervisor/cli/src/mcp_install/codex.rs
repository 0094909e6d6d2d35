//! Codex keeps everything in `config.toml`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::settings_file::Edit;
use super::{HOME_VARIABLE, Plan, SERVER, Setup, folder_from, taken_by_remote_server};
use crate::environment::variables_read;

/// The features that give the model a shell and a file viewer.
const OWN_TOOLS: [&str; 2] = ["shell_tool", "view_image"];
/// Follows a feature that the owner had not switched off.
const MARK: &str = " # set by anima mcp install";

pub fn plan(setup: &Setup) -> anyhow::Result<Plan> {
    Ok(Plan {
        title: "Codex",
        edits: vec![Edit::prepare(file(setup), |text| change(text, setup))?],
        unattended: "It will use them without asking.",
        switched_off: "its own shell and its image viewer, the tools with which it could read Habitat's home.",
        left_on: "its patch tool, which only Codex's sandbox limits, and its hooks, plugins and other MCP servers. \
                  They run as you. A Codex profile or a trusted project's settings can switch the shell back on.",
    })
}

/// Also names the features that stay off, since nothing shows who has switched them off.
pub fn undo(setup: &Setup) -> anyhow::Result<(Edit, Vec<&'static str>)> {
    let mut left_off = Vec::new();
    let edit = Edit::prepare(file(setup), |text| {
        let mut settings = parse(text)?;
        let before = settings.to_string();
        remove_from(&mut settings, "mcp_servers", |servers| {
            let command = servers.get(SERVER).and_then(|server| server.get("args")?.get(0)?.as_str());
            (command == Some("mcp")).then(|| servers.remove(SERVER));
        });
        remove_from(&mut settings, "features", |features| {
            for feature in OWN_TOOLS {
                let Some(value) = features.get_mut(feature).and_then(Item::as_value_mut) else { continue };
                match comment_of(value).strip_suffix(MARK).map(str::to_owned) {
                    Some(owners) if owners.is_empty() => drop(features.remove(feature)),
                    Some(owners) => *value = Value::from(true).decorated(" ", owners),
                    None => left_off.extend((value.as_bool() == Some(false)).then_some(feature)),
                }
            }
        });
        let after = settings.to_string();
        Ok(if after == before { text.to_owned() } else { after })
    })?;
    Ok((edit, left_off))
}

fn file(setup: &Setup) -> PathBuf {
    folder_from("CODEX_HOME").unwrap_or_else(|| setup.owner_home.join(".codex")).join("config.toml")
}

/// A table that `remove` leaves empty goes too.
fn remove_from(settings: &mut DocumentMut, key: &str, remove: impl FnOnce(&mut dyn TableLike)) {
    let Some(table) =
        settings.get_mut(key).and_then(Item::as_table_like_mut).filter(|table| !table.is_empty())
    else {
        return;
    };
    remove(table);
    if table.is_empty() {
        settings.remove(key);
    }
}

fn comment_of(value: &Value) -> &str {
    value.decor().suffix().and_then(|suffix| suffix.as_str()).unwrap_or_default()
}

fn change(text: &str, setup: &Setup) -> anyhow::Result<String> {
    let mut settings = parse(text)?;
    let before = settings.to_string();
    let server = table(table(settings.as_table_mut(), "mcp_servers")?, SERVER)?;
    if server.contains_key("url") {
        return Err(taken_by_remote_server());
    }
    set(server, "command", setup.command);
    set(server, "args", Array::from_iter(setup.args.iter().copied()));
    set(server, "default_tools_approval_mode", "approve");
    // Otherwise the model has to search for these tools, and reaches for its own first.
    set(server, "omit_tools_from", Array::from_iter(["deferred"]));
    pass_variables(server)?;
    if let Some(home) = setup.home_variable {
        set(table(server, "env")?, HOME_VARIABLE, home);
    } else if let Some(env) = server.get_mut("env").and_then(Item::as_table_like_mut) {
        env.remove(HOME_VARIABLE);
    }
    if setup.enforce {
        let takes_comments = !settings.get("features").is_some_and(Item::is_inline_table);
        let features = table(settings.as_table_mut(), "features")?;
        for feature in OWN_TOOLS {
            let was_off = features.get(feature).and_then(Item::as_bool) == Some(false);
            set(features, feature, false);
            if let Some(value) =
                features.get_mut(feature).and_then(Item::as_value_mut).filter(|_| takes_comments && !was_off)
            {
                let comment = format!("{}{MARK}", comment_of(value).trim_end_matches(MARK));
                value.decor_mut().set_suffix(comment);
            }
        }
    }
    let after = settings.to_string();
    Ok(if after == before { text.to_owned() } else { after })
}

/// Has Codex pass on the variables for safe roots and toolchains. By default it hides most of its environment
/// from a server.
fn pass_variables(server: &mut dyn TableLike) -> anyhow::Result<()> {
    let passed = server.entry("env_vars").or_insert(Item::Value(Array::new().into()));
    let passed = passed.as_array_mut().context("`env_vars` is not a list")?;
    for name in variables_read() {
        if !passed.iter().any(|present| present.as_str() == Some(name)) {
            passed.push(name);
        }
    }
    Ok(())
}

/// Parses the file. The parser's own error is not shown, because it quotes the line, which may hold a key.
fn parse(text: &str) -> anyhow::Result<DocumentMut> {
    text.parse().map_err(|error: toml_edit::TomlError| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        anyhow!("{} at line {line}", error.message().trim())
    })
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> anyhow::Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).with_context(|| format!("`{key}` is not a table"))
}

/// Keeps the comments around an earlier value.
fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, Item::Value(value))),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn setup(home_variable: Option<&'static str>) -> Setup<'static> {
        let home = Path::new("/h");
        Setup {
            owner_home: home,
            home,
            command: "/bin/anima",
            args: vec!["mcp"],
            home_variable,
            enforce: true,
        }
    }

    #[test]
    fn every_way_to_spell_a_table_is_extended() {
        for text in [
            "",
            "[mcp_servers.other]\ncommand = 'x'\n[features]\nshell_tool = true",
            "mcp_servers = { other = { command = 'x' } }\nfeatures = { shell_tool = true }\n",
            "mcp_servers.habitat.env.A = 'b'\nfeatures.apps = false\n",
            "[mcp_servers]\r\nhabitat = { command = 'old' }\r\n",
        ] {
            let changed = change(text, &setup(Some("/elsewhere"))).unwrap();
            let settings = parse(&changed).unwrap();
            let server = &settings["mcp_servers"]["habitat"];
            assert_eq!(server["command"].as_str(), Some("/bin/anima"), "{changed}");
            assert_eq!(server["env"][HOME_VARIABLE].as_str(), Some("/elsewhere"), "{changed}");
            assert_eq!(settings["features"]["shell_tool"].as_bool(), Some(false), "{changed}");
            assert_eq!(change(&changed, &setup(Some("/elsewhere"))).unwrap(), changed);
            assert!(!change(&changed, &setup(None)).unwrap().contains(HOME_VARIABLE));
        }
    }
}
