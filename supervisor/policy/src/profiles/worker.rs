//! A profile's keys for its worker.

use std::fmt;
use std::str::FromStr;

use habitat_api::Program;
use habitat_api::network::{Endpoint, HTTP_PORT, HTTPS_PORT};
use habitat_api::tools::is_short_name;
use habitat_api::yaml::Node;

#[derive(Clone, Default, PartialEq)]
pub enum WorkerKind {
    #[default]
    Command,
    Program(Program),
    Chat,
    /// With its name in the runtime settings.
    Acp(String),
}

impl FromStr for WorkerKind {
    type Err = strum::ParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        if let Some(agent) = name.strip_prefix("acp:").filter(|agent| is_short_name(agent)) {
            return Ok(Self::Acp(agent.to_owned()));
        }
        match name.to_ascii_lowercase().as_str() {
            "command" => Ok(Self::Command),
            "chat" => Ok(Self::Chat),
            name => {
                let program = Program::named(name).filter(|program| program.events.is_some());
                program.map(Self::Program).ok_or(strum::ParseError::VariantNotFound)
            }
        }
    }
}

impl fmt::Display for WorkerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command => f.write_str("command"),
            Self::Program(program) => f.write_str(program.name),
            Self::Chat => f.write_str("chat"),
            Self::Acp(agent) => write!(f, "acp:{agent}"),
        }
    }
}

#[derive(Clone, Default)]
pub struct WorkerSettings {
    pub kind: WorkerKind,
    pub mode: PermissionMode,
    pub max_turns: Option<u32>,
    pub model: Option<String>,
    pub server: Option<ModelServer>,
}

/// What an agent's own questions get.
#[derive(Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum PermissionMode {
    #[default]
    Default,
    Ask,
    Bypass,
}

/// What a program talks to in place of its provider.
#[derive(Clone)]
pub struct ModelServer {
    pub url: String,
    pub endpoint: Endpoint,
}

pub fn read_worker(node: &Node) -> Result<WorkerKind, String> {
    const FORM: &str = "`command`, `claude`, `codex`, `chat` or `acp:NAME`";
    node.text(FORM)?.trim().parse().map_err(|_| node.expected(FORM))
}

impl WorkerSettings {
    pub fn bypasses(&self) -> bool {
        self.mode == PermissionMode::Bypass
    }
}

pub fn read_permission_mode(node: &Node) -> Result<PermissionMode, String> {
    const FORM: &str = "`default`, `ask` or `bypass`";
    node.text(FORM)?.trim().parse().map_err(|_| node.expected(FORM))
}

pub fn read_model(node: &Node) -> Result<String, String> {
    const FORM: &str = "the name of a model, as the worker knows it";
    let name = node.text(FORM)?.trim();
    let is_name = (1..=200).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
    is_name.then(|| name.to_owned()).ok_or_else(|| node.expected(FORM))
}

pub fn read_model_url(node: &Node) -> Result<ModelServer, String> {
    const FORM: &str = "a URL without a login or a query, such as http://127.0.0.1:8080";
    let url = node.text(FORM)?.trim();
    let endpoint = url.split_once("://").and_then(|(scheme, rest)| {
        let port =
            [("http", HTTP_PORT), ("https", HTTPS_PORT)].into_iter().find(|(name, _)| *name == scheme)?.1;
        Endpoint::parse(rest.split('/').next()?, port).ok().filter(|endpoint| !endpoint.is_wildcard())
    });
    let is_plain = url.bytes().all(|byte| byte.is_ascii_graphic() && !b"@?#".contains(&byte));
    let endpoint = endpoint.filter(|_| is_plain).ok_or_else(|| node.expected(FORM))?;
    Ok(ModelServer { url: url.trim_end_matches('/').to_owned(), endpoint })
}
