//! Placeholders in a request's headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::network::Endpoint;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderValue};
use zeroize::Zeroizing;

use super::placeholder::is_placeholder;
use super::{Credential, Credentials, Swapped};

impl Credentials {
    /// Gives a request without a credential the placeholder of the item that signs in at its host. Of several, it takes the
    /// one whose address is closest to `path`.
    pub fn sign_in(&self, headers: &mut HeaderMap, target: &Endpoint, is_tls: bool, path: &str) {
        let fitting = self.own.iter().rev().filter_map(|credential| {
            let start = credential.signs_in_at(target, is_tls)?;
            Some((&**credential, path.starts_with(start).then_some(start.len())))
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
                let token = sent.rsplit(' ').next().unwrap_or_default();
                is_placeholder(token) && !self.at(target).iter().any(|own| own.placeholder == token)
            };
            if sent.as_deref().is_none_or(is_anothers) {
                headers.insert(AUTHORIZATION, header);
            }
        }
    }

    pub fn swap_in_headers(&self, headers: &mut HeaderMap, target: &Endpoint, is_tls: bool) -> Swapped {
        let (mut swapped, all) = (Swapped::default(), self.all());
        for (name, header) in headers.iter_mut() {
            let shown = header.clone();
            for credential in &all {
                let is_named = credential.rules.header.as_deref() == Some(name.as_str());
                let real =
                    (name == AUTHORIZATION).then(|| credential.in_authorization(shown.as_bytes())).flatten();
                let real = real.or_else(|| credential.in_text(shown.as_bytes()).filter(|_| is_named));
                if real.is_none() && credential.in_text(shown.as_bytes()).is_none() {
                    continue;
                }
                let real = real.filter(|_| credential.may_go_to(target, is_tls) && *header == shown);
                match real.and_then(|real| HeaderValue::from_bytes(&real).ok()) {
                    Some(mut real) => {
                        // Keep it out of HTTP/2's header compression, where the compressed length could confirm a
                        // guess.
                        real.set_sensitive(true);
                        let is_basic =
                            real.as_bytes().get(..6).is_some_and(|it| it.eq_ignore_ascii_case(b"basic "));
                        swapped.note_swap(credential, is_basic);
                        *header = real;
                    }
                    None => swapped.missed.push((credential.clone(), format!("--header {name}"))),
                }
            }
        }
        swapped
    }
}

impl Credential {
    /// The placeholder must be the whole token, or the whole of one half of a Basic pair.
    fn in_authorization(&self, header: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (placeholder, value) = (self.placeholder.as_bytes(), self.value.expose());
        // Cargo sends its token with no scheme.
        if header == placeholder {
            return Some(Zeroizing::new(value.to_vec()));
        }
        let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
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
    use habitat_api::network::HTTPS_PORT;
    use habitat_api::secret::Secret;
    use habitat_protocol::call::Brokering;

    use super::*;
    use crate::credentials::placeholder::shapeless;

    /// What a header becomes, where `PH` stands for the placeholder and brackets for Base64.
    fn sent(header: Option<&str>, name: &'static str, text: &str, to: Option<&str>) -> String {
        let endpoint = |text: &str| Endpoint::parse(text, HTTPS_PORT).unwrap();
        let (hosts, header) = (vec![endpoint("a.test")], header.map(String::from));
        let rules =
            Brokering { item: 7, delivery: Delivery::Brokered, hosts, header, ..Brokering::default() };
        let mut credentials = Credentials::default();
        credentials.add(rules, Secret::new("real-value")).unwrap();
        let placeholder = &credentials.own[0].placeholder;
        let text = text.replace("PH", placeholder);
        let text = match text.split_once('[') {
            Some((scheme, pair)) => format!("{scheme}{}", BASE64_STANDARD.encode(pair.trim_end_matches(']'))),
            None => text,
        };
        let mut headers = HeaderMap::new();
        headers.insert(name, text.parse().unwrap());
        let swapped =
            credentials.swap_in_headers(&mut headers, &endpoint(to.unwrap_or("a.test")), to.is_some());
        assert_eq!(swapped.items() == [7], headers[name] != text);
        let text = headers[name].to_str().unwrap();
        let pair = text.strip_prefix("Basic ").map(|pair| BASE64_STANDARD.decode(pair).unwrap());
        let text =
            pair.map_or(text.to_owned(), |pair| format!("Basic [{}]", String::from_utf8(pair).unwrap()));
        text.replace(placeholder, "PH")
    }

    #[test]
    fn a_placeholder_is_swapped_as_a_whole_credential_for_its_hosts_over_tls() {
        for text in
            ["PH", "Bearer PH", "bearer PH", "token PH", "Basic [ada:PH]", "Basic [PH:]", "Basic [PH:x:y]"]
        {
            assert_eq!(sent(None, "authorization", text, Some("a.test")), text.replace("PH", "real-value"));
            for elsewhere in [None, Some("b.test"), Some("a.test:8443"), Some("x.a.test")] {
                assert_eq!(sent(None, "authorization", text, elsewhere), text);
            }
            assert_eq!(sent(None, "user-agent", text, Some("a.test")), text);
        }
        for text in ["PH ", "Bot PH", "Bearer xPH", "Bearer PH PH", "Basic [ada:PH!]", "Basic [PH]"] {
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
                signs_in_at: Some(url.into()),
                ..Brokering::default()
            };
            credentials.add(rules, Secret::new(format!("real-value-{item}"))).unwrap();
        }
        let sent = |url, own: Option<&str>| {
            let (target, is_tls, path) = Endpoint::of_url(url).unwrap();
            let mut headers = HeaderMap::from_iter(own.map(|own| (AUTHORIZATION, own.parse().unwrap())));
            credentials.sign_in(&mut headers, &target, is_tls, path);
            credentials.swap_in_headers(&mut headers, &target, is_tls);
            headers.get(AUTHORIZATION).map(|header| header.to_str().unwrap().to_owned()).unwrap_or_default()
        };
        assert_eq!(sent("https://a.test/x", None), "Bearer real-value-0");
        assert_eq!(sent("https://a.test/npm/x", None), "Bearer real-value-1");
        assert_eq!(sent("http://localhost:4873/x", None), "Bearer real-value-3");
        assert_eq!(sent("https://a.test/x", Some("Bearer own")), "Bearer own");
        assert_eq!(
            sent("http://localhost:4873/x", Some(&format!("Bearer {}", shapeless()))),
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
