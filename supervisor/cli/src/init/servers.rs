//! The remote MCP servers in an agent program's settings.

use super::formats::{self, members, tables};
use super::found::{Address, Found, Serves};

pub fn json(text: &str, found: &mut Found) -> anyhow::Result<()> {
    members(&formats::json(text)?["mcpServers"]).for_each(|(_, server)| add(server["url"].as_str(), found));
    Ok(())
}

pub fn toml(text: &str, found: &mut Found) -> anyhow::Result<()> {
    tables(formats::toml(text)?.get("mcp_servers"))
        .for_each(|(_, server)| add(server.get("url").and_then(|url| url.as_str()), found));
    Ok(())
}

fn add(url: Option<&str>, found: &mut Found) {
    match url.and_then(Address::parse).map(|address| address.endpoint) {
        // Such a server acts outside the jail, with the owner's rights.
        Some(host) if host.is_loopback() => {
            found.note(format_args!(
                "its MCP server on this machine stays closed; `anima agent --host-port {}` opens it",
                host.port
            ));
        }
        host => host.into_iter().for_each(|host| found.add_host(host, Serves::Tools, None)),
    }
}
