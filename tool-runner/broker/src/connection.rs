//! Handles a connection to a host, either as an opaque tunnel or by inspecting its HTTP requests.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use habitat_api::network::{Endpoint, HTTP_PORT, canonical_name};
use habitat_protocol::mutex::lock;
use rustls::server::{Acceptor, ClientHello};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::io::{InspectReader, InspectWriter};

use crate::dial::Dialled;
use crate::host_policy::Route;
use crate::http::{self, Security};
use crate::traffic_log::{Record, Refusal};
use crate::{Broker, relay, tls};

/// The first byte of any kind of TLS record.
const TLS_RECORDS: std::ops::RangeInclusive<u8> = 0x14..=0x18;
const PEEK_BYTES: usize = 1024;
const READ_BYTES: usize = 32 << 10;

#[derive(Debug, PartialEq)]
enum Protocol {
    Tls,
    Http,
    Other,
}

impl Broker {
    pub(crate) async fn relay_to_host(
        self: &Arc<Self>,
        client: OwnedFd,
        target: Endpoint,
        record: &Arc<Record>,
    ) -> Result<(), Refusal> {
        let route = self.decide(&target).await?;
        let mut client = TcpStream::from_std(client.into()).map_err(broken)?;
        client.set_nodelay(true).map_err(broken)?;
        if self.databases.iter().any(|database| database.is_at(&target)) {
            return self.serve_database(client, &route, record).await;
        }
        if route.is_narrowed() || self.credentials.has_any_for(&target) || target.port == HTTP_PORT {
            return self.read_requests(client, route, None, record).await;
        }
        // Connect before the client sends anything, because in some protocols the server speaks first. Those are
        // neither TLS nor HTTP.
        let mut server = self.dialer.dial(&route).await?;
        let protocol = tokio::select! {
            biased;
            protocol = detect_protocol(&client) => protocol,
            () = server.wait_for_data() => Protocol::Other,
        };
        match protocol {
            Protocol::Http => return self.read_requests(client, route, Some(server), record).await,
            Protocol::Tls => {
                let hello = checked_hello(&mut client, &target).await?;
                server.stream.write_all(&hello).await.map_err(broken)?;
                record.sent(hello.len());
            }
            Protocol::Other => {}
        }
        client.write_all(&server.early).await.map_err(broken)?;
        record.received(server.early.len());
        if protocol == Protocol::Other && self.agent.has_key_for(&target) {
            self.watch_key_exchange(&mut client, &mut server, target, record).await.map_err(broken)?;
        }
        let (inner, outer) = (relay::descriptor(client), relay::descriptor(server.stream));
        relay::between(&self.tasks, inner.map_err(broken)?, outer.map_err(broken)?, record).await;
        Ok(())
    }

    async fn read_requests(
        self: &Arc<Self>,
        client: TcpStream,
        route: Route,
        dialled: Option<Dialled>,
        record: &Arc<Record>,
    ) -> Result<(), Refusal> {
        let terminates_tls = route.is_narrowed() || self.credentials.has_any_for(&route.target);
        let is_tls = detect_protocol(&client).await == Protocol::Tls;
        let (sent, received) = (record.clone(), record.clone());
        let client = InspectReader::new(client, move |bytes| sent.sent(bytes.len()));
        let client = InspectWriter::new(client, move |bytes| received.received(bytes.len()));
        let Some(authority) = self.authority.as_ref().filter(|_| is_tls && terminates_tls) else {
            return http::serve(self, route, client, Security::Plain(dialled)).await;
        };
        let client = BufReader::with_capacity(READ_BYTES, client);
        let started = LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(no_handshake)?;
        check_name(&started.client_hello(), &route.target)?;
        let settings = authority.settings_for(&route.target.host).map_err(broken)?;
        lock(&self.terminated).entry(route.target.clone()).or_insert(false);
        let client = match started.into_stream(settings).await {
            Ok(client) => client,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                lock(&self.terminated).remove(&route.target);
                return Err(no_handshake(error));
            }
            Err(_disconnected) => return Ok(()),
        };
        let is_http2 = client.get_ref().1.alpn_protocol() == Some(tls::HTTP2);
        http::serve(self, route, client, Security::Tls { is_http2 }).await
    }

    /// Some clients hang up on a certificate that they do not trust, and do not say why.
    pub(crate) fn explain_unused_tls(&self) {
        for (target, _) in lock(&self.terminated).iter().filter(|(_, was_used)| !**was_used) {
            self.traffic_log.deny(&target.to_string(), &no_handshake("it hung up before any request"));
        }
    }
}

async fn detect_protocol(client: &TcpStream) -> Protocol {
    let mut start = [0; PEEK_BYTES];
    let length = client.peek(&mut start).await.unwrap_or(0);
    classify(&start[..length])
}

fn classify(start: &[u8]) -> Protocol {
    let line = start.trim_ascii_start().split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let method = line.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'-').count();
    let is_request = match line.ends_with(b"\n") {
        true => line
            .trim_ascii_end()
            .rsplit(|byte| *byte == b' ')
            .next()
            .is_some_and(|last| last.starts_with(b"HTTP/1.")),
        false => line[method..].starts_with(b" /"),
    };
    match start.first() {
        Some(first) if TLS_RECORDS.contains(first) => Protocol::Tls,
        _ if method > 0 && is_request => Protocol::Http,
        _ => Protocol::Other,
    }
}

/// Reads and checks the TLS ClientHello, and returns the bytes read. Rustls limits its size.
async fn checked_hello(client: &mut TcpStream, target: &Endpoint) -> Result<Vec<u8>, Refusal> {
    let (mut acceptor, mut read) = (Acceptor::default(), Vec::with_capacity(4 << 10));
    loop {
        let known = read.len();
        if client.read_buf(&mut read).await.map_err(broken)? == 0 || known > 128 << 10 {
            return Err(broken("the TLS hello has no end"));
        }
        let mut fresh = &read[known..];
        while !fresh.is_empty() {
            acceptor.read_tls(&mut fresh).map_err(broken)?;
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| broken(error))? {
                return check_name(&accepted.client_hello(), target).map(|()| read);
            }
        }
    }
}

/// Refuses a server name other than the target's, which could reach another site at the same address.
fn check_name(hello: &ClientHello<'_>, target: &Endpoint) -> Result<(), Refusal> {
    match hello.server_name() {
        Some(name) if canonical_name(name).as_ref() != Some(&target.host) => Err(Refusal::new(
            "the TLS hello names another host than the one that was connected to",
            "connect to a host by its own name",
        )),
        _ => Ok(()),
    }
}

pub fn no_handshake(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        format!("the command did not complete TLS with the broker: {error}"),
        "a client with a bundle of its own does not trust this call's authority, so give it the file that $SSL_CERT_FILE \
         names; a program that pins certificates needs an injected item",
    )
}

fn broken(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(format!("the connection broke off as it opened: {error}"), "try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tls_and_http_are_looked_into() {
        assert_eq!(classify(b"\x16\x03\x01"), Protocol::Tls);
        for start in ["GET / HTTP/1.1\r\nHost", "\r\nget http://a.test/ HTTP/1.0\n", "POST /a-long-path"] {
            assert_eq!(classify(start.as_bytes()), Protocol::Http, "{start}");
        }
        for start in
            ["", "SSH-2.0-OpenSSH_9.2 Debian\r\n", "GET /key\r\n", "\0\0\0\x08", "PRI * HTTP/2.0\r\n", "PING"]
        {
            assert_eq!(classify(start.as_bytes()), Protocol::Other, "{start}");
        }
    }
}
