//! MCP on standard input and output. This runs in the CLI's process, not the gateway's.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::bail;
use habitat_api::json;
use habitat_api::limits::REQUEST_BODY_BYTES;
use habitat_api::{Code, CreateConversation, Fault, ListTools, Method};
use habitat_protocol::client::{Caller, Client};
use rmcp::ServiceExt;
use rmcp::model::Extensions;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::Mutex;

use super::server::{Link, Server};

const FILTER_BUFFER_BYTES: usize = 64 << 10;

/// Connects to the warden, starting the service if need be.
pub type Connect =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = anyhow::Result<Client>> + Send>> + Send + Sync>;

/// Serves one client as one conversation, until its input ends.
pub async fn serve_stdio(connect: Connect, caller: Caller) -> anyhow::Result<()> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let (screened, to_server) = tokio::io::duplex(FILTER_BUFFER_BYTES);
    let transport = AsyncRwTransport::new_server(screened, output).with_max_line_length(REQUEST_BODY_BYTES);
    let serve = async {
        match Server(OneConversation { connect, caller, state: Mutex::default() }).serve(transport).await {
            Ok(server) => drop(server.waiting().await?),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            // The library's own message would quote what the client sent.
            Err(_) => bail!("the client did not open an MCP connection; `anima mcp install` sets one up"),
        }
        Ok(())
    };
    let feed = async {
        let _the_server_sees_the_end = filter_input(input, to_server).await;
        std::future::pending().await
    };
    tokio::select! {
        served = serve => served,
        never = feed => never,
    }
}

/// Filters the input before the MCP library reads it. A line that [`json::check`] refuses is replaced by a
/// harmless line with the same effect: an invalid request, which the library answers, or non-JSON, which it
/// ignores.
async fn filter_input(input: impl AsyncRead + Unpin, mut to_server: DuplexStream) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        let mut line = Vec::new();
        if (&mut input).take(REQUEST_BODY_BYTES as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let passed: &[u8] = match json::check(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
            Err(error) if error.is_data() => b"{}\n",
            // The library itself refuses the start of a line that is too long.
            Err(_) if line.ends_with(b"\n") => b"\n",
            _ => &line,
        };
        to_server.write_all(passed).await?;
    }
}

/// Opens its conversation on first use, and another if the service restarts or the first idles out.
struct OneConversation {
    connect: Connect,
    caller: Caller,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    warden: Option<Client>,
    conversation_id: Option<String>,
}

impl Drop for State {
    /// Ends the conversation with the connection, even if this process keeps running.
    fn drop(&mut self) {
        self.warden.iter().for_each(Client::close);
    }
}

impl OneConversation {
    async fn open(&self) -> Result<(Client, String), Fault> {
        let mut state = self.state.lock().await;
        let warden = match state.warden.clone().filter(|warden| !warden.is_closed()) {
            Some(warden) => warden,
            None => {
                let warden = (self.connect)()
                    .await
                    .map_err(|error| Code::Unavailable.because(format!("{error:#}")))?;
                *state = State { warden: Some(warden.clone()), conversation_id: None };
                warden
            }
        };
        let id = match state.conversation_id.clone() {
            Some(id) => id,
            None => warden.request(&self.caller, CreateConversation::default(), &[]).await?.conversation_id,
        };
        state.conversation_id = Some(id.clone());
        Ok((warden, id))
    }

    async fn has_ended(&self, warden: &Client, id: &str) -> bool {
        let probe = ListTools { conversation_id: Some(id.to_owned()), profile: None };
        warden.request(&self.caller, probe, &[]).await.is_err_and(|fault| fault.code == Code::NotFound)
    }
}

impl Link for OneConversation {
    async fn request<M: Method<Reply: Send> + Send>(
        &self,
        _: &Extensions,
        method: impl Fn(Option<String>) -> M + Send + Sync,
    ) -> Result<M::Reply, Fault> {
        let (warden, id) = self.open().await?;
        match warden.request(&self.caller, method(Some(id.clone())), &[]).await {
            // Nothing has run, so a retry is safe. It would not be safe after a lost connection.
            Err(fault) if fault.code == Code::NotFound && self.has_ended(&warden, &id).await => {
                self.state.lock().await.conversation_id.take_if(|current| *current == id);
                let (warden, id) = self.open().await?;
                warden.request(&self.caller, method(Some(id)), &[]).await
            }
            answer => answer,
        }
    }
}
