//! MCP over Streamable HTTP.
//!
//! Versions before 2026-07-28 need a session to cancel a call. Each token has a session table of its own, so
//! another token's session is simply not found.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_api::secret::Secret;
use habitat_api::{Code, Fault, Method};
use habitat_protocol::client::{Caller, Client};
use rmcp::model::Extensions;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::Mutex;

use super::server::{Link, Server};
use crate::quota::{TokenHash, hash_of};

const SESSIONS_PER_TOKEN: usize = 256;
const SESSION_IDLE: Duration = Duration::from_secs(30 * 60);

pub struct Sessions {
    warden: Client,
    tables: Mutex<HashMap<TokenHash, Arc<LocalSessionManager>>>,
}

impl Sessions {
    pub fn new(warden: Client) -> Self {
        Self { warden, tables: Mutex::default() }
    }

    /// Handles a request that has passed the gateway's checks, and whose `bearer` the warden has accepted.
    pub async fn handle(&self, bearer: Secret, mut request: Request) -> Result<Response, Fault> {
        let table = self.table_of(&bearer).await;
        if !request.headers().contains_key(HEADER_SESSION_ID)
            && table.sessions.read().await.len() >= SESSIONS_PER_TOKEN
        {
            return Err(Code::TooManyCalls.because(format!(
                "this token is at the limit of {SESSIONS_PER_TOKEN} MCP sessions; end one with DELETE"
            )));
        }
        request.extensions_mut().insert(Caller::Token(bearer));
        let warden = self.warden.clone();
        let settings = StreamableHttpServerConfig::default()
            // The gateway has already checked Host, against the owner's settings.
            .disable_allowed_hosts()
            // The retry hint is an event without data, which breaks clients of protocol version 2025-06-18.
            .with_sse_retry(None)
            .with_max_request_body_bytes(REQUEST_BODY_BYTES);
        let service =
            StreamableHttpService::new(move || Ok(Server(ByToken(warden.clone()))), table, settings);
        Ok(service.handle(request).await.map(Body::new))
    }

    async fn table_of(&self, bearer: &Secret) -> Arc<LocalSessionManager> {
        let mut tables = self.tables.lock().await;
        // Drop unused tables. Each live session and each request in flight holds a reference to its table.
        tables.retain(|_, table| Arc::strong_count(table) > 1);
        let table = tables.entry(hash_of(bearer)).or_insert_with(|| {
            let mut table = LocalSessionManager::default();
            table.session_config.keep_alive = Some(SESSION_IDLE);
            table.session_config.sse_retry = None;
            Arc::new(table)
        });
        table.clone()
    }
}

/// Sends each request with its own bearer token. It names no conversation, because the warden keeps one per
/// token.
struct ByToken(Client);

impl Link for ByToken {
    async fn request<M: Method<Reply: Send> + Send>(
        &self,
        extensions: &Extensions,
        method: impl Fn(Option<String>) -> M + Send + Sync,
    ) -> Result<M::Reply, Fault> {
        let caller = extensions.get::<Parts>().and_then(|head| head.extensions.get::<Caller>());
        let caller = caller.ok_or_else(|| Code::Unauthorized.because("the request came with no token"))?;
        self.0.request(caller, method(None), &[]).await
    }
}
