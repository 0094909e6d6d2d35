//! A profile's `network` keys.

use habitat_api::network::{Endpoint, HTTPS_PORT, HostRule, Published, parse_port};
use habitat_api::yaml::Node;

use super::list::list;

const RULE: &str = "a host, or {host: HOST, methods: [GET], paths: [\"/api/*\"], connect: \"ADDRESS:PORT\"}";

pub fn read_rule(node: &Node) -> Result<HostRule, String> {
    let [host, methods, paths, push, connect] = match node.text(RULE) {
        Ok(_) => [Some(node), None, None, None, None],
        Err(_) => node.fields(["host", "methods", "paths", "push", "connect"])?,
    };
    let host = host.ok_or_else(|| node.expected(RULE))?;
    let endpoint = Endpoint::to_allow(host.text(RULE)?, HTTPS_PORT).map_err(|problem| host.error(problem))?;
    Ok(HostRule {
        methods: list(methods, "GET, HEAD", read_method)?,
        paths: list(paths, "\"/api/*\"", read_path)?,
        push: list(push, "\"refs/heads/agent/*\"", read_ref)?,
        connect: connect.map(|node| read_connect(node, endpoint.port)).transpose()?,
        ..HostRule::whole(endpoint, "")
    })
}

fn read_method(node: &Node) -> Result<String, String> {
    const FORM: &str = "one method for each entry, such as GET";
    let method = node.text(FORM)?.trim().to_ascii_uppercase();
    let is_method =
        !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-');
    is_method.then_some(method).ok_or_else(|| node.expected(FORM))
}

fn read_path(node: &Node) -> Result<String, String> {
    const FORM: &str = "a path that starts with /, without a query, in which * stands for anything";
    let path = node.text(FORM)?.trim();
    (path.starts_with('/') && !path.contains(['?', '#']))
        .then(|| path.to_owned())
        .ok_or_else(|| node.expected(FORM))
}

fn read_ref(node: &Node) -> Result<String, String> {
    const FORM: &str = "a whole ref, such as refs/heads/agent/*, in which * stands for anything";
    let name = node.text(FORM)?.trim();
    (name.starts_with("refs/") && !name.contains([' ', ',']))
        .then(|| name.to_owned())
        .ok_or_else(|| node.expected(FORM))
}

fn read_connect(node: &Node, port: u16) -> Result<Endpoint, String> {
    const FORM: &str = "ADDRESS:PORT or NAME:PORT, without a wildcard";
    let endpoint = Endpoint::parse(node.text(FORM)?.trim(), port).ok();
    endpoint.filter(|endpoint| !endpoint.is_wildcard()).ok_or_else(|| node.expected(FORM))
}

pub fn read_port(node: &Node) -> Result<u16, String> {
    const FORM: &str = "a port from 1 to 65535";
    parse_port(node.text(FORM)?).ok_or_else(|| node.expected(FORM))
}

pub fn read_published(node: &Node) -> Result<Published, String> {
    Published::parse(node.text(Published::FORM)?).ok_or_else(|| node.expected(Published::FORM))
}

/// Whether it says to ask.
pub fn read_otherwise(node: &Node) -> Result<bool, String> {
    const FORM: &str = "`ask` or `deny`";
    match node.text(FORM)?.trim().to_ascii_lowercase().as_str() {
        "ask" => Ok(true),
        "deny" => Ok(false),
        _ => Err(node.expected(FORM)),
    }
}
