//! The routes that need no token.

use std::collections::BTreeMap;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, PROXY_AUTHORIZATION};
use axum::response::{IntoResponse, Response};
use habitat_api::{Code, Fault};
use habitat_protocol::VERSION;
use schemars::JsonSchema;
use serde::Serialize;

use super::admission::TOKEN_PREFIX;
use super::exchange::Exchange;
use crate::tls::Certificates;

pub const PEM: &str = "application/x-pem-file";

#[derive(Serialize, JsonSchema)]
pub struct Health {
    /// Always `ok`: a service that cannot serve answers 503.
    status: &'static str,
    version: &'static str,
    /// Whether the request came with a valid token.
    authed: bool,
}

/// The request as it arrived, which shows what a proxy does to it.
#[derive(Serialize, JsonSchema)]
pub struct Echo {
    method: String,
    path: String,
    query: Option<String>,
    /// Credentials read `***`.
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

pub async fn health(mut exchange: Exchange) -> Result<Health, Fault> {
    Ok(Health { status: "ok", version: VERSION, authed: exchange.has_valid_token().await? })
}

pub async fn authority(exchange: Exchange) -> Result<Response, Fault> {
    let pem = exchange.attached::<Certificates>()?.authority().ok_or_else(|| {
        Code::NotFound.because("the service has an authority of its own only with TLS in the mode `local`")
    })?;
    Ok(([(CONTENT_TYPE, PEM)], pem).into_response())
}

pub async fn echo(mut exchange: Exchange) -> Result<Echo, Fault> {
    let body = String::from_utf8_lossy(&exchange.body().await?).into_owned();
    let head = exchange.head;
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        let is_credential =
            [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(name) || value.contains(TOKEN_PREFIX);
        let shown = if is_credential { "***" } else { &value };
        headers.entry(name.to_string()).or_default().push(shown.to_owned());
    }
    let (path, query) = (head.uri.path().to_owned(), head.uri.query().map(str::to_owned));
    Ok(Echo { method: head.method.to_string(), path, query, headers, body })
}
