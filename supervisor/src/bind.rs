//! The TCP sockets that the supervisor binds for the gateway.

use std::io::ErrorKind;
use std::net::TcpListener;

use anyhow::anyhow;
use habitat_protocol::listen::{BoundAddresses, Listen, ListenerKind};

pub fn listeners(listen: &Listen) -> anyhow::Result<(BoundAddresses, Vec<TcpListener>)> {
    let (mut bound_addresses, mut sockets) = (BoundAddresses::default(), Vec::new());
    for (listener_kind, address) in listen.addresses() {
        let socket = TcpListener::bind(address).map_err(|error| {
            let setting = match listener_kind {
                ListenerKind::Plain => "--host or --port",
                ListenerKind::Proxy => "http.proxy_port",
                ListenerKind::Tls => "http.host or http.tls.port",
                ListenerKind::Challenge => "http.tls.acme.challenge_port",
            };
            let or_else = match error.kind() {
                ErrorKind::PermissionDenied => ", or use the system service, which may bind a low port",
                _ => "",
            };
            anyhow!("cannot listen on {address} (choose another with {setting}{or_else}): {error}")
        })?;
        bound_addresses.0.push((listener_kind, socket.local_addr()?));
        sockets.push(socket);
    }
    Ok((bound_addresses, sockets))
}
