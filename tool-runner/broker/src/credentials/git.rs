//! What the jail's git is told of the brokered items.

use habitat_api::network::{HTTPS_PORT, Network, SSH_PORT};

use super::{Credential, Credentials};

/// GitHub and GitLab accept any user name with a token.
const GIT_USER: &str = "x-access-token";

impl Credentials {
    /// The settings that give git the placeholder as its password. If several items name a host, the first wins.
    pub fn git_settings(&self, network: &Network) -> Vec<(String, String, String)> {
        let mut settings = Vec::new();
        for credential in self.own.iter().rev().filter(|credential| credential.is_swapped()) {
            let Credential { placeholder, rules, .. } = &**credential;
            for host in &rules.hosts {
                let url = format!("https://{host}");
                let mut set = |section: &str, key: &str, value: &str| {
                    settings.push((section.into(), key.into(), value.into()))
                };
                let section = format!("credential \"{url}\"");
                set(&section, "username", rules.username.as_deref().unwrap_or(GIT_USER));
                set(&section, "helper", "");
                set(&section, "helper", &format!("!f() {{ echo password={placeholder}; }}; f"));
                // Git on libcurl 7.88 can hang at the end of a large push over HTTP/2.
                set(&format!("http \"{url}\""), "version", "HTTP/1.1");
                // Rewrite ssh remotes to https, because ssh to this host is not allowed.
                let has_ssh = network.ports_of(&host.host).contains(&SSH_PORT);
                if host.port == HTTPS_PORT && !host.is_wildcard() && !has_ssh {
                    for ssh in [format!("git@{host}:"), format!("ssh://git@{host}/")] {
                        set(&format!("url \"{url}/\""), "insteadOf", &ssh);
                    }
                }
            }
        }
        settings
    }
}
