//! The agent programs that can be a job's worker, and how their work can end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Program {
    Claude,
    Codex,
}

impl Program {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The variable that tells it where its settings, conversations and login are.
    pub fn home_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
        }
    }

    /// Whether this variable would have it use another account or provider than its login's.
    pub fn is_billed_by(self, variable: &str) -> bool {
        match self {
            Self::Claude => changes_claudes_account(variable),
            Self::Codex => ["OPENAI_", "CODEX_ACCESS_TOKEN", "CODEX_API_KEY"]
                .iter()
                .any(|start| variable.starts_with(start)),
        }
    }
}

/// Matches by the form of the name, because new releases add providers and ways to sign in.
fn changes_claudes_account(variable: &str) -> bool {
    const NO_PROVIDERS: [&str; 3] = ["COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];
    const ACCOUNT_WORDS: [&str; 8] = [
        "_API_KEY_",
        "_AUTH_",
        "_BASE_URL_",
        "_CREDS_",
        "_GATEWAY_",
        "_OAUTH_",
        "_PROVIDER_",
        "_TOKEN_FILE_",
    ];
    if let Some(switch) = variable.strip_prefix("CLAUDE_CODE_USE_") {
        return !NO_PROVIDERS.contains(&switch);
    }
    let words = format!("{variable}_");
    let names_an_account =
        variable.ends_with("_TOKEN") || ACCOUNT_WORDS.iter().any(|word| words.contains(word));
    match variable.split_once('_') {
        Some(("ANTHROPIC", _)) => names_an_account || !words.contains("_MODEL_"),
        Some(("CLAUDE", _)) => names_an_account,
        _ => false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(inline)]
pub enum ToolStatus {
    Running,
    Succeeded,
    Failed,
    /// The worker has ended without saying what came of it.
    Unknown,
}

/// A cause that a client can act on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum WorkerFailure {
    MissingProgram,
    LoggedOut,
    Quota,
    MaxTurns,
    /// The model's last reply is not complete.
    CutOff,
}
