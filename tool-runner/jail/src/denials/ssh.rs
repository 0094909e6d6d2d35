//! A name lookup has no port, so the broker's denial assumes HTTPS. For ssh the port can be worked out.

use habitat_api::network::{Endpoint, SSH_PORT};
use habitat_api::{Denial, DenialKind};

/// `ports` are those that the owner's settings give for a host.
pub fn correct_port(denial: &mut Denial, output: &str, argv: &[String], ports: &[(String, u16)]) {
    let host = denial.target.clone();
    let message = format!("ssh: could not resolve hostname {host}:");
    if denial.kind != DenialKind::Network || !output.to_ascii_lowercase().contains(&message) {
        return;
    }
    let words = Vec::from_iter(argv.iter().flat_map(|word| word.split_whitespace()));
    let after_flag =
        words.windows(2).filter(|pair| matches!(pair[0], "-p" | "-P")).find_map(|pair| pair[1].parse().ok());
    let in_url = words
        .iter()
        .filter(|word| word.starts_with("ssh://"))
        .find_map(|url| url.split_once(&format!("{host}:"))?.1.split('/').next()?.parse().ok());
    let in_settings = ports.iter().find(|(name, _)| *name == host).map(|(_, port)| *port);
    let endpoint = Endpoint { host, port: in_url.or(after_flag).or(in_settings).unwrap_or(SSH_PORT) };
    if let Some((start, _)) = denial.fix.split_once("anima allow ") {
        denial.fix = format!("{start}{}`", endpoint.allow_command());
        denial.target = endpoint.to_string();
    }
}
