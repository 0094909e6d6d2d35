//! Puts the call's secrets into a request, and keeps those that its reply brings.

use std::io;
use std::sync::Arc;

use futures_util::stream;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Body as _, Bytes, Frame};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, StatusCode, Uri};

use super::{Body, Session, Upload, whole};
use crate::Broker;
use crate::aws::{self, Checked, Signed, sts};
use crate::credentials::Swapped;
use crate::credentials::issued::{Exchange, REPLY_BYTES, Reply};
use crate::credentials::places::Swapper;
use crate::traffic_log::Refusal;

/// The longest body in which a placeholder is swapped.
const SWAPPED_BODY_BYTES: usize = 16 << 20;
/// A body that states a length up to this is searched even if no item has a field, to explain a refusal.
const SEARCHED_BODY_BYTES: u64 = 64 << 10;

/// What a request has been given.
pub struct Added {
    swapped: Swapped,
    aws: Checked,
    is_post: bool,
}

impl Added {
    pub fn items(&self) -> Vec<i64> {
        self.swapped.items().into_iter().chain(self.signed().map(|signed| signed.key.rules.item)).collect()
    }

    pub fn signed(&self) -> Option<&Signed> {
        if let Checked::Signed(signed) = &self.aws { Some(signed) } else { None }
    }

    /// Why the host may have refused the request.
    pub fn explain(&self, status: StatusCode) -> Option<&Refusal> {
        let is_refused =
            [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
        if let Checked::NotOurs(refusal) = &self.aws { Some(refusal).filter(|_| is_refused) } else { None }
    }
}

impl Session {
    pub(super) async fn add_credentials(
        &self,
        head: &mut request::Parts,
        body: &mut Upload,
    ) -> io::Result<Result<Added, Refusal>> {
        let (credentials, target, is_tls) = (&self.broker.credentials, &self.route.target, self.is_tls);
        let (aws, is_post) =
            (aws::check(credentials, target, is_tls, head, body).await?, head.method == Method::POST);
        match aws {
            Checked::Refused(refusal) => return Ok(Err(refusal)),
            // What it carries is data, and is covered by its signature.
            Checked::Signed(_) => return Ok(Ok(Added { swapped: Swapped::default(), aws, is_post })),
            Checked::Unsigned | Checked::NotOurs(_) => {}
        }
        credentials.sign_in(&mut head.headers, target, is_tls, head.uri.path());
        let mut swapped = credentials.swap_in_headers(&mut head.headers, target, is_tls);
        let mut swapper = Swapper { credentials, target, is_tls, swapped: &mut swapped };
        if let Some(new) = swapper.in_url(head.uri.path(), head.uri.query()) {
            head.uri = Uri::try_from(new).map_err(io::Error::other)?;
        }

        let kind = content_type(&head.headers);
        let has_field = credentials.at(target).iter().any(|credential| credential.rules.body_field.is_some());
        let is_short = body.size_hint().exact().is_some_and(|length| length <= SEARCHED_BODY_BYTES);
        let may_have_fields = kind.contains("json") || kind.contains("urlencoded");
        if (has_field && may_have_fields || self.has_secrets && is_short)
            && !body.is_end_stream()
            && !head.headers.contains_key(CONTENT_ENCODING)
            && let Some(old) = body.read_whole(SWAPPED_BODY_BYTES).await?
            && let Some(new) = str::from_utf8(&old).ok().and_then(|old| swapper.in_body(old, &kind))
        {
            head.headers.insert(CONTENT_LENGTH, new.len().into());
            body.replace(new.into());
        }
        swapped
            .denials(target, is_tls)
            .for_each(|denial| self.broker.traffic_log.deny(&target.to_string(), &denial));
        Ok(Ok(Added { swapped, aws, is_post }))
    }

    /// Returns the reply's body with placeholders for what the host has issued. Its length stays the same.
    pub(super) async fn keep_issued(
        &self,
        added: Added,
        head: &response::Parts,
        body: Body,
    ) -> Result<Body, Refusal> {
        if let Some(signed) = added.signed().filter(|signed| signed.is_for_sts()) {
            let reply = Limited::new(body, REPLY_BYTES).collect().await.ok().map(|reply| reply.to_bytes());
            let reply = reply.filter(|_| head.status != StatusCode::PARTIAL_CONTENT);
            let text = reply.as_deref().and_then(|reply| str::from_utf8(reply).ok());
            let changed = text
                .and_then(|text| sts::with_placeholders(&self.broker.credentials, &signed.key.rules, text));
            return changed.map(whole).ok_or_else(|| {
                Refusal::new(
                    "the reply of STS may hold a key that the broker cannot find",
                    "ask for it as XML or JSON",
                )
            });
        }
        let Some(credential) = added.swapped.first_used().filter(|_| head.status.is_success()).cloned()
        else {
            return Ok(body);
        };
        let (is_login, is_form) =
            (added.swapped.is_login, content_type(&head.headers).contains("urlencoded"));
        if !is_login && !added.is_post {
            return Ok(body);
        }
        let exchange = Exchange { credential, is_login, is_post: added.is_post, is_form };
        let start = ReplyStart {
            broker: self.broker.clone(),
            exchange: Some(exchange),
            body: Some(body),
            trailers: None,
        };
        let frames = stream::try_unfold(start, |mut start| async {
            Ok(start.next().await?.map(|frame| (frame, start)))
        });
        Ok(StreamBody::new(frames).boxed_unsync())
    }
}

/// Holds the start of a reply's body until it is known whether that has a token.
struct ReplyStart {
    broker: Arc<Broker>,
    /// `None` once that is known.
    exchange: Option<Exchange>,
    /// `None` once it has ended.
    body: Option<Body>,
    trailers: Option<Frame<Bytes>>,
}

impl ReplyStart {
    async fn next(&mut self) -> io::Result<Option<Frame<Bytes>>> {
        let mut held = Vec::new();
        while let (Some(exchange), Some(body)) = (&self.exchange, &mut self.body) {
            match body.frame().await.transpose()?.map(Frame::into_data) {
                // Some hosts send blanks to keep a client waiting.
                Some(Ok(data)) if held.is_empty() && data.trim_ascii().is_empty() => {
                    return Ok(Some(Frame::data(data)));
                }
                Some(Ok(data)) => held.extend_from_slice(&data),
                last => (self.trailers, self.body) = (last.and_then(Result::err), None),
            }
            match exchange.read(&self.broker.credentials, &held, self.body.is_none()) {
                Reply::Incomplete => continue,
                Reply::Unchanged => {}
                Reply::Changed(changed) => held = changed.into_bytes(),
            }
            self.exchange = None;
            return Ok(Some(Frame::data(held.into())));
        }
        match &mut self.body {
            Some(body) => body.frame().await.transpose(),
            None => Ok(self.trailers.take()),
        }
    }
}

fn content_type(headers: &HeaderMap) -> String {
    let kinds = headers.get_all(CONTENT_TYPE).iter().map(|kind| String::from_utf8_lossy(kind.as_bytes()));
    Vec::from_iter(kinds).join(",").to_ascii_lowercase()
}
