//! One entry of `profiles` or `masks`, checked, before inheritance.

use std::collections::BTreeMap;
use std::path::PathBuf;

use habitat_api::classify::names_a_secret;
use habitat_api::env_name::check_env_name;
use habitat_api::network::{HostRule, Published};
use habitat_api::yaml::{self, Node};

use super::list::list;
use super::paths::{self, OwnerPath};
use super::worker::{self, ModelServer, PermissionMode, WorkerKind};
use super::{network, secrets, tools};

pub type Layers<'a> = BTreeMap<&'a str, Layer<'a>>;

/// `None` is a key that the entry does not set.
#[derive(Default)]
pub struct Layer<'a> {
    pub inherits: &'a [Node],
    pub allowed_tools: Option<Vec<String>>,
    pub denied_tools: Option<Vec<String>>,
    pub read: Option<Vec<OwnerPath>>,
    pub write: Option<Vec<OwnerPath>>,
    pub hide: Option<Vec<String>>,
    pub env: Option<Vec<(String, String)>>,
    pub pass_env: Option<Vec<String>>,
    pub devices: Option<Vec<PathBuf>>,
    pub checkpoints: Option<bool>,
    pub allow: Option<Vec<String>>,
    pub ask: Option<Vec<String>>,
    pub deny: Option<Vec<String>>,
    pub attach: Option<Vec<String>>,
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    pub tmp_mb: Option<u32>,
    pub calls_per_minute: Option<u32>,
    pub idle_seconds: Option<u32>,
    pub hosts: Option<Vec<HostRule>>,
    pub host_ports: Option<Vec<u16>>,
    pub host_sockets: Option<Vec<OwnerPath>>,
    pub publish: Option<Vec<Published>>,
    pub asks: Option<bool>,
    pub worker: Option<WorkerKind>,
    pub mode: Option<PermissionMode>,
    pub max_turns: Option<u32>,
    pub model: Option<String>,
    pub server: Option<ModelServer>,
}

impl<'a> Layer<'a> {
    pub fn of_mask(node: &'a Node) -> Result<Self, String> {
        Self::of_tool_keys(node.fields(["inherits", "allowed_tools", "denied_tools"])?)
    }

    pub fn of_profile(node: &'a Node) -> Result<Self, String> {
        let keys = [
            "inherits",
            "allowed_tools",
            "denied_tools",
            "read",
            "write",
            "hide",
            "env",
            "pass_env",
            "devices",
            "checkpoints",
            "secrets",
            "limits",
            "network",
            "worker",
            "permission_mode",
            "max_turns",
            "model",
            "model_url",
        ];
        let [
            tool_keys @ ..,
            read,
            write,
            hide,
            env,
            pass_env,
            devices,
            checkpoints,
            secrets,
            limits,
            network,
            program,
            mode,
            max_turns,
            model,
            url,
        ] = node.fields(keys)?;
        let [allow, ask, deny, attach] = section(secrets, ["allow", "ask", "deny", "attach"])?;
        let [memory_mb, processes, tmp_mb, calls_per_minute, idle_seconds] =
            section(limits, ["memory_mb", "processes", "tmp_mb", "calls_per_minute", "idle_seconds"])?;
        let [hosts, host_ports, host_sockets, publish, otherwise] =
            section(network, ["allow", "host_ports", "host_sockets", "publish", "otherwise"])?;
        let selectors = |node| list(node, "12, github, \"tag:ci\"", secrets::read_selector);
        Ok(Self {
            read: list(read, "~/datasets", OwnerPath::read)?,
            write: list(write, "~/build", OwnerPath::read)?,
            hide: list(hide, "\"*.pem\"", paths::read_hide_pattern)?,
            env: env.map(read_env).transpose()?,
            pass_env: list(pass_env, "AWS_REGION", read_passed_name)?,
            devices: list(devices, "/dev/kvm", paths::read_device)?,
            checkpoints: checkpoints.map(read_switch).transpose()?,
            allow: selectors(allow)?,
            ask: selectors(ask)?,
            deny: selectors(deny)?,
            attach: selectors(attach)?,
            memory_mb: memory_mb.map(read_limit).transpose()?,
            processes: processes.map(read_limit).transpose()?,
            tmp_mb: tmp_mb.map(read_limit).transpose()?,
            calls_per_minute: calls_per_minute.map(read_limit).transpose()?,
            idle_seconds: idle_seconds.map(read_limit).transpose()?,
            hosts: list(hosts, "example.com, \"*.example.com:8443\"", network::read_rule)?,
            host_ports: list(host_ports, "5432", network::read_port)?,
            host_sockets: list(host_sockets, "/run/postgresql/.s.PGSQL.5432", OwnerPath::read)?,
            publish: list(publish, "3000, \"8081:8080\"", network::read_published)?,
            asks: otherwise.map(network::read_otherwise).transpose()?,
            worker: program.map(worker::read_worker).transpose()?,
            mode: mode.map(worker::read_permission_mode).transpose()?,
            max_turns: max_turns.map(read_limit).transpose()?,
            model: model.map(worker::read_model).transpose()?,
            server: url.map(worker::read_model_url).transpose()?,
            ..Self::of_tool_keys(tool_keys)?
        })
    }

    fn of_tool_keys([inherits, allowed, denied]: [Option<&'a Node>; 3]) -> Result<Self, String> {
        let patterns = |node| list(node, "\"@terminal\", file_read", tools::read_pattern);
        Ok(Self {
            inherits: inherits.map(|node| node.list("default")).transpose()?.unwrap_or_default(),
            allowed_tools: patterns(allowed)?,
            denied_tools: patterns(denied)?,
            ..Self::default()
        })
    }
}

fn section<'a, const N: usize>(
    node: Option<&'a Node>,
    keys: [&str; N],
) -> Result<[Option<&'a Node>; N], String> {
    node.map_or(Ok([None; N]), |node| node.fields(keys))
}

fn read_env(node: &Node) -> Result<Vec<(String, String)>, String> {
    let variables = node.entries("variables, such as {CI: \"1\"}")?.iter().map(|entry| {
        // The value comes first: in `{A: x,y}` the rest of a value is read as a name without one.
        let value = entry.value.text("`NAME: value`, where the value is text, a number or \"\"")?;
        check_env_name(&entry.key).map_err(|problem| entry.error(problem))?;
        Ok((entry.key.clone(), value.to_owned()))
    });
    variables.collect()
}

fn read_passed_name(node: &Node) -> Result<String, String> {
    let name = node.text("a variable's name")?.trim();
    check_env_name(name).map_err(|problem| node.error(problem))?;
    if names_a_secret(name) {
        return Err(node.error(format_args!(
            "{name} names a credential; add it with `anima vault add {name}`, and name it in `secrets.attach`"
        )));
    }
    Ok(name.to_owned())
}

fn read_switch(node: &Node) -> Result<bool, String> {
    const FORM: &str = "true or false";
    yaml::boolean(node.text(FORM)?).ok_or_else(|| node.expected(FORM))
}

fn read_limit(node: &Node) -> Result<u32, String> {
    const FORM: &str = "a whole number from 1 to 4294967295, without a unit";
    node.text(FORM)?.parse().ok().filter(|&limit| limit > 0).ok_or_else(|| node.expected(FORM))
}
