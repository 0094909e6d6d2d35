//! Opens a connection to the warden.

use std::{fs, io};

use habitat_api::secret::Secret;
use habitat_protocol::client::Client;
use habitat_protocol::home::Home;
use habitat_protocol::role::Role;
use habitat_protocol::socket;

pub async fn handshake(home: &Home, role: Role) -> io::Result<Client> {
    let socket = socket::try_connect(home, role)?;
    let token = Secret::new(if role == Role::Cli { fs::read(home.control_token())? } else { Vec::new() });
    let warden = Client::new(socket, role, Role::Warden, Some(&token))?;
    warden.ready().await.map(|()| warden)
}
