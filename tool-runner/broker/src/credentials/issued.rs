//! Tokens that a host issues in return for a brokered secret, as OAuth servers and container registries do. The command
//! gets a placeholder for each. Any other reply must pass unchanged, so only what has the form of such a reply counts.

use std::collections::HashMap;
use std::sync::Arc;

use habitat_api::secret::Secret;
use habitat_protocol::call::Brokering;
use serde::de::IgnoredAny;

use super::places::{Member, form_members, json_members, spliced};
use super::{Credential, Credentials, can_be_brokered, placeholder};

/// A longer reply is no token's.
pub const REPLY_BYTES: usize = 64 << 10;
const TOKENS: [&str; 3] = ["access_token", "token", "refresh_token"];
const BESIDE_A_TOKEN: [&str; 7] =
    ["expires_at", "expires_in", "id_token", "issued_at", "issued_token_type", "scope", "token_type"];
/// A shorter one has no placeholder of its own length.
pub const SHORTEST: usize = 16;

/// A request that may be answered with a token.
pub struct Exchange {
    pub credential: Arc<Credential>,
    /// The credential was sent as a password is, and not as a bearer token.
    pub is_login: bool,
    pub is_post: bool,
    pub is_form: bool,
}

pub enum Reply {
    /// More of it is needed to tell.
    Incomplete,
    Unchanged,
    /// It has the same length, with placeholders.
    Changed(String),
}

impl Exchange {
    /// `start` is as much of the reply as has come.
    pub fn read(&self, credentials: &Credentials, start: &[u8], has_ended: bool) -> Reply {
        let open = if has_ended || start.len() > REPLY_BYTES { Reply::Unchanged } else { Reply::Incomplete };
        let (names, members) = match start.trim_ascii_start().first() {
            Some(b'{') => {
                let mut values = serde_json::Deserializer::from_slice(start).into_iter();
                let names: HashMap<String, IgnoredAny> = match values.next() {
                    Some(Ok(names)) => names,
                    Some(Err(error)) if error.is_eof() => return open,
                    _ => return Reply::Unchanged,
                };
                let Ok(text) = str::from_utf8(start) else { return Reply::Unchanged };
                (Vec::from_iter(names.into_keys()), json_members(text, 0, |_| true))
            }
            Some(_) if !self.is_form => return Reply::Unchanged,
            Some(_) if has_ended && let Ok(text) = str::from_utf8(start) => {
                (form_members(text).map(|member| member.name).collect(), form_members(text).collect())
            }
            _ => return open,
        };
        if !self.is_for_a_token(&names) {
            return Reply::Unchanged;
        }
        let (text, mut known, mut changes) = (String::from_utf8_lossy(start), HashMap::new(), Vec::new());
        for Member { name, value, span } in
            members.into_iter().filter(|member| TOKENS.contains(&&*member.name))
        {
            // A registry gives one token under two names.
            let spelled = &text[span.clone()];
            let stand_in =
                known.entry(spelled).or_insert_with(|| self.keep(credentials, &name, value, spelled));
            changes.extend(stand_in.clone().map(|stand_in| (span, stand_in)));
        }
        if changes.is_empty() { Reply::Unchanged } else { Reply::Changed(spliced(&text, changes)) }
    }

    fn is_for_a_token(&self, names: &[String]) -> bool {
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let has_nothing_else =
            names.iter().all(|name| TOKENS.contains(&&**name) || BESIDE_A_TOKEN.contains(&&**name));
        self.is_post && has("access_token") && (self.is_login || has("token_type") || has_nothing_else)
            || self.is_login && has_nothing_else
    }

    /// Returns the token's placeholder, which is as long as its spelling in the reply.
    fn keep(&self, credentials: &Credentials, name: &str, value: String, spelled: &str) -> Option<String> {
        let value = Some(Secret::new(value))
            .filter(|value| value.expose().len() >= SHORTEST && can_be_brokered(value))?;
        let placeholder = placeholder::as_long_as(spelled);
        let parent = &self.credential.rules;
        let body_field = if name == "refresh_token" { Some(name.to_owned()) } else { None };
        let rules = Brokering { body_field, in_path: false, ..parent.clone() };
        credentials.add_issued(Credential {
            placeholder: placeholder.clone(),
            value,
            rules,
            session_token: None,
        });
        Some(placeholder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "issued/0123456789abcdefXYZ";

    /// Whether the command would see the token.
    fn shows_it(is_login: bool, is_post: bool, reply: &str) -> bool {
        let mut credentials = Credentials::default();
        credentials.add(Brokering::default(), Secret::new("real-value")).unwrap();
        let (reply, is_form) = (reply.replace("TK", TOKEN), !reply.contains('{'));
        let exchange = Exchange { credential: credentials.own[0].clone(), is_login, is_post, is_form };
        assert!(matches!(exchange.read(&credentials, &reply.as_bytes()[..9], false), Reply::Incomplete));
        let Reply::Changed(new) = exchange.read(&credentials, reply.as_bytes(), true) else { return true };
        assert_eq!((new.len(), credentials.all().len()), (reply.len(), 2));
        assert_eq!(credentials.all()[1].value.expose(), TOKEN.as_bytes());
        new.contains("abcdefXYZ")
    }

    #[test]
    fn a_token_reply_is_changed_and_data_that_has_such_a_name_is_not() {
        assert!(!shows_it(true, false, r#"{"token": "TK", "access_token": "TK", "expires_in": 300}"#));
        assert!(!shows_it(
            true,
            true,
            r#"{"access_token":"issued\/0123456789abcdefXYZ","account":{"id":1}}"#
        ));
        assert!(!shows_it(false, true, r#"{"access_token":"TK","token_type":"Bearer"}"#));
        assert!(!shows_it(true, true, "access_token=TK&scope=repo"));
        assert!(!shows_it(false, true, r#"{"access_token":"TK","expires_in":3600}"#));
        assert!(shows_it(true, false, r#"{"items":[],"token":"TK"}"#));
        assert!(shows_it(true, false, r#"{"name":"a stored file","access_token":"TK"}"#));
        assert!(shows_it(false, false, r#"{"access_token":"TK","token_type":"Bearer"}"#));
    }
}
