//! Tries the result in real jails.

use habitat_api::tools::{TerminalRun, ToolCall};
use habitat_api::{CallTool, ToolResult};
use serde::Serialize;

use crate::session::Session;

const SECONDS: f64 = 15.0;

#[derive(Serialize)]
pub struct Check {
    pub what: String,
    /// Absent if it works.
    pub problem: Option<String>,
}

/// `registries` are URLs without a login.
pub async fn run(session: &Session, registries: &[String], has_remote: bool) -> Vec<Check> {
    let mut checks = vec![check(session, "a command runs in a jail", "true").await];
    if checks[0].problem.is_some() {
        return checks;
    }
    for url in registries {
        let quoted = shlex::try_quote(url).unwrap_or_default();
        let script = format!(
            "status=$(curl -sS -o /dev/null -w '%{{http_code}}' {quoted}) || exit; \
             case $status in 401 | 5*) echo \"it answers with status $status\" >&2; exit 1; esac"
        );
        checks.push(check(session, &format!("{url} answers"), &script).await);
    }
    if has_remote {
        checks.push(
            check(session, "git reaches the remote", r#"git ls-remote "$(git remote | head -n 1)" HEAD"#)
                .await,
        );
    }
    checks
}

async fn check(session: &Session, what: &str, script: &str) -> Check {
    let run = TerminalRun {
        command: script.to_owned(),
        shell: true,
        workdir: None,
        timeout: Some(SECONDS),
        background: false,
        pty: false,
        stdin: None,
        secrets: Vec::new(),
    };
    let call = CallTool {
        call: ToolCall::TerminalRun(run),
        conversation_id: None,
        profile: None,
        background_after_ms: None,
    };
    let problem = match session.ask(call).await {
        Ok(ToolResult { is_error: false, .. }) => None,
        Ok(ToolResult { text, result, .. }) => {
            let denial = text.lines().find(|line| line.starts_with("denied"));
            Some(
                denial
                    .or(result.0["stderr"].as_str().and_then(|said| said.lines().next()))
                    .unwrap_or(&text)
                    .to_owned(),
            )
        }
        Err(error) => Some(format!("{error:#}")),
    };
    Check { what: what.to_owned(), problem }
}
