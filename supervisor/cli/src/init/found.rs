//! What `anima init` has found, before any of it is proposed.

use std::path::PathBuf;

use habitat_api::network::{Endpoint, HTTPS_PORT, SSH_PORT};
use habitat_api::secret::Secret;
use percent_encoding::percent_decode_str;

#[derive(Default)]
pub struct Found {
    pub hosts: Vec<Host>,
    pub logins: Vec<Login>,
    /// The ecosystems whose public registry the owner has replaced.
    pub replaced: Vec<&'static str>,
    /// The name and the URL of each, for the tokens in cargo's other file.
    pub cargo_registries: Vec<(String, String)>,
    /// Files of certificates that the owner's tools trust.
    pub authorities: Vec<PathBuf>,
    /// What cannot be read or used, and what to do about it. None quotes a file.
    pub notes: Vec<String>,
    /// The owner's files that a call may have written. What they name is only proposed.
    pub unsure: Vec<String>,
    /// The file that is being read, as it is shown.
    pub source: String,
}

#[derive(Clone)]
pub struct Host {
    pub endpoint: Endpoint,
    pub serves: Serves,
    /// Where a request shows whether it works.
    pub url: Option<String>,
    pub source: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Serves {
    Packages,
    Git,
    Tools,
}

#[derive(Default)]
pub struct Login {
    /// The tool whose file has it. With its place, that is the item's title.
    pub tool: &'static str,
    pub place: String,
    pub purpose: Purpose,
    pub username: Option<String>,
    pub value: Secret,
    /// Without any it cannot be brokered.
    pub hosts: Vec<Endpoint>,
    /// Where the broker signs in with it.
    pub url: Option<String>,
    pub variable: Option<String>,
    /// It is the whole of `Authorization`, without a scheme.
    pub has_no_scheme: bool,
    pub source: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    Packages,
    Git,
    /// It is for whatever is at its host.
    Unknown,
    /// It publishes, or runs a cloud account. No undo reaches that.
    #[default]
    Other,
}

/// An `http` or `https` URL.
pub struct Address {
    pub endpoint: Endpoint,
    pub is_tls: bool,
    /// Without its login, query and fragment.
    pub url: String,
    /// A user name, and perhaps a password.
    pub login: Option<(String, Option<String>)>,
}

impl Address {
    /// It may start as in `sparse+https://`.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let scheme = scheme.rsplit('+').next()?.to_ascii_lowercase();
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, host) =
            authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        // Git writes the colon before a port as `%3a`.
        let url = format!("{scheme}://{}{}", decoded(host), path.split(['?', '#']).next()?);
        let (endpoint, is_tls, _) = Endpoint::of_url(&url)?;
        let login = login.map(|login| match login.split_once(':') {
            Some((user, password)) => (decoded(user), Some(decoded(password))),
            None => (decoded(login), None),
        });
        Some(Self { endpoint, is_tls, url, login })
    }

    /// Up to the path, which may hold a token.
    pub fn origin(&self) -> String {
        let (scheme, port) = if self.is_tls { ("https", HTTPS_PORT) } else { ("http", 80) };
        format!("{scheme}://{}/", self.endpoint.authority(port))
    }
}

/// The host of a git remote, which may also be `ssh://HOST/PATH` or `USER@HOST:PATH`.
pub fn host_of_remote(remote: &str) -> Option<Endpoint> {
    let authority = match remote.split_once("://") {
        Some((scheme, rest)) if scheme.ends_with("ssh") => rest.split('/').next()?,
        Some(_) => return Address::parse(remote).map(|address| address.endpoint),
        None => remote.split_once(':').map(|(host, _)| host).filter(|host| !host.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?;
    let endpoint = Endpoint::parse(host, SSH_PORT)
        .ok()
        .or_else(|| Endpoint::parse(host.split(':').next()?, SSH_PORT).ok());
    endpoint.filter(|endpoint| !endpoint.is_wildcard())
}

impl Found {
    pub fn note(&mut self, problem: impl std::fmt::Display) {
        let note = format!("{}: {problem}", self.source);
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }

    pub fn add_host(&mut self, endpoint: Endpoint, serves: Serves, url: Option<String>) {
        if !self.hosts.iter().any(|known| known.endpoint == endpoint && known.serves == serves) {
            self.hosts.push(Host { endpoint, serves, url, source: self.source.clone() });
        }
    }

    /// A registry or an index, with any login in its URL. `replaces` names the ecosystem if it takes the public one's place.
    pub fn add_registry(
        &mut self,
        tool: &'static str,
        text: &str,
        replaces: Option<&'static str>,
    ) -> Option<Address> {
        let address = Address::parse(text);
        if address.is_none() && text.contains("://") && !text.contains("file://") {
            self.note(
                "it names a registry whose address is not understood; allow its host with `anima allow`",
            );
        }
        let address = address?;
        self.replaced.extend(replaces);
        self.add_host(address.endpoint.clone(), Serves::Packages, Some(address.origin()));
        if let Some((user, password)) = &address.login {
            // A token may stand alone in the user's place. It then goes in the password's, where indexes take it too.
            let (user, password) =
                password.as_deref().map_or(("__token__", user.as_str()), |password| (user, password));
            self.add_login(tool, Purpose::Packages, &address.origin(), Some(user), password);
        }
        Some(address)
    }

    /// A credential that is sent to `url`. Gives it for more details, unless it is empty or cannot be brokered.
    pub fn add_login(
        &mut self,
        tool: &'static str,
        purpose: Purpose,
        url: &str,
        username: Option<&str>,
        value: &str,
    ) -> Option<&mut Login> {
        let address = Address::parse(url).filter(|_| !value.is_empty())?;
        let host = &address.endpoint;
        if !address.is_tls && !host.is_loopback() {
            self.note(format_args!(
                "its login for {host} is left out, since the broker sends none without TLS; use https"
            ));
            return None;
        }
        if value.chars().count() < 6 || value.contains(char::is_control) {
            self.note(format_args!(
                "its login for {host} is left out, since a brokered value needs six characters on one line"
            ));
            return None;
        }
        let path = Endpoint::of_url(&address.url).map_or("", |(.., path)| path.trim_end_matches('/'));
        self.push(Login {
            tool,
            place: habitat_tool_runner::without_secrets("", &format!("https://{host}{path}"))
                .replacen("https://", "", 1),
            purpose,
            username: username.map(str::to_owned),
            value: Secret::new(value),
            hosts: vec![host.clone()],
            url: Some(address.url.clone()),
            ..Login::default()
        })
    }

    /// Of two for one place the first counts, as it does for their tools.
    pub fn push(&mut self, login: Login) -> Option<&mut Login> {
        if self.logins.iter().any(|known| (known.tool, &known.place) == (login.tool, &login.place)) {
            return None;
        }
        self.logins.push(Login { source: self.source.clone(), ..login });
        self.logins.last_mut()
    }
}

impl Login {
    pub fn title(&self) -> String {
        format!("{} {:.150}", self.tool, self.place)
    }
}
