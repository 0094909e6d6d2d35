//! AWS keys. A command signs with a placeholder; the broker checks that signature, and signs again with the key.

pub mod chunks;
pub mod signature;
pub mod sts;

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use habitat_api::Delivery;
use habitat_api::network::Endpoint;
use http_body_util::BodyExt;
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use self::chunks::ChunkSigner;
use self::signature::{CONTENT_HASH, Key, PathStyle, SESSION_TOKEN, Signature};
use crate::credentials::{Credential, Credentials, placeholder};
use crate::traffic_log::Refusal;
use crate::upload::{Body, Upload};

/// Outside S3 a signature covers the body's hash, so the body is held until it is whole. Lambda takes the largest.
const HELD_BYTES: usize = 72 << 20;
/// A presigned request is sent at once. Should the host echo its URL, that is soon worthless.
const PRESIGNED_LIFE: Duration = Duration::from_secs(60);
const SIGNED_CHUNKS: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";

pub enum Checked {
    /// No AWS key of the call has to do with it.
    Unsigned,
    /// It goes on as it is, since it may have been signed elsewhere. This explains it if the host refuses.
    NotOurs(Refusal),
    Refused(Refusal),
    Signed(Box<Signed>),
}

/// A request that was signed with a placeholder of this call.
pub struct Signed {
    pub key: Arc<Credential>,
    signature: Signature,
    style: PathStyle,
    payload: String,
}

pub async fn check(
    credentials: &Credentials,
    target: &Endpoint,
    is_tls: bool,
    head: &Parts,
    body: &mut Upload,
) -> io::Result<Checked> {
    let mut keys = credentials.at(target);
    keys.retain(|key| key.rules.delivery == Delivery::Aws);
    if keys.is_empty() {
        return Ok(Checked::Unsigned);
    }
    let signature = match Signature::of(head) {
        None => return Ok(Checked::Unsigned),
        Some(Ok(signature)) => signature,
        Some(Err(problem)) => {
            let fix =
                "have the client use Signature Version 4, as with `signature_version=\"s3v4\"` in boto3";
            return Ok(Checked::NotOurs(Refusal::new(
                format!("the broker cannot sign this again: {problem}"),
                fix,
            )));
        }
    };
    keys.retain(|key| key.rules.username.as_ref() == Some(&signature.key_id));
    if keys.is_empty() {
        return Ok(match signature.session_token.as_deref().is_some_and(placeholder::is_placeholder) {
            true => Checked::NotOurs(not_this_calls()),
            false => Checked::Unsigned,
        });
    }
    let payload = match head.headers.get(CONTENT_HASH).and_then(|hash| hash.to_str().ok()) {
        Some(declared) => declared.to_owned(),
        None if signature.lifetime.is_some() && signature.service == "s3" => "UNSIGNED-PAYLOAD".to_owned(),
        None => match body.read_whole(HELD_BYTES).await? {
            Some(whole) => hex::encode(Sha256::digest(whole)),
            None => {
                let reason =
                    format!("outside S3, a request that is signed again may have {} MiB", HELD_BYTES >> 20);
                return Ok(Checked::Refused(Refusal::new(reason, "send it by way of S3")));
            }
        },
    };
    let attempts = keys.iter().flat_map(|key| PathStyle::ALL.map(|style| (key, style)));
    let is_its = |(key, style): &(&Arc<Credential>, PathStyle)| {
        let with = Key { secret: &key.placeholder, session_token: None };
        let made = signature.make(head, &with, *style, &payload);
        made.is_some_and(|(_, made)| made == signature.value)
    };
    let Some((key, style)) = attempts.into_iter().find(is_its) else {
        return Ok(Checked::NotOurs(not_this_calls()));
    };
    let signed = Signed { key: key.clone(), signature, style, payload };
    Ok(signed.obstacle(target, is_tls).map_or_else(|| Checked::Signed(Box::new(signed)), Checked::Refused))
}

fn not_this_calls() -> Refusal {
    Refusal::new(
        "the request was not signed with this call's placeholder, so it went on as it was",
        "a presigned URL, and a temporary key that a tool has cached, work only in the call that made them; make a new one here",
    )
}

impl Signed {
    /// Whether a successful reply can hold no secret. The key is never sent, but a session token is.
    pub fn cannot_be_echoed_by(&self, target: &Endpoint) -> bool {
        !self.is_for_sts() && (self.key.session_token.is_none() || is_object_store(&target.host))
    }

    /// Whether the reply may hold a temporary key.
    pub fn is_for_sts(&self) -> bool {
        self.signature.service.eq_ignore_ascii_case("sts")
    }

    fn obstacle(&self, target: &Endpoint, is_tls: bool) -> Option<Refusal> {
        let has_expired = |lifetime| self.signature.time + lifetime < SystemTime::now();
        // Anyone can rent a host under Amazon's domains, and could pass such a request on and keep the reply.
        let is_amazons = [".amazonaws.com", ".api.aws"].iter().any(|end| target.host.ends_with(end));
        let is_sts = target.host.split('.').any(|label| ["sts", "sts-fips"].contains(&label));
        let (reason, fix) = if self.signature.lifetime.is_some_and(has_expired) {
            ("the presigned URL has expired", "make a new one")
        } else if self.is_for_sts() && is_amazons && !is_sts {
            ("a request for STS is signed only for a host of STS", "leave its endpoint as it is")
        } else if !is_tls && !target.is_loopback() && self.key.session_token.is_some() {
            ("a session token leaves this machine only over TLS", "use https")
        } else if self.payload.starts_with("STREAMING-AWS4") && !self.payload.starts_with(SIGNED_CHUNKS) {
            ("the broker does not sign a stream of events", "use an item with --inject for this service")
        } else {
            return None;
        };
        Some(Refusal::new(reason, fix))
    }

    /// Call it last, once the request is as it will be sent.
    pub fn sign_again(&self, head: &mut Parts, body: Upload) -> io::Result<Body> {
        let text = |secret: &[u8]| str::from_utf8(secret).map(str::to_owned).map(zeroize::Zeroizing::new);
        let secret = text(self.key.value.expose()).map_err(io::Error::other)?;
        let token = self.key.session_token.as_ref().map(|(_, token)| String::from_utf8_lossy(token.expose()));
        let key = Key { secret: &secret, session_token: token.as_deref() };
        let mut signature = self.signature.clone();
        head.headers.remove(SESSION_TOKEN);
        if signature.lifetime.is_some() {
            (signature.time, signature.lifetime) = (SystemTime::now(), Some(PRESIGNED_LIFE));
            signature.query.retain(|pair| !pair.to_ascii_lowercase().starts_with(SESSION_TOKEN));
        } else {
            head.headers.remove(AUTHORIZATION);
        }
        let made = signature.make(head, &key, self.style, &self.payload);
        let (additions, seed) = made.ok_or_else(|| io::Error::other("the request cannot be signed"))?;
        for (name, value) in additions.headers() {
            let mut value = HeaderValue::from_str(value).map_err(io::Error::other)?;
            value.set_sensitive(true);
            head.headers.insert(name.parse::<hyper::header::HeaderName>().map_err(io::Error::other)?, value);
        }
        if signature.lifetime.is_some() {
            let unreserved = &const { NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~') };
            let added = additions.params().iter();
            let added =
                added.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, unreserved)));
            let query = Vec::from_iter(signature.query.iter().cloned().chain(added)).join("&");
            let mut parts = head.uri.clone().into_parts();
            parts.path_and_query =
                Some(format!("{}?{query}", head.uri.path()).parse().map_err(io::Error::other)?);
            head.uri = Uri::from_parts(parts).map_err(io::Error::other)?;
        }
        Ok(match self.payload.starts_with(SIGNED_CHUNKS) {
            true => ChunkSigner::new(&signature, &secret, seed).applied_to(body),
            false => body.boxed_unsync(),
        })
    }
}

/// Goes by the host, because the command chooses the service that a signature names.
fn is_object_store(host: &str) -> bool {
    let is_aws = [".amazonaws.com", ".amazonaws.com.cn", ".aws"].iter().any(|end| host.ends_with(end));
    !is_aws || host.split('.').any(|label| label == "s3" || label.starts_with("s3-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_awss_hosts_only_s3s_are_object_stores() {
        for host in ["s3.amazonaws.com", "things.s3.eu-west-1.amazonaws.com", "localhost"] {
            assert!(is_object_store(host), "{host}");
        }
        for host in ["a1b2.execute-api.eu-west-1.amazonaws.com", "a1b2.lambda-url.eu-west-1.on.aws"] {
            assert!(!is_object_store(host), "{host}");
        }
    }
}
