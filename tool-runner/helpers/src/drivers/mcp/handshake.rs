//! Opens a connection with `initialize`, or with `server/discover`, which takes its place from MCP 2026-07-28.

use anyhow::anyhow;
use habitat_protocol::call::Driver;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};

use super::{Client, REFUSED};

/// `initialize` goes first, since many older servers end or fall silent at a method that they do not know, while a
/// newer one answers it with an error. `connect` gives a transport for each attempt.
pub async fn open<T, E, A>(
    driver: Driver,
    client: Client,
    connect: impl Fn() -> std::io::Result<T>,
) -> anyhow::Result<RunningService<RoleClient, Client>>
where
    T: IntoTransport<RoleClient, E, A>,
    E: std::error::Error + Send + Sync + 'static,
{
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    if matches!(driver, Driver::StatelessMcp) {
        let either = ClientLifecycleMode::Auto { preferred_versions, legacy_version: None };
        return client.serve_with_lifecycle(connect()?, either).await.map_err(failure);
    }
    let is_remote = matches!(driver, Driver::RemoteMcp);
    let refusal = match client.clone().serve_with_lifecycle(connect()?, ClientLifecycleMode::Initialize).await
    {
        Ok(service) => return Ok(service),
        Err(error @ ClientInitializeError::JsonRpcError(_)) => error,
        // Over HTTP a refusal may be a bare status.
        Err(error) if is_remote && !error.is_authorization_required() => error,
        Err(error) => return Err(failure(error)),
    };
    match client.serve_with_lifecycle(connect()?, ClientLifecycleMode::Discover { preferred_versions }).await
    {
        Ok(service) => Ok(service),
        Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. })
            if !is_remote =>
        {
            Err(anyhow!("{:.1000}; {}", failure(refusal).to_string(), Driver::ENDED_AT_INITIALIZE))
        }
        Err(error @ ClientInitializeError::NoCompatibleProtocolVersion { .. }) => Err(failure(error)),
        Err(error) if error.is_authorization_required() => Err(failure(error)),
        Err(_) => Err(failure(refusal)),
    }
}

fn failure(error: ClientInitializeError) -> anyhow::Error {
    match error {
        error if error.is_authorization_required() => anyhow!(REFUSED),
        ClientInitializeError::TransportError { error, .. } => {
            anyhow!("the MCP handshake failed: {}", error.error)
        }
        error => anyhow!("the MCP handshake failed: {error}"),
    }
}
