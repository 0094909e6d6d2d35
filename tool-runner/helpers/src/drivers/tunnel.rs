//! Reaches a URL's server from inside the jail, and so through the broker, for a client that speaks plain HTTP on a
//! Unix socket.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use habitat_api::network::{HTTP_PORT, HTTPS_PORT};
use habitat_jail::helpers::print_error;
use habitat_jail::trust;
use hyper::Uri;
use hyper::http::uri::Scheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio_rustls::TlsConnector;

/// An abstract socket name, which exists only in this jail's network namespace.
pub const SOCKET: &str = "@habitat-tunnel";

struct Server {
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
}

/// Each connection to [`SOCKET`] becomes one to the server.
pub fn open(url: &Uri) -> anyhow::Result<()> {
    let is_tls = url.scheme() == Some(&Scheme::HTTPS);
    let server = Arc::new(Server {
        host: url.host().context("the address has no host")?.trim_matches(['[', ']']).to_owned(),
        port: url.port_u16().unwrap_or(if is_tls { HTTPS_PORT } else { HTTP_PORT }),
        tls: is_tls.then(connector).transpose()?,
    });
    let listener =
        std::os::unix::net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(&SOCKET[1..])?)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(server.clone().carry(client));
        }
    });
    Ok(())
}

impl Server {
    async fn carry(self: Arc<Self>, mut client: UnixStream) {
        let carry = async {
            let mut stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
            stream.set_nodelay(true)?;
            let _the_client_notices = match &self.tls {
                Some(tls) => {
                    let name = ServerName::try_from(self.host.clone())?;
                    copy_bidirectional(&mut client, &mut tls.connect(name, stream).await?).await
                }
                None => copy_bidirectional(&mut client, &mut stream).await,
            };
            anyhow::Ok(())
        };
        if let Err(error) = carry.await {
            print_error(format_args!("cannot connect to {}:{}: {error}", self.host, self.port));
        }
    }
}

fn connector() -> anyhow::Result<TlsConnector> {
    let pem = std::fs::read(trust::ALL_ROOTS).ok().or_else(|| std::fs::read(trust::system_roots()?).ok());
    let pem = pem.context("this machine has no trusted roots; install ca-certificates")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    #[expect(deprecated, reason = "the provider with post-quantum key exchange is a large C library")]
    let ciphers = rustls::crypto::ring::default_provider();
    let settings =
        ClientConfig::builder_with_provider(ciphers.into()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(settings.with_root_certificates(roots).with_no_client_auth()).into())
}
