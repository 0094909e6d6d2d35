//! The client of a hosted MCP server. It offers the server nothing: no roots, no sampling and no questions to the user.

mod terms;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use habitat_protocol::VERSION;
use habitat_protocol::api::Json;
use habitat_protocol::call::{Answer, HEADER, McpRequest, URL};
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::limits::HOSTED_TOOLS_BYTES;
use habitat_protocol::secret::Secret;
use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    PingRequest, ProtocolVersion, ServerResult,
};
use rmcp::service::{ClientInitializeError, NotificationContext, PeerRequestOptions};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport, UnixSocketHttpClient};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use self::terms::Offer;
use super::{link, tunnel};

const MOST_PAGES: usize = 100;
/// A server that answers no ping for this long after a cancelled call is stuck.
const PING: Duration = Duration::from_secs(3);
const REFUSED: &str = "the server refuses the credentials; give a token in `headers`, since signing in with OAuth is not supported";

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
    has_new_tools: Arc<AtomicBool>,
    tools: Mutex<Option<Vec<Offer>>>,
    is_stuck: Notify,
}

pub fn remote(
    variables: &[(String, Secret)],
) -> anyhow::Result<StreamableHttpClientTransport<UnixSocketHttpClient>> {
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
    Ok(StreamableHttpClientTransport::with_client(
        UnixSocketHttpClient::new(tunnel::SOCKET, &url.to_string()),
        settings,
    ))
}

/// A line that never ends would otherwise be skipped for as long as the call may take.
pub async fn serve_pipes(link: &AsyncChannel, from: pipe::Receiver, to: pipe::Sender) -> anyhow::Result<()> {
    let (mut line, flood) = (0, CancellationToken::new());
    let alarm = flood.clone();
    let from = InspectReader::new(from, move |bytes: &[u8]| {
        line = memchr::memrchr(b'\n', bytes).map_or(line + bytes.len(), |end| bytes.len() - end);
        if line > DEFAULT_MAX_LINE_LENGTH {
            alarm.cancel();
        }
    });
    let served = flood.run_until_cancelled(serve(link, (from, to))).await;
    served.with_context(|| {
        format!("the server's message is over the limit of {} MiB", DEFAULT_MAX_LINE_LENGTH >> 20)
    })?
}

pub async fn serve<E, A>(
    link: &AsyncChannel,
    transport: impl IntoTransport<RoleClient, E, A>,
) -> anyhow::Result<()>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let has_new_tools = Arc::<AtomicBool>::default();
    let service = match (Client { has_new_tools: has_new_tools.clone() }).serve(transport).await {
        Ok(service) => service,
        Err(error) if error.is_authorization_required() => bail!(REFUSED),
        Err(ClientInitializeError::TransportError { error, .. }) => {
            bail!("the MCP handshake failed: {}", error.error)
        }
        Err(error) => bail!("the MCP handshake failed: {error}"),
    };
    let server = Server {
        peer: service.peer().clone(),
        has_new_tools,
        tools: Mutex::default(),
        is_stuck: Notify::new(),
    };
    let (mut terminate, farewell) = (signal(SignalKind::terminate())?, service.cancellation_token());
    let work = async {
        tokio::select! {
            _ = link::serve(link, async |request, cancelled| server.handle(request, cancelled).await) => {}
            () = server.is_stuck.notified() => return anyhow!("the server answers no ping, so it is stopped"),
            _ = terminate.recv() => {}
        }
        // That ends a remote session.
        farewell.cancel();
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
                    None => self.check_on_it().await,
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
                // If the server has died, the driver ends meanwhile, and the end of the call says more.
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
        if self.has_new_tools.swap(false, Ordering::Relaxed) || tools.is_none() {
            *tools = None;
            *tools = Some(terms::offers(self.peer.list_all_tools_with_max_pages(MOST_PAGES).await?.items));
        }
        let result = Json::of(&Vec::from_iter(tools.iter().flatten().map(|offer| &offer.info)));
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
        let offer = tools.iter().flatten().find(|offer| offer.info.name == name);
        let call =
            CallToolRequestParams::new(offer.context("the server has this tool no more")?.own_name.clone());
        drop(tools);
        let call = ClientRequest::CallToolRequest(CallToolRequest::new(
            call.with_arguments(serde_json::from_value(arguments.0)?),
        ));
        let mut sent = self.peer.send_cancellable_request(call, PeerRequestOptions::no_options()).await?;
        match cancelled.run_until_cancelled(&mut sent.rx).await {
            Some(answer) => match answer.unwrap_or(Err(ServiceError::TransportClosed))? {
                ServerResult::CallToolResult(result) => Ok(terms::answer(&result)),
                _ => bail!("the server's answer is no result of a tool"),
            },
            None => {
                let _seen_by_the_ping = timeout(PING, sent.cancel(None)).await;
                self.check_on_it().await
            }
        }
    }

    /// A client gives up sooner than the call's time limit, so a stuck server would otherwise stay.
    async fn check_on_it(&self) -> anyhow::Result<Answer> {
        let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        if timeout(PING, ping).await.is_err() {
            self.is_stuck.notify_one();
        }
        bail!("the call was cancelled")
    }
}
