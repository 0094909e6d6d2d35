//! Brokered secrets and their placeholders. This is the only place where a placeholder is swapped for its secret.

use std::sync::OnceLock;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::network::{Endpoint, HTTPS_PORT, Network, SSH_PORT};
use habitat_api::secret::{Secret, random};
use habitat_mask::Masks;
use habitat_protocol::call::Brokering;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderValue};
use zeroize::Zeroizing;

/// GitHub and GitLab accept any user name with a token.
const GIT_USER: &str = "x-access-token";
const PLACEHOLDER: &str = "anima_placeholder_";

#[derive(Default)]
pub struct Credentials {
    all: Vec<Credential>,
    masks: OnceLock<Masks>,
}

struct Credential {
    placeholder: String,
    value: Secret,
    rules: Brokering,
}

/// What became of the placeholders in a request's headers.
#[derive(Default)]
pub struct Swapped {
    pub items: Vec<i64>,
    /// A placeholder was not swapped, because the host or the header was wrong, or the connection has no TLS.
    pub has_unswapped: bool,
}

impl Credentials {
    /// Adds a secret, and returns the variables that give the command its placeholder.
    pub fn add(
        &mut self,
        name: String,
        rules: Brokering,
        value: Secret,
    ) -> anyhow::Result<Vec<(String, Secret)>> {
        let fits =
            HeaderValue::from_bytes(value.expose()).is_ok() && !Masks::new([value.expose()])?.is_empty();
        ensure!(
            fits,
            "vault item {} cannot be brokered: its value is too short to mask, or no header can carry it",
            rules.item
        );
        let placeholder = format!("{PLACEHOLDER}{}", hex::encode(random::<16>()));
        // For any server but github.com, gh reads its token from `GH_ENTERPRISE_TOKEN`.
        let is_for_enterprise = name == "GH_TOKEN"
            && !rules.hosts.iter().any(|host| format!(".{}", host.host).ends_with(".github.com"));
        let names = [name].into_iter().chain(is_for_enterprise.then(|| "GH_ENTERPRISE_TOKEN".to_owned()));
        let variables = names.map(|name| (name, Secret::new(placeholder.as_bytes()))).collect();
        self.all.push(Credential { placeholder, value, rules });
        Ok(variables)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_any_for(&self, target: &Endpoint) -> bool {
        self.all.iter().any(|credential| credential.is_for(target))
    }

    /// The masks for a host's replies, or `None` if no secret is ever sent to it.
    pub fn masks_for(&self, target: &Endpoint) -> Option<Masks> {
        let make = || {
            let values = self.all.iter().map(|credential| credential.value.expose());
            // A secret that is echoed as a header's name comes back in lower case.
            let lowered: Vec<_> =
                values.clone().map(|value| Secret::new(value.to_ascii_lowercase())).collect();
            Masks::new(values.chain(lowered.iter().map(Secret::expose)))
                .expect("`add` has made masks of each")
        };
        self.has_any_for(target).then(|| self.masks.get_or_init(make).clone())
    }

    /// Gives a request without a credential the placeholder of the item that signs in at its host. Of several, it takes the
    /// one whose address is closest to `path`.
    pub fn sign_in(&self, headers: &mut HeaderMap, target: &Endpoint, is_tls: bool, path: &str) {
        let fitting = self.all.iter().rev().filter_map(|credential| {
            let start = credential.signs_in_at(target, is_tls)?;
            Some((credential, path.starts_with(start).then_some(start.len())))
        });
        let Some((Credential { placeholder, rules, .. }, _)) =
            fitting.max_by_key(|(_, closeness)| *closeness)
        else {
            return;
        };
        let header = match (&rules.username, &rules.header) {
            (Some(user), _) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{placeholder}"))),
            (_, Some(name)) if name == AUTHORIZATION.as_str() => placeholder.clone(),
            _ => format!("Bearer {placeholder}"),
        };
        if let Ok(header) = HeaderValue::try_from(header) {
            // On a shared loopback this call may carry another's requests, which have that call's placeholder.
            let sent =
                headers.get(AUTHORIZATION).map(|sent| String::from_utf8_lossy(sent.as_bytes()).into_owned());
            let is_anothers = |sent: &str| {
                sent.contains(PLACEHOLDER)
                    && !self.all.iter().any(|own| own.is_for(target) && sent.contains(&own.placeholder))
            };
            if sent.as_deref().is_none_or(is_anothers) {
                headers.insert(AUTHORIZATION, header);
            }
        }
    }

    pub fn swap(&self, headers: &mut HeaderMap, target: &Endpoint, is_tls: bool) -> Swapped {
        let mut swapped = Swapped::default();
        for (name, header) in headers.iter_mut() {
            let shown = header.clone();
            for credential in &self.all {
                let is_named = credential.rules.header.as_deref() == Some(name.as_str());
                let real =
                    (name == AUTHORIZATION).then(|| credential.in_authorization(shown.as_bytes())).flatten();
                let real = real.or_else(|| credential.in_text(shown.as_bytes()).filter(|_| is_named));
                let is_shown = real.is_some() || credential.in_text(shown.as_bytes()).is_some();
                let real = real.filter(|_| {
                    credential.is_for(target) && (is_tls || credential.signs_in_at(target, false).is_some())
                });
                match real.and_then(|real| HeaderValue::from_bytes(&real).ok()) {
                    Some(mut real) if *header == shown => {
                        // Keep it out of HTTP/2's header compression, where the compressed length could confirm a
                        // guess.
                        real.set_sensitive(true);
                        *header = real;
                        swapped.items.push(credential.rules.item);
                    }
                    _ => swapped.has_unswapped |= is_shown,
                }
            }
        }
        swapped.items.sort_unstable();
        swapped.items.dedup();
        swapped
    }

    /// The settings that give git the placeholder as its password. If several items name a host, the first wins.
    pub fn git_settings(&self, network: &Network) -> Vec<(String, String, String)> {
        let mut settings = Vec::new();
        for Credential { placeholder, rules, .. } in self.all.iter().rev() {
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

impl Credential {
    fn is_for(&self, target: &Endpoint) -> bool {
        self.rules.hosts.iter().any(|host| host.covers(target))
    }

    /// The path of its address, if that is at `target`. Without TLS a secret never leaves this machine.
    fn signs_in_at(&self, target: &Endpoint, is_tls: bool) -> Option<&str> {
        let (endpoint, has_tls, path) = Endpoint::of_url(self.rules.signs_in_at.as_deref()?)?;
        (endpoint == *target && has_tls == is_tls && (is_tls || target.is_loopback())).then_some(path)
    }

    /// The placeholder must be the whole token, or the whole of one half of a Basic pair.
    fn in_authorization(&self, header: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
        let (placeholder, value) = (self.placeholder.as_bytes(), self.value.expose());
        let real = match scheme.to_ascii_lowercase().as_str() {
            "bearer" | "token" if token.trim() == self.placeholder => Zeroizing::new(value.to_vec()),
            "basic" => {
                let pair = BASE64_STANDARD.decode(token.trim()).ok()?;
                let (user, password) = pair.split_at(pair.iter().position(|byte| *byte == b':')?);
                let halves = [user, &password[1..]];
                let real = Zeroizing::new(
                    halves.map(|half| if half == placeholder { value } else { half }).join(&b':'),
                );
                halves
                    .contains(&placeholder)
                    .then(|| Zeroizing::new(BASE64_STANDARD.encode(&*real).into_bytes()))?
            }
            _ => return None,
        };
        Some(Zeroizing::new([scheme.as_bytes(), b" ", &real].concat()))
    }

    fn in_text(&self, header: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (before, rest) = header.split_at(memchr::memmem::find(header, self.placeholder.as_bytes())?);
        Some(Zeroizing::new([before, self.value.expose(), &rest[self.placeholder.len()..]].concat()))
    }
}

#[cfg(test)]
mod tests {
    use habitat_api::Delivery;

    use super::*;

    /// What a header becomes, where `PH` stands for the placeholder and brackets for Base64.
    fn sent(header: Option<&str>, name: &'static str, text: &str, to: Option<&str>) -> String {
        let endpoint = |text: &str| Endpoint::parse(text, HTTPS_PORT).unwrap();
        let (hosts, header) = (vec![endpoint("a.test")], header.map(String::from));
        let rules = Brokering {
            item: 7,
            delivery: Delivery::Brokered,
            hosts,
            header,
            username: None,
            signs_in_at: None,
        };
        let mut credentials = Credentials::default();
        credentials.add("T".into(), rules, Secret::new("real-value")).unwrap();
        let placeholder = &credentials.all[0].placeholder;
        let text = text.replace("PH", placeholder);
        let text = match text.split_once('[') {
            Some((scheme, pair)) => format!("{scheme}{}", BASE64_STANDARD.encode(pair.trim_end_matches(']'))),
            None => text,
        };
        let mut headers = HeaderMap::new();
        headers.insert(name, text.parse().unwrap());
        let swapped = credentials.swap(&mut headers, &endpoint(to.unwrap_or("a.test")), to.is_some());
        assert_eq!(swapped.items == [7], headers[name] != text);
        let text = headers[name].to_str().unwrap();
        let pair = text.strip_prefix("Basic ").map(|pair| BASE64_STANDARD.decode(pair).unwrap());
        let text =
            pair.map_or(text.to_owned(), |pair| format!("Basic [{}]", String::from_utf8(pair).unwrap()));
        text.replace(placeholder, "PH")
    }

    #[test]
    fn a_placeholder_is_swapped_as_a_whole_credential_for_its_hosts_over_tls() {
        for text in ["Bearer PH", "bearer PH", "token PH", "Basic [ada:PH]", "Basic [PH:]", "Basic [PH:x:y]"]
        {
            assert_eq!(sent(None, "authorization", text, Some("a.test")), text.replace("PH", "real-value"));
            for elsewhere in [None, Some("b.test"), Some("a.test:8443"), Some("x.a.test")] {
                assert_eq!(sent(None, "authorization", text, elsewhere), text);
            }
            assert_eq!(sent(None, "user-agent", text, Some("a.test")), text);
        }
        for text in ["PH", "Bot PH", "Bearer xPH", "Bearer PH PH", "Basic [ada:PH!]", "Basic [PH]"] {
            assert_eq!(sent(None, "authorization", text, Some("a.test")), text);
        }
    }

    #[test]
    fn the_broker_signs_in_with_the_closest_item_and_without_tls_only_on_this_machine() {
        let mut credentials = Credentials::default();
        let urls = ["https://a.test/", "https://a.test/npm/", "http://b.test/", "http://localhost:4873/"];
        for (item, url) in (0..).zip(urls) {
            let hosts = vec![Endpoint::of_url(url).unwrap().0];
            let rules = Brokering {
                item,
                delivery: Delivery::Brokered,
                hosts,
                header: None,
                username: None,
                signs_in_at: Some(url.into()),
            };
            credentials.add("T".into(), rules, Secret::new(format!("real-value-{item}"))).unwrap();
        }
        let sent = |url, own: Option<&'static str>| {
            let (target, is_tls, path) = Endpoint::of_url(url).unwrap();
            let mut headers =
                HeaderMap::from_iter(own.map(|own| (AUTHORIZATION, HeaderValue::from_static(own))));
            credentials.sign_in(&mut headers, &target, is_tls, path);
            credentials.swap(&mut headers, &target, is_tls);
            headers.get(AUTHORIZATION).map(|header| header.to_str().unwrap().to_owned()).unwrap_or_default()
        };
        assert_eq!(sent("https://a.test/x", None), "Bearer real-value-0");
        assert_eq!(sent("https://a.test/npm/x", None), "Bearer real-value-1");
        assert_eq!(sent("http://localhost:4873/x", None), "Bearer real-value-3");
        assert_eq!(sent("https://a.test/x", Some("Bearer own")), "Bearer own");
        assert_eq!(
            sent("http://localhost:4873/x", Some("Bearer anima_placeholder_01")),
            "Bearer real-value-3"
        );
        for elsewhere in
            ["http://a.test:443/x", "http://b.test/x", "https://c.test/", "http://localhost:4874/"]
        {
            assert_eq!(sent(elsewhere, None), "", "{elsewhere}");
        }
    }

    #[test]
    fn the_named_header_may_have_any_form() {
        assert_eq!(sent(Some("x-key"), "x-key", "key=PH;", Some("a.test")), "key=real-value;");
        assert_eq!(sent(Some("authorization"), "authorization", "Bot PH", Some("a.test")), "Bot real-value");
        assert_eq!(sent(Some("x-key"), "x-other", "PH", Some("a.test")), "PH");
        assert_eq!(sent(Some("x-key"), "x-key", "PH", Some("b.test")), "PH");
    }
}
