//! The TCP sockets that the supervisor binds for the gateway.

use std::io::ErrorKind;
use std::net::TcpListener;

use anyhow::anyhow;
use habitat_protocol::listen::{Door, Doors, Listen};

pub fn bind(listen: &Listen) -> anyhow::Result<(Doors, Vec<TcpListener>)> {
    let (mut doors, mut sockets) = (Doors::default(), Vec::new());
    for (door, address) in listen.doors() {
        let socket = TcpListener::bind(address).map_err(|error| {
            let setting = match door {
                Door::Plain => "--host or --port",
                Door::Proxy => "http.proxy_port",
                Door::Tls => "http.host or http.tls.port",
                Door::Challenge => "http.tls.acme.challenge_port",
            };
            let or_else = match error.kind() {
                ErrorKind::PermissionDenied => ", or use the system service, which may bind a low port",
                _ => "",
            };
            anyhow!("cannot listen on {address} (choose another with {setting}{or_else}): {error}")
        })?;
        doors.0.push((door, socket.local_addr()?));
        sockets.push(socket);
    }
    Ok((doors, sockets))
}
