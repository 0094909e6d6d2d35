//! Turns one server of an `mcpServers` file into Habitat's settings, and picks out its keys. No error quotes a value.

use anyhow::{Context, bail, ensure};
use habitat_api::Item;
use habitat_api::env_name::{check_env_name, is_auth_scheme, suggests_a_secret};
use habitat_api::network::Endpoint;
use habitat_api::secret::Secret;
use habitat_importers::suggested_hosts;
use serde_json::{Map, Value, json};

/// Keys that only affect the client's display or prompts.
const CLIENT_ONLY_KEYS: [&str; 6] = ["alwaysAllow", "autoApprove", "description", "name", "timeout", "trust"];
const AUTHORIZATION: &str = "authorization";
/// A shorter value would not be masked, and is more likely a switch.
const SHORTEST_KEY: usize = 6;
const SHORTEST_NAMELESS_KEY: usize = 24;

pub struct Converted {
    /// The settings, with each key replaced by its [`slot`].
    pub settings: Value,
    pub keys: Vec<Key>,
}

pub struct Key {
    /// The variable, header or option that had it.
    pub label: String,
    pub value: Secret,
    /// Empty unless it can be brokered.
    pub hosts: Vec<Endpoint>,
    pub header: Option<String>,
}

/// A temporary marker for a key, used until its vault item has an id.
pub fn slot(index: usize) -> String {
    format!("vault('#{index}')")
}

pub fn convert(server: &Value) -> anyhow::Result<Converted> {
    let server = server.as_object().context("it is not a JSON object")?;
    let mut converted = Converted { settings: json!({}), keys: Vec::new() };
    let url = server.get("url").or(server.get("serverUrl")).or(server.get("httpUrl")).and_then(Value::as_str);
    for (key, value) in server.iter().filter(|(_, value)| !value.is_null()) {
        let (key, value) = match key.as_str() {
            "type" | "transport" if value == "sse" || value == "ws" => {
                bail!("of remote servers, only those that speak Streamable HTTP can be hosted")
            }
            "type" | "transport" => continue,
            key if CLIENT_ONLY_KEYS.contains(&key) => continue,
            "command"
                if ["docker", "podman"]
                    .contains(&text(key, value)?.rsplit('/').next().unwrap_or_default()) =>
            {
                bail!("a jail cannot start containers")
            }
            "command" | "cwd" => (key.as_str(), expand(&text(key, value)?)?.into()),
            "args" => ("args", converted.arguments(value)?),
            "env" => ("env", converted.variables(value)?),
            "headers" => ("headers", converted.headers(value, url.unwrap_or_default())?),
            "url" | "serverUrl" | "httpUrl" => ("url", converted.address(&text(key, value)?)?.into()),
            "enabled" => ("enabled", value.clone()),
            "disabled" => ("enabled", (value == false).into()),
            _ => bail!("Habitat has no setting like its {key:.40?}; remove that to import it"),
        };
        converted.settings[key] = value;
    }
    ensure!(url.is_some() != server.contains_key("command"), "it needs either a `command` or a `url`");
    Ok(converted)
}

impl Converted {
    fn arguments(&mut self, list: &Value) -> anyhow::Result<Value> {
        let (mut option, mut arguments) = (String::new(), Vec::new());
        for argument in list.as_array().context("its `args` is not a list")? {
            let argument = text("args", argument)?;
            let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            arguments.push(match argument.split_once(['=', ':']) {
                Some((name, value)) if is_name(name) && !value.starts_with("//") => {
                    let start = argument.len() - value.trim_start().len();
                    argument[..start].to_owned()
                        + &self.value(name.trim_start_matches('-'), &argument[start..])?
                }
                _ if argument.starts_with('-') => expand(&argument)?,
                _ => self.value(
                    option.strip_prefix('-').map_or("argument", |name| name.trim_start_matches('-')),
                    &argument,
                )?,
            });
            option = if is_name(&argument) { argument } else { String::new() };
        }
        Ok(arguments.into())
    }

    fn variables(&mut self, all: &Value) -> anyhow::Result<Value> {
        let mut variables = Map::new();
        for (name, value) in all.as_object().context("its `env` is not an object")? {
            check_env_name(name).map_err(|problem| anyhow::anyhow!("in its `env`: {problem}"))?;
            variables.insert(name.clone(), self.value(name, &text("env", value)?)?.into());
        }
        Ok(variables.into())
    }

    fn headers(&mut self, all: &Value, url: &str) -> anyhow::Result<Value> {
        let mut headers = Map::new();
        for (name, value) in all.as_object().context("its `headers` is not an object")? {
            // HTTP ignores white space around a header's value.
            let (value, known) = (text("headers", value)?.trim().to_owned(), self.keys.len());
            headers.insert(name.clone(), self.value(name, &value)?.into());
            // The broker decodes a Basic login before it looks for placeholders, so it would not find this one.
            if let Some(key) =
                self.keys.get_mut(known).filter(|_| !value.to_lowercase().starts_with("basic "))
            {
                key.hosts = suggested_hosts(&Item { url: Some(url.to_owned()), ..Item::default() });
                // Unless its item names the header, a placeholder is swapped only after these two schemes.
                let has_known_form = name.eq_ignore_ascii_case(AUTHORIZATION)
                    && ["bearer ", "token "].iter().any(|scheme| value.to_lowercase().starts_with(scheme));
                key.header = Some(name.to_lowercase()).filter(|_| !has_known_form && !key.hosts.is_empty());
            }
        }
        Ok(headers.into())
    }

    fn address(&mut self, url: &str) -> anyhow::Result<String> {
        let (path, query) = url.split_once('?').map_or((url, None), |(path, query)| (path, Some(query)));
        let mut parts = Vec::new();
        for (index, part) in path.split('/').enumerate() {
            ensure!(index != 2 || !part.contains('@'), "its `url` has an account; give that in a header");
            parts.push(if index > 2 { self.value("path", part)? } else { expand(part)? });
        }
        let mut pairs = Vec::new();
        for pair in query.into_iter().flat_map(|query| query.split('&')) {
            pairs.push(match pair.split_once('=') {
                Some((name, value)) => format!("{}={}", expand(name)?, self.value(name, value)?),
                None => self.value("query", pair)?,
            });
        }
        Ok(parts.join("/") + query.map_or("", |_| "?") + &pairs.join("&"))
    }

    fn value(&mut self, name: &str, text: &str) -> anyhow::Result<String> {
        let is_authorization = name.eq_ignore_ascii_case(AUTHORIZATION);
        let is_scheme = |word: &str| {
            is_authorization && is_auth_scheme(word)
                || ["basic", "bearer", "token"].contains(&word.to_lowercase().as_str())
        };
        let start =
            text.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(0, |(word, _)| word.len() + 1);
        let (scheme, value) = text.split_at(start);
        let value = if start > 0 { value.trim_start() } else { value };
        // Base64 can start like a path.
        let is_secret = is_authorization && value.len() >= SHORTEST_KEY || is_key(name, value);
        if value.contains("${") || !is_secret {
            return expand(text);
        }
        let label = format!("{name:.100}");
        self.keys.push(Key { label, value: Secret::new(value), hosts: Vec::new(), header: None });
        Ok(scheme.to_owned() + &slot(self.keys.len() - 1))
    }
}

fn is_key(name: &str, value: &str) -> bool {
    if let Some((_, rest)) = value.split_once("://").filter(|_| !value.starts_with('{')) {
        let has_password = rest.rsplit_once('@').is_some_and(|(account, _)| account.contains(':'));
        return has_password
            || rest.split(['/', '?', '&']).skip(1).any(|part| {
                part.split_once('=').map_or(is_random(part), |(name, value)| is_key(name, value))
            });
    }
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    // Such as a variable that holds headers as JSON.
    let has_inner_key = value.starts_with('{') && suggests_a_secret(value);
    let is_named_so = suggests_a_secret(name) && value.len() >= SHORTEST_KEY;
    !is_path && (is_named_so || has_inner_key || is_random(value))
}

/// Whether the value has a long run of letters and digits, unlike any word or package name.
fn is_random(value: &str) -> bool {
    let is_mixed =
        |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    !value.contains(['@', ' '])
        && value
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|run| run.len() >= SHORTEST_NAMELESS_KEY && is_mixed(run))
}

fn text(key: &str, value: &Value) -> anyhow::Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("its `{key}` holds something other than text"),
    }
}

/// Converts a client's `${NAME}` to `env("NAME")`.
fn expand(mut text: &str) -> anyhow::Result<String> {
    // A file from a repository must not be able to name the owner's items.
    ensure!(
        !text.contains("vault(") && !text.contains("env("),
        "it has text that would read as vault() or env()"
    );
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, rest) = rest.split_once('}').context("it has a `${` without its `}`")?;
        expanded += before;
        text = rest;
        let name = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => {
                expanded += ".";
                continue;
            }
            "userHome" => "HOME",
            name => name,
        };
        let is_variable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            is_variable && !expanded.ends_with(|last: char| last.is_alphanumeric() || last == '.'),
            "it has a `${{…}}` with a default, a prompt or a word before it, which env() cannot spell"
        );
        expanded += &format!("env(\"{name}\")");
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4";

    fn keys(converted: &Converted) -> Vec<(&str, &str)> {
        let keys = converted.keys.iter();
        keys.map(|key| (key.label.as_str(), str::from_utf8(key.value.expose()).unwrap())).collect()
    }

    #[test]
    fn keys_are_told_from_settings() {
        let converted = convert(&json!({
            "command": "npx",
            "args": [
                "-y", "@acme/token-server@1.2.3", "--api-key", "first-key", "--token=second-key", "--port", 80,
                "postgres://ada:third@db/x", "https://a.test/docs", "--header", "Authorization: Bearer fourth-key",
            ],
            "env": { "PAT": RANDOM, "KEY_FILE": "/etc/key.pem", "USE_AUTH": true, "LEVEL": "verbose" },
            "disabled": true,
        }))
        .unwrap();
        let expected = [
            ("api-key", "first-key"),
            ("token", "second-key"),
            ("argument", "postgres://ada:third@db/x"),
            ("Authorization", "fourth-key"),
            ("PAT", RANDOM),
        ];
        assert_eq!(keys(&converted), expected);
        let settings = json!({
            "command": "npx",
            "args": [
                "-y", "@acme/token-server@1.2.3", "--api-key", slot(0), format!("--token={}", slot(1)), "--port", "80",
                slot(2), "https://a.test/docs", "--header", format!("Authorization: Bearer {}", slot(3)),
            ],
            "env": { "PAT": slot(4), "KEY_FILE": "/etc/key.pem", "USE_AUTH": "true", "LEVEL": "verbose" },
            "enabled": false,
        });
        assert_eq!(converted.settings, settings);
    }

    #[test]
    fn only_a_key_in_a_header_over_tls_is_brokered() {
        let headers = json!({ "X-Api-Key": "first-key", "Authorization": "Basic YWRhOnB3" });
        let url = format!("https://a.test:8443/s/{RANDOM}/mcp?key=second-key&v=2");
        let converted = convert(&json!({ "headers": headers, "url": url })).unwrap();
        assert_eq!(
            converted.settings["url"],
            format!("https://a.test:8443/s/{}/mcp?key={}&v=2", slot(2), slot(3))
        );
        assert_eq!(Vec::from_iter(converted.keys.iter().map(|key| key.hosts.len())), [1, 0, 0, 0]);
        assert_eq!(converted.keys[0].header.as_deref(), Some("x-api-key"));
        let plain = convert(&json!({ "headers": headers, "url": "http://a.test/mcp" })).unwrap();
        assert!(plain.keys.iter().all(|key| key.hosts.is_empty() && key.header.is_none()));
    }

    #[test]
    fn a_clients_variables_become_references_and_a_files_references_are_refused() {
        assert_eq!(expand("Bearer ${env:A}:${B}").unwrap(), r#"Bearer env("A"):env("B")"#);
        assert_eq!(expand("${workspaceFolder}/a").unwrap(), "./a");
        for text in ["${A:-b}", "${input:key}", "a${B}", "${A", "vault('github')", "env('A')"] {
            assert!(expand(text).is_err(), "{text}");
        }
    }
}
