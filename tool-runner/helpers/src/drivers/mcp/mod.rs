//! The client of a hosted MCP server. It offers the server nothing: no roots, no sampling and no questions to the user.

mod convert;
mod handshake;

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use habitat_api::Json;
use habitat_api::limits::HOSTED_TOOLS_BYTES;
use habitat_api::secret::Secret;
use habitat_protocol::VERSION;
use habitat_protocol::call::{Answer, Driver, HEADER, McpRequest, URL};
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::message::FromDriver;
use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    ListToolsRequest, PingRequest, ProtocolVersion, ServerResult,
};
use rmcp::service::{NotificationContext, PeerRequestOptions};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport, UnixSocketHttpClient};
use rmcp::{ClientCacheConfig, ClientHandler, Peer, RoleClient, ServiceError};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use self::convert::HostedTool;
use super::{requests, tunnel};

const MAX_PAGES: usize = 100;
/// How many times a server may ask for one call to be sent again.
const MAX_ROUNDS: usize = 100;
const ROUND_PAUSE: Duration = Duration::from_millis(100);
/// A server that answers no ping for this long after a cancelled call is stuck.
const PING: Duration = Duration::from_secs(3);
const REFUSED: &str = "the server refuses the credentials; give a token in `headers`, since signing in with OAuth is not supported";

#[derive(Clone)]
struct Client {
    has_new_tools: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("habitat", VERSION))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_new_tools.store(true, Ordering::Relaxed);
    }
}

struct Server {
    peer: Peer<RoleClient>,
    /// The server speaks MCP 2026-07-28, which has no ping and sends no unsolicited notifications.
    is_stateless: bool,
    has_new_tools: Arc<AtomicBool>,
    tools: Mutex<Option<Vec<HostedTool>>>,
    is_stuck: Notify,
}

pub fn remote(
    variables: &[(String, Secret)],
) -> anyhow::Result<impl Fn() -> io::Result<StreamableHttpClientTransport<UnixSocketHttpClient>>> {
    let url =
        variables.iter().find(|(name, _)| name == URL).and_then(|(_, url)| Uri::try_from(url.expose()).ok());
    let url = url.context("`url` is no address; percent-encode any space in it")?;
    tunnel::open(&url)?;
    let mut headers = HashMap::new();
    for (name, value) in
        variables.iter().filter_map(|(name, value)| Some((name.strip_prefix(HEADER)?, value)))
    {
        let value = HeaderValue::from_bytes(value.expose())
            .with_context(|| format!("no header can carry the value of {name}"))?;
        headers.insert(HeaderName::try_from(name)?, value);
    }
    let path = format!("{}{}", url.path(), url.query().map(|query| format!("?{query}")).unwrap_or_default());
    let settings = StreamableHttpClientTransportConfig::with_uri(path).custom_headers(headers);
    Ok(move || {
        let client = UnixSocketHttpClient::new(tunnel::SOCKET, &url.to_string());
        Ok(StreamableHttpClientTransport::with_client(client, settings.clone()))
    })
}

/// Serves a local server. It fails on an overlong line, which the library would otherwise skip until the call times
/// out.
pub async fn serve_pipes(
    driver: Driver,
    link: &AsyncChannel<FromDriver>,
    from: pipe::Receiver,
    to: pipe::Sender,
) -> anyhow::Result<()> {
    let line_too_long = CancellationToken::new();
    let cancel = line_too_long.clone();
    // A failed handshake closes its transport, so each gets descriptors of its own.
    let connect = move || {
        let (mut line, cancel) = (0, cancel.clone());
        let from = pipe::Receiver::from_owned_fd(from.as_fd().try_clone_to_owned()?)?;
        let from = InspectReader::new(from, move |bytes: &[u8]| {
            line = memchr::memrchr(b'\n', bytes).map_or(line + bytes.len(), |end| bytes.len() - end);
            if line > DEFAULT_MAX_LINE_LENGTH {
                cancel.cancel();
            }
        });
        Ok((from, pipe::Sender::from_owned_fd(to.as_fd().try_clone_to_owned()?)?))
    };
    let served = line_too_long.run_until_cancelled(serve(driver, link, connect)).await;
    served.with_context(|| {
        format!("the server's message is over the limit of {} MiB", DEFAULT_MAX_LINE_LENGTH >> 20)
    })?
}

pub async fn serve<T, E, A>(
    driver: Driver,
    link: &AsyncChannel<FromDriver>,
    connect: impl Fn() -> io::Result<T>,
) -> anyhow::Result<()>
where
    T: IntoTransport<RoleClient, E, A>,
    E: std::error::Error + Send + Sync + 'static,
{
    let has_new_tools = Arc::<AtomicBool>::default();
    let service = handshake::open(driver, Client { has_new_tools: has_new_tools.clone() }, connect).await?;
    // A cached list would hide a changed tool.
    service.peer().set_response_cache_config(ClientCacheConfig::disabled()).await;
    let server = Server {
        peer: service.peer().clone(),
        is_stateless: service.peer().peer_info().is_some_and(|info| !info.protocol_version.has_initialize()),
        has_new_tools,
        tools: Mutex::default(),
        is_stuck: Notify::new(),
    };
    let (mut terminate, shutdown) = (signal(SignalKind::terminate())?, service.cancellation_token());
    let work = async {
        tokio::select! {
            _ = requests::serve(link, async |request, cancelled| server.handle(request, cancelled).await) => {}
            () = server.is_stuck.notified() => return anyhow!("the server answers no ping, so it is stopped"),
            _ = terminate.recv() => {}
        }
        // Cancelling the service also closes a remote session.
        shutdown.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        error = work => Err(error),
        _ = service.waiting() => Ok(()),
    }
}

impl Server {
    async fn handle(&self, request: Json, cancelled: CancellationToken) -> Answer {
        let answer = async {
            match serde_json::from_value(request.0)? {
                McpRequest::Tools => match cancelled.run_until_cancelled(self.list()).await {
                    Some(listed) => listed,
                    None => self.check_responsive().await,
                },
                McpRequest::Call { name, arguments } => self.call(&name, arguments, cancelled).await,
            }
        };
        let error = match answer.await {
            Ok(answer) => return answer,
            Err(error) => error,
        };
        Answer::error(match error.downcast_ref() {
            Some(ServiceError::TransportClosed) => {
                // If the server has died, the driver is stopped during this pause, and the call's outcome explains
                // more.
                tokio::time::sleep(PING).await;
                "the server hung up without an answer".to_owned()
            }
            Some(error) if error.is_authorization_required() => REFUSED.to_owned(),
            Some(ServiceError::McpError(error)) => format!("{} (error {})", error.message, error.code.0),
            Some(ServiceError::TransportSend(error)) => format!("the request failed: {}", error.error),
            Some(ServiceError::ResponseTooLarge { max_line_length }) => {
                format!("the server's answer is over the limit of {} MiB", max_line_length >> 20)
            }
            _ => error.to_string(),
        })
    }

    async fn list(&self) -> anyhow::Result<Answer> {
        let mut tools = self.tools.lock().await;
        if self.has_new_tools.swap(false, Ordering::Relaxed) || self.is_stateless || tools.is_none() {
            *tools = None;
            *tools =
                Some(convert::hosted_tools(self.peer.list_all_tools_with_max_pages(MAX_PAGES).await?.items));
        }
        let result = Json::of(&Vec::from_iter(tools.iter().flatten().map(|tool| &tool.info)));
        ensure!(
            result.0.to_string().len() <= HOSTED_TOOLS_BYTES,
            "its list of tools is over the limit of 1 MiB"
        );
        Ok(Answer { result, ..Answer::default() })
    }

    async fn call(
        &self,
        name: &str,
        arguments: Json,
        cancelled: CancellationToken,
    ) -> anyhow::Result<Answer> {
        let tools = self.tools.lock().await;
        let tool = tools.iter().flatten().find(|tool| tool.info.name == name);
        let call =
            CallToolRequestParams::new(tool.context("the server has this tool no more")?.server_name.clone());
        drop(tools);
        let mut call = call.with_arguments(serde_json::from_value(arguments.0)?);
        for _ in 0..MAX_ROUNDS {
            let request = ClientRequest::CallToolRequest(CallToolRequest::new(call.clone()));
            let mut sent =
                self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            let Some(answer) = cancelled.run_until_cancelled(&mut sent.rx).await else {
                let _ping_detects_failure = timeout(PING, sent.cancel(None)).await;
                return self.check_responsive().await;
            };
            match answer.unwrap_or(Err(ServiceError::TransportClosed))? {
                ServerResult::CallToolResult(result) => return Ok(convert::answer(&result)),
                ServerResult::InputRequiredResult(unfinished) => {
                    ensure!(
                        unfinished.input_requests.is_none_or(|requests| requests.is_empty()),
                        "the server asks for roots, sampling or an answer from the user, which are not supported"
                    );
                    call.request_state = unfinished.request_state;
                }
                _ => bail!("the server's answer is no result of a tool"),
            }
            let paused = cancelled.run_until_cancelled(tokio::time::sleep(ROUND_PAUSE)).await;
            paused.context("the call was cancelled")?;
        }
        bail!("the server has put the call off {MAX_ROUNDS} times")
    }

    /// Pings the server after a cancelled request, and stops it if it is stuck. Clients give up before the call's
    /// time limit would do that.
    async fn check_responsive(&self) -> anyhow::Result<Answer> {
        let ping = if self.is_stateless {
            ClientRequest::ListToolsRequest(ListToolsRequest::default())
        } else {
            ClientRequest::PingRequest(PingRequest::default())
        };
        if timeout(PING, self.peer.send_request(ping)).await.is_err() {
            self.is_stuck.notify_one();
        }
        bail!("the call was cancelled")
    }
}
