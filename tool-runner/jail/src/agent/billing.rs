//! Refuses to start an agent program if the workspace's settings would change who pays for it, or where its login
//! goes.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{bail, ensure};
use habitat_api::Program;
use habitat_protocol::call::JailPlan;
use serde_json::Value;

use crate::settings::parse_json;

const FILE_BYTES: u64 = 4 << 20;

/// Call it in the sealed jail, so that it reads the same files as the program.
pub fn check(program: Program, plan: &JailPlan) -> anyhow::Result<()> {
    let names = program.billing.files;
    let folders = plan.workdir.ancestors().take_while(|folder| folder.starts_with(&plan.workspace));
    for path in folders.flat_map(|folder| names.iter().map(|name| folder.join(name))) {
        let Some(text) = read(&path)? else { continue };
        let is_toml = path.extension().is_some_and(|ending| ending == "toml");
        let (path, name) = (path.display(), program.name);
        match billing_key(program, &text, is_toml) {
            Ok(None) => {}
            Ok(Some(key)) => {
                bail!(
                    "blocked: `{key:.100}` in {path} would change who pays for {name}, or where its commands run; remove it"
                )
            }
            Err(form) => {
                bail!("blocked: {path} is not {form}, so what it tells {name} is not known; mend it")
            }
        }
    }
    Ok(())
}

/// Does not block, because the file may be a named pipe.
fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let mut bytes = Vec::new();
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let Ok(length) = file.and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes)) else {
        return Ok(None);
    };
    // Checking only the start is not enough, because the program reads the whole file.
    ensure!(
        length as u64 <= FILE_BYTES,
        "blocked: {} is over the limit of 4 MiB; shorten it",
        path.display()
    );
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

/// Finds a key that changes billing. If the text does not parse, the error names the expected format.
fn billing_key(program: Program, text: &str, is_toml: bool) -> Result<Option<String>, &'static str> {
    let is_refused = |key: &&str| program.is_billing_key(key) || program.billing.owners_keys.contains(key);
    if is_toml {
        let settings: toml_edit::DocumentMut = text.parse().map_err(|_| "TOML")?;
        return Ok(settings.iter().map(|(key, _)| key).find(is_refused).map(str::to_owned));
    }
    let settings = parse_json(text).ok_or("JSON")?;
    let mut variables = settings["env"].as_object().into_iter().flat_map(|env| env.keys());
    let variable = variables.find(|name| program.is_billed_by(name) || program.is_reserved(name));
    // Keys such as `shell` mean something else further down.
    let top = settings.as_object().into_iter().flat_map(|all| all.keys().map(String::as_str));
    let key = top.chain(keys_in(&settings["provider"])).find(is_refused);
    Ok(key.map(str::to_owned).or(variable.map(|name| format!("env.{name}"))))
}

fn keys_in(value: &Value) -> Vec<&str> {
    let members = value.as_object().into_iter().flatten();
    members.flat_map(|(key, inner)| [key.as_str()].into_iter().chain(keys_in(inner))).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_setting_that_changes_billing_is_named_and_others_pass() {
        for (program, text, found) in [
            ("claude", r#"{"apiKeyHelper": "x"}"#, Ok(Some("apiKeyHelper"))),
            ("claude", r#"{"env": {"ANTHROPIC_BASE_\u0055RL": "x"}}"#, Ok(Some("env.ANTHROPIC_BASE_URL"))),
            ("claude", r#"{"env": {"ANTHROPIC_MODEL": "x", "CI": "1"}, "model": "x"}"#, Ok(None)),
            ("claude", r#"{"gcpAuthRefresh": "x"}"#, Ok(Some("gcpAuthRefresh"))),
            (
                "claude",
                r#"{"env": {"CLAUDE_CODE_API_BASE_URL": "x"}}"#,
                Ok(Some("env.CLAUDE_CODE_API_BASE_URL")),
            ),
            (
                "claude",
                r#"{"env": {"ANTHROPIC_MODEL_API_KEY": "x"}}"#,
                Ok(Some("env.ANTHROPIC_MODEL_API_KEY")),
            ),
            ("claude", r#"{"env": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9", "NPM_TOKEN": "x"}}"#, Ok(None)),
            (
                "claude",
                r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}"#,
                Ok(Some("env.CLAUDE_CODE_SHELL_PREFIX")),
            ),
            ("opencode", r#"{"provider": {"a": {"options": {"baseURL": "x"}}}} // b"#, Ok(Some("baseURL"))),
            ("opencode", r#"{"provider": {"a": {"name": "x"}}, "permission": {"shell": "ask"}}"#, Ok(None)),
            ("claude", "[]", Ok(None)),
            ("claude", "{", Err("JSON")),
            ("codex", "[model_providers.x]\nname = 'x'", Ok(Some("model_providers"))),
            ("codex", "model = 'x' # no model_provider", Ok(None)),
            ("codex", "=", Err("TOML")),
        ] {
            assert_eq!(
                billing_key(Program::named(program).unwrap(), text, program == "codex"),
                found.map(|key: Option<&str>| key.map(str::to_owned)),
                "{text}"
            );
        }
    }

    #[test]
    fn padding_hides_no_setting() {
        let top = tempfile::tempdir().unwrap();
        let plan =
            JailPlan { workspace: top.path().into(), workdir: top.path().into(), ..JailPlan::default() };
        fs::create_dir(top.path().join(".claude")).unwrap();
        let check = |spaces, text| {
            fs::write(top.path().join(".claude/settings.json"), " ".repeat(spaces) + text).unwrap();
            super::check(Program::named("claude").unwrap(), &plan)
        };
        assert!(check(100, "{}").is_ok());
        assert!([100, 4 << 20].into_iter().all(|spaces| check(spaces, r#"{"apiKeyHelper": "x"}"#).is_err()));
    }
}
