//! Placeholders in a request's query, path and body. They are swapped only where their item says, because a host may
//! store or show what it gets in any other place.

use std::collections::HashMap;
use std::ops::Range;

use habitat_api::network::Endpoint;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde_json::value::RawValue;

use super::{Credentials, Swapped};

const IN_A_FORM: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_A_PATH: &AsciiSet = &IN_A_FORM.remove(b':').remove(b'=').remove(b'+').remove(b'@');
/// How far down a JSON body is searched for a placeholder, to name its field in a denial.
const NAMED_DEPTH: usize = 4;
/// More than fit in a reply that may hold a token. Each costs a copy of its whole name.
const MAX_JSON_MEMBERS: usize = 16_384;

/// A value in a form or in JSON, and where it is spelled.
pub struct Member {
    pub name: String,
    pub value: String,
    pub span: Range<usize>,
}

/// The parameters of a query or a form.
pub fn form_members(text: &str) -> impl Iterator<Item = Member> {
    let decoded = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    text.split('&').filter_map(move |pair| {
        let (name, value) = pair.split_once('=')?;
        Some(Member { name: decoded(name), value: decoded(value), span: span_in(text, value) })
    })
}

/// The strings in a JSON object, down to `depth` objects beneath it. Their names are joined with dots. Only
/// values whose spelling is `wanted` are looked at.
pub fn json_members(text: &str, depth: usize, wanted: impl Fn(&str) -> bool) -> Vec<Member> {
    let mut room = MAX_JSON_MEMBERS;
    let (mut members, mut open) = (Vec::new(), vec![(String::new(), text, depth)]);
    while let Some((path, object, depth)) = open.pop() {
        let all = serde_json::from_str::<HashMap<String, &RawValue>>(object).unwrap_or_default();
        for (name, raw) in all.into_iter().filter(|(_, raw)| wanted(raw.get())).take(room) {
            room -= 1;
            let (name, raw) = (format!("{path}{name:.200}"), raw.get());
            match serde_json::from_str(raw) {
                Ok(value) => {
                    members.push(Member { name, value, span: span_in(text, &raw[1..raw.len() - 1]) })
                }
                Err(_) if depth > 0 && raw.starts_with('{') => open.push((name + ".", raw, depth - 1)),
                Err(_) => {}
            }
        }
    }
    members
}

fn span_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Replaces spans, which must not overlap.
pub fn spliced(text: &str, mut changes: Vec<(Range<usize>, String)>) -> String {
    changes.sort_by_key(|(span, _)| span.start);
    let (mut new, mut done) = (String::with_capacity(text.len()), 0);
    for (span, replacement) in changes {
        new.extend([&text[done..span.start], &replacement]);
        done = span.end;
    }
    new + &text[done..]
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Query,
    Form,
    Json,
}

/// Swaps placeholders in the parts of one request.
pub struct Swapper<'a> {
    pub credentials: &'a Credentials,
    pub target: &'a Endpoint,
    pub is_tls: bool,
    pub swapped: &'a mut Swapped,
}

impl Swapper<'_> {
    /// Returns the new path and query, if they have changed.
    pub fn in_url(&mut self, path: &str, query: Option<&str>) -> Option<String> {
        let mut new_path = path.to_owned();
        for credential in self.credentials.all() {
            let encoded = percent_encode(credential.placeholder.as_bytes(), IN_A_FORM).to_string();
            let Some(sent) =
                [&credential.placeholder, &encoded].into_iter().find(|sent| path.contains(*sent))
            else {
                continue;
            };
            if credential.rules.in_path && credential.may_go_to(self.target, self.is_tls) {
                // Only the first, since the rest of a path may name something that the host creates.
                let value = percent_encode(credential.value.expose(), IN_A_PATH).to_string();
                new_path = new_path.replacen(sent, &value, 1);
                self.swapped.note_swap(&credential, false);
            } else {
                self.swapped.missed.push((credential, "--in-path".to_owned()));
            }
        }
        let new_query = query.and_then(|query| self.in_members(query, form_members(query), Place::Query));
        (new_path != path || new_query.is_some()).then(|| match new_query.as_deref().or(query) {
            Some(query) => format!("{new_path}?{query}"),
            None => new_path,
        })
    }

    /// Returns the new body, if it has changed. `kind` is its `Content-Type`, which says how the host will read it.
    pub fn in_body(&mut self, body: &str, kind: &str) -> Option<String> {
        let kind = kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let is_json = body.trim_start().starts_with('{');
        let all = self.credentials.all();
        let has_placeholder = |text: &str| all.iter().any(|one| text.contains(one.unescaped_end()));
        // `curl -d` labels JSON as a form, and some hosts go by the content.
        match kind.as_str() {
            _ if !has_placeholder(body) => None,
            "application/x-www-form-urlencoded" if !is_json => {
                self.in_members(body, form_members(body), Place::Form)
            }
            "application/x-www-form-urlencoded" if body.contains('&') => None,
            kind if kind.ends_with("json") || kind.ends_with("urlencoded") || kind.is_empty() => {
                self.in_members(body, json_members(body, NAMED_DEPTH, has_placeholder), Place::Json)
            }
            _ => None,
        }
    }

    fn in_members(
        &mut self,
        text: &str,
        members: impl IntoIterator<Item = Member>,
        place: Place,
    ) -> Option<String> {
        let (all, mut changes) = (self.credentials.all(), Vec::new());
        for Member { name, value, span } in members {
            let Some(credential) = all.iter().find(|credential| credential.placeholder == value) else {
                continue;
            };
            let (allowed, flag) = match place {
                Place::Query => (&credential.rules.query, "--query"),
                Place::Form | Place::Json => (&credential.rules.body_field, "--body-field"),
            };
            if allowed.as_ref() != Some(&name) || !credential.may_go_to(self.target, self.is_tls) {
                // The command chose the name, and the owner may paste this into a shell.
                let is_plain = name.len() <= 100
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
                let name = if is_plain && !name.is_empty() { &name } else { "NAME" };
                self.swapped.missed.push((credential.clone(), format!("{flag} {name}")));
                continue;
            }
            let real = match place {
                Place::Json => {
                    let quoted =
                        serde_json::json!(String::from_utf8_lossy(credential.value.expose())).to_string();
                    quoted[1..quoted.len() - 1].to_owned()
                }
                Place::Query | Place::Form => {
                    percent_encode(credential.value.expose(), IN_A_FORM).to_string()
                }
            };
            changes.push((span, real));
            self.swapped.note_swap(credential, true);
        }
        (!changes.is_empty()).then(|| spliced(text, changes))
    }
}

impl super::Credential {
    /// Its checksum, which no encoding changes.
    fn unescaped_end(&self) -> &str {
        let text = self.placeholder.trim_end_matches('=');
        &text[text.len() - super::placeholder::CHECK_DIGITS..]
    }
}

#[cfg(test)]
mod tests {
    use habitat_api::Delivery;
    use habitat_api::secret::Secret;
    use habitat_protocol::call::Brokering;

    use super::*;

    /// What `swap` makes of a text with `PH` for the placeholder, and the fixes of the denials.
    fn sent(text: &str, swap: impl Fn(&mut Swapper, &str) -> Option<String>) -> String {
        let (target, mut credentials) = (Endpoint::parse("a.test", 443).unwrap(), Credentials::default());
        let rules = Brokering {
            delivery: Delivery::Brokered,
            hosts: vec![target.clone()],
            query: Some("key".into()),
            body_field: Some("auth.key".into()),
            ..Brokering::default()
        };
        let placeholder = credentials.add(rules, Secret::new("re\"al&=1")).unwrap();
        let (text, mut swapped) = (text.replace("PH", &placeholder), Swapped::default());
        let mut swapper =
            Swapper { credentials: &credentials, target: &target, is_tls: true, swapped: &mut swapped };
        let new = swap(&mut swapper, &text).unwrap_or(text).replace(&placeholder, "PH");
        let flags =
            swapped.denials(&target, true).map(|denial| denial.fix.split_once(" 0").unwrap().1.to_owned());
        new + &String::from_iter(flags)
    }

    #[test]
    fn only_the_whole_value_of_the_named_parameter_is_swapped() {
        let query = |text| sent(text, |swapper, query| swapper.in_url("/", Some(query)));
        assert_eq!(query("a=%20+&key=PH&b&q=PH"), "/?a=%20+&key=re%22al%26%3D1&b&q=PH");
        assert_eq!(query("key=xPH"), "key=xPH");
        assert_eq!(query("q=PH"), "q=PH --query q`");
        assert_eq!(query("$(id)=PH"), "$(id)=PH --query NAME`");
        assert_eq!(sent("/botPH/x", |swapper, path| swapper.in_url(path, None)), "/botPH/x --in-path`");
    }

    #[test]
    fn a_body_changes_only_in_the_named_field() {
        let body = |kind: &'static str, text| sent(text, |swapper, body| swapper.in_body(body, kind));
        let (json, form) = ("Application/JSON; charset=utf-8", "application/x-www-form-urlencoded");
        assert_eq!(
            body(json, r#" {"n": 1.50, "auth": {"key" : "PH"}, "text": "PH"}"#),
            r#" {"n": 1.50, "auth": {"key" : "re\"al&=1"}, "text": "PH"}"#
        );
        assert_eq!(body(json, r#"{"key":"PH"}"#), r#"{"key":"PH"} --body-field key`"#);
        assert_eq!(body(form, "auth.key=PH&x=1"), "auth.key=re%22al%26%3D1&x=1");
        // A host would store these, or read them as a form with a field `text`.
        for (kind, text) in [("text/plain", "auth.key=PH"), (form, r#"{"a":"&text=","auth":{"key":"PH"}}"#)] {
            assert_eq!(body(kind, text), text);
        }
    }
}
