//! A reply from STS, whose temporary key is brokered in turn.

use std::ops::Range;

use habitat_api::secret::Secret;
use habitat_protocol::call::Brokering;

use crate::credentials::issued::SHORTEST;
use crate::credentials::places::spliced;
use crate::credentials::{Credential, Credentials, can_be_brokered, placeholder};

const SECRET_KEY: &str = "SecretAccessKey";

/// Returns the reply with placeholders, at the same length. `None` if it may hold a key that was not found.
pub fn with_placeholders(credentials: &Credentials, parent: &Brokering, reply: &str) -> Option<String> {
    if !reply.contains(SECRET_KEY) {
        return Some(reply.to_owned());
    }
    let [id, secret, token] = ["AccessKeyId", SECRET_KEY, "SessionToken"].map(|name| value_of(name, reply));
    let (id, secret, token) = (id?, secret.filter(|secret| Some(secret) != token.as_ref())?, token?);
    let brokered = |span: &Range<usize>| {
        let spelled = &reply[span.clone()];
        let value = Secret::new(spelled.replace("\\/", "/"));
        (spelled.len() >= SHORTEST && can_be_brokered(&value))
            .then(|| (placeholder::as_long_as(spelled), value))
    };
    let ((placeholder, value), session_token) = (brokered(&secret)?, brokered(&token)?);
    let changed = spliced(reply, vec![(secret, placeholder.clone()), (token, session_token.0.clone())]);
    let rules = Brokering { username: Some(reply[id].to_owned()), ..parent.clone() };
    credentials.add_issued(Credential { placeholder, value, rules, session_token: Some(session_token) });
    Some(changed)
}

/// STS answers in XML or in JSON. The name must occur once, since a reply may also repeat what the command has sent.
fn value_of(name: &str, reply: &str) -> Option<Range<usize>> {
    let (tag, key) = (format!("<{name}>"), format!("\"{name}\""));
    let mut starts = reply.match_indices(&tag).chain(reply.match_indices(&key));
    let (at, opening) = starts.next().filter(|_| starts.next().is_none())?;
    let rest = &reply[at + opening.len()..];
    let (rest, closing) = match opening == tag {
        true => (rest.trim_start(), '<'),
        false => (rest.trim_start().strip_prefix(':')?.trim_start().strip_prefix('"')?, '"'),
    };
    let value = rest.split_once(closing)?.0.trim_end();
    let is_plain = value
        .replace("\\/", "/")
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/=-_.".contains(&byte));
    let start = reply.len() - rest.len();
    is_plain.then(|| start..start + value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_replaced_in_either_form_or_the_reply_is_refused() {
        let changed = |reply: &str| {
            let reply = reply.replace("KEY", "real0123456789key").replace("TOKEN", "real0123456789token");
            let new = with_placeholders(&Credentials::default(), &Brokering::default(), &reply);
            new.map(|new| new.len() == reply.len() && !new.contains("real"))
        };
        let xml = "<AccessKeyId>A</AccessKeyId><SecretAccessKey>KEY</SecretAccessKey><SessionToken>\n TOKEN\n</SessionToken>";
        assert_eq!(changed(xml), Some(true));
        assert_eq!(
            changed(r#"{"AccessKeyId":"A","SecretAccessKey": "\/KEY","SessionToken":"TOKEN"}"#),
            Some(true)
        );
        assert_eq!(changed("<Account>1</Account>"), Some(true));
        assert_eq!(changed(&format!("<Name>\"SecretAccessKey\":\"0123456789abcdefg\"</Name>{xml}")), None);
        assert_eq!(changed("SecretAccessKey=KEY"), None);
    }
}
