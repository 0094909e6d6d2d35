//! Drivers. Each runs inside a jail, under its limits, and turns the runner's requests into a program's protocol.

mod acp;
mod browser;
mod chat;
mod mcp;
mod requests;
mod tunnel;
mod warden_client;

use std::io;

use habitat_api::secret::Secret;
use habitat_jail::helpers::DriverStreams;
use habitat_protocol::call::Driver;
use habitat_protocol::channel::Channel;
use habitat_protocol::message::FromDriver;
use habitat_protocol::role::Role;
use tokio::net::unix::pipe;

use self::warden_client::WardenClient;
use crate::agent_event::emit_result;

/// Writes the files that the program must find when it starts.
pub fn prepare(driver: Driver) -> io::Result<()> {
    if matches!(driver, Driver::Browser) { browser::profile::write() } else { Ok(()) }
}

/// Returns when the program or the runner has disconnected.
pub fn run(driver: Driver, streams: DriverStreams, variables: &[(String, Secret)]) -> anyhow::Result<()> {
    let runtime = habitat_protocol::startup::runtime()?;
    let ended = runtime.block_on(async {
        let link = Channel::<FromDriver>::new(streams.link, Role::Driver, Role::Runner).into_async()?;
        let from_program = pipe::Receiver::from_owned_fd(streams.from_program)?;
        let to_program = pipe::Sender::from_owned_fd(streams.to_program)?;
        match driver {
            Driver::Acp => acp::serve(WardenClient::new(link), from_program, to_program).await,
            Driver::Browser => {
                browser::serve(&link, from_program, to_program).await;
                Ok(())
            }
            Driver::Chat => {
                let warden = &WardenClient::new(link);
                Ok(emit_result(warden.while_receiving(chat::work(warden, variables)).await)?)
            }
            Driver::Mcp | Driver::StatelessMcp => {
                mcp::serve_pipes(driver, &link, from_program, to_program).await
            }
            Driver::RemoteMcp => mcp::serve(driver, &link, mcp::remote(variables)?).await,
        }
    });
    runtime.shutdown_background();
    ended
}
