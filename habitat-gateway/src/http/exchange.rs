//! One admitted request, on its way to the warden.
//!
//! A valid request is authorized and executed in one round trip. The gateway checks the token separately only
//! before it refuses a request or buffers a large body. So 401 and 403 always take precedence over other
//! refusals.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::header::{self, HeaderValue};
use axum::http::request::Parts;
use axum::response::Response;
use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_api::secret::Secret;
use habitat_api::{Code, Fault, Method, Reply, Scope};
use habitat_protocol::client::{Caller, Client, wrong_answer};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::timeout;

use super::throttle::Throttle;
use super::{admission, decode, respond};
use crate::connections::Connection;
use crate::quota::Claim;

/// The largest body that is buffered before the caller's token has been checked.
const UNAUTHORIZED_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const WARDEN_START_TIMEOUT: Duration = Duration::from_secs(5);

/// The authentication that a route requires.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    Token,
    Scope(Scope),
}

impl From<Scope> for Needs {
    fn from(scope: Scope) -> Self {
        Self::Scope(scope)
    }
}

pub struct Exchange {
    warden: Client,
    needs: Needs,
    pub head: Parts,
    body: Body,
    is_authorized: bool,
    /// The memory quota held for a large body, or for the value decoded from it.
    room: Option<Claim>,
}

impl Exchange {
    pub fn new(warden: Client, needs: Needs, request: Request) -> Self {
        let (head, body) = request.into_parts();
        Self { warden, needs, head, body, is_authorized: false, room: None }
    }

    pub fn uses(&self, verbs: &[&str]) -> bool {
        verbs.contains(&self.head.method.as_str())
    }

    /// Asks the warden whether the token may use this route.
    pub async fn authorize(&mut self) -> Result<(), Fault> {
        let scope = match self.needs {
            _ if self.is_authorized => return Ok(()),
            Needs::Nothing => return Ok(()),
            Needs::Token => None,
            Needs::Scope(scope) => Some(scope),
        };
        self.check(scope).await?;
        self.is_authorized = true;
        Ok(())
    }

    /// For a route that works with or without a token.
    pub async fn has_valid_token(&mut self) -> Result<bool, Fault> {
        self.warden().await?;
        match self.check(None).await {
            Err(fault) if fault.code != Code::Unauthorized => Err(fault),
            verdict => Ok(verdict.is_ok()),
        }
    }

    /// Returns `fault`, or the token's own error if the token is refused.
    pub async fn refuse(&mut self, fault: Fault) -> Fault {
        self.authorize().await.err().unwrap_or(fault)
    }

    pub async fn refuse_verb(mut self, verbs: &[&str]) -> Response {
        if let Err(fault) = self.authorize().await {
            return respond::failure(fault);
        }
        let allowed = verbs.join(", ");
        let mut response =
            respond::failure(Code::MethodNotAllowed.because(format!("this route takes {allowed}")));
        response.headers_mut().extend(HeaderValue::try_from(allowed).map(|allowed| (header::ALLOW, allowed)));
        response
    }

    /// Decodes the input and converts it.
    pub async fn read<Input: DeserializeOwned, T>(
        &mut self,
        convert: fn(Input) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.needs != Needs::Nothing {
            self.bearer()?;
        }
        match self.input().await.and_then(decode::Input::decode).and_then(convert) {
            Err(fault) => Err(self.refuse(fault).await),
            sound => sound,
        }
    }

    pub async fn ask<M: Method>(
        &mut self,
        method: M,
        secret_channel: &[BorrowedFd<'_>],
    ) -> Result<M::Reply, Fault> {
        self.ask_as(self.bearer()?, method, secret_channel).await
    }

    pub async fn ask_as<M: Method>(
        &mut self,
        bearer: Secret,
        method: M,
        secret_channel: &[BorrowedFd<'_>],
    ) -> Result<M::Reply, Fault> {
        M::from_reply(self.send(bearer, method.into_request(), secret_channel).await?)
            .ok_or_else(wrong_answer)
    }

    /// Not generic, so that it is compiled once and not for each route.
    async fn send(
        &mut self,
        bearer: Secret,
        request: habitat_api::Request,
        secret_channel: &[BorrowedFd<'_>],
    ) -> Result<Reply, Fault> {
        let (caller, warden) = (Caller::Token(bearer.clone()), self.warden().await?.clone());
        let progress = watch::Sender::default();
        self.throttled(&bearer, warden.request_watched(&caller, request, secret_channel, &progress)).await
    }

    /// Gets a request extension that the listener or the router has added.
    pub fn attached<T: Send + Sync + 'static>(&self) -> Result<Arc<T>, Fault> {
        let attached = self.head.extensions.get().cloned();
        attached.ok_or_else(|| Code::Unavailable.because("the request came by no listener"))
    }

    pub fn is_local(&self) -> bool {
        admission::is_local(&self.head)
    }

    /// Checks the token and the size limits, and returns the raw request. Used by routes with their own
    /// protocol.
    pub async fn into_authorized_request(mut self) -> Result<(Secret, Request), Fault> {
        self.authorize().await?;
        let body = self.body().await?;
        if self.uses(&["POST"]) {
            decode::json(&body)?;
        }
        self.head.extensions.insert(self.room.take().map(Arc::new));
        Ok((self.bearer()?, Request::from_parts(self.head, body.into())))
    }

    pub async fn body(&mut self) -> Result<Vec<u8>, Fault> {
        timeout(BODY_TIMEOUT, self.read_body()).await.map_err(|_| {
            let seconds = BODY_TIMEOUT.as_secs();
            Code::InvalidRequest.because(format!("the request's body did not arrive within {seconds} s"))
        })?
    }

    async fn read_body(&mut self) -> Result<Vec<u8>, Fault> {
        self.permit_body(self.body.size_hint().lower().try_into().unwrap_or(usize::MAX)).await?;
        let mut bytes = Vec::new();
        while let Some(frame) = self.body.frame().await {
            let frame =
                frame.map_err(|_| Code::InvalidRequest.because("the request's body is cut or garbled"))?;
            if let Ok(data) = frame.into_data() {
                let length = bytes.len() + data.len();
                self.permit_body(length).await?;
                if length > UNAUTHORIZED_BODY_BYTES {
                    // Release the smaller claim first, so that the two are not counted together.
                    self.room = None;
                    self.room =
                        Some(self.attached::<Throttle>()?.claim_body_memory(&self.bearer()?, length)?);
                }
                bytes.extend_from_slice(&data);
            }
        }
        Ok(bytes)
    }

    async fn permit_body(&mut self, length: usize) -> Result<(), Fault> {
        if length <= UNAUTHORIZED_BODY_BYTES {
            return Ok(());
        }
        self.authorize().await?;
        let limit = match self.needs {
            _ if self.is_authorized && length <= REQUEST_BODY_BYTES => return Ok(()),
            Needs::Nothing => format!("{} KiB", UNAUTHORIZED_BODY_BYTES >> 10),
            _ => format!("{} MiB", REQUEST_BODY_BYTES >> 20),
        };
        Err(Code::TooLarge.because(format!("the request's body is over the limit of {limit}")))
    }

    async fn input(&mut self) -> Result<decode::Input, Fault> {
        let query = self.head.uri.query().unwrap_or_default().to_owned();
        let in_path = RawPathParams::from_request_parts(&mut self.head, &())
            .await
            .map_err(|_| Code::InvalidRequest.because("the path is not UTF-8"))?;
        if self.uses(&["POST"]) {
            if !query.is_empty() {
                return Err(Code::InvalidRequest.because("this route takes JSON in the body, and no query"));
            }
            return decode::body(&self.body().await?, &in_path).map(decode::Input::Body);
        }
        Ok(decode::Input::Query(
            form_urlencoded::Serializer::for_suffix(query, 0).extend_pairs(&in_path).finish(),
        ))
    }

    async fn check(&mut self, scope: Option<Scope>) -> Result<(), Fault> {
        let bearer = self.bearer()?;
        let warden = self.warden().await?.clone();
        self.throttled(&bearer, warden.check(bearer.clone(), scope)).await
    }

    /// Applies the limit on failed authentication. Every request that checks a token goes through here.
    async fn throttled<T>(
        &mut self,
        bearer: &Secret,
        question: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let (throttle, connection) = (self.attached::<Throttle>()?, self.attached::<Connection>()?);
        throttle.pass(&connection, bearer, question).await
    }

    fn bearer(&self) -> Result<Secret, Fault> {
        admission::only(&self.head.headers, header::AUTHORIZATION)
            .and_then(|credentials| credentials.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| Secret::new(token.trim()))
            .ok_or_else(|| {
                Code::Unauthorized
                    .because("send `Authorization: Bearer TOKEN`; `anima token create` makes one")
            })
    }

    /// Takes `&mut self` because a body is not `Sync`.
    async fn warden(&mut self) -> Result<&Client, Fault> {
        match timeout(WARDEN_START_TIMEOUT, self.warden.ready()).await {
            Ok(Ok(())) => Ok(&self.warden),
            _ => Err(Code::Unavailable.because("the service is starting or stopping; try again")),
        }
    }
}
