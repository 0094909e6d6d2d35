//! MCP on standard input and output. This runs in the CLI's process, not the gateway's.

use std::pin::Pin;
use std::sync::Arc;

use anyhow::bail;
use habitat_protocol::api::{Code, CreateConversation, Fault, ListTools, Method};
use habitat_protocol::client::{Caller, Client};
use habitat_protocol::limits::REQUEST_BODY_BYTES;
use rmcp::ServiceExt;
use rmcp::model::Extensions;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use super::server::{Link, Server};

/// Connects to the warden, starting the service if need be.
pub type Connect =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = anyhow::Result<Client>> + Send>> + Send + Sync>;

/// `anima mcp`.
pub async fn serve_stdio(connect: Connect, caller: Caller) -> anyhow::Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    serve_streams(stdin, stdout, connect, caller).await
}

/// Serves one client as one conversation, until its input ends.
pub async fn serve_streams(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    connect: Connect,
    caller: Caller,
) -> anyhow::Result<()> {
    let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(REQUEST_BODY_BYTES);
    match Server(OneConversation { connect, caller, state: Mutex::default() }).serve(transport).await {
        Ok(server) => drop(server.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        // The library's own message would quote what the client sent.
        Err(_) => bail!("the client did not open an MCP connection; `anima mcp install` sets one up"),
    }
    Ok(())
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
    /// The conversation ends with the connection, also in a process that goes on.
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
            // Nothing has run, so asking again is safe. After a lost connection it would not be.
            Err(fault) if fault.code == Code::NotFound && self.has_ended(&warden, &id).await => {
                self.state.lock().await.conversation_id.take_if(|current| *current == id);
                let (warden, id) = self.open().await?;
                warden.request(&self.caller, method(Some(id)), &[]).await
            }
            answer => answer,
        }
    }
}
