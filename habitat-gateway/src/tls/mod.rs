//! TLS. The gateway holds only the certificate that it serves, and its key. The local authority's key and the
//! ACME account stay with the certifier.

mod certifier;
pub(crate) mod challenges;
mod identity;
mod renewal;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub use self::certifier::certify;
pub use self::identity::check_files;
pub(crate) use self::renewal::Renewal;

/// The current certificate. A change applies to new connections only.
#[derive(Default)]
pub(crate) struct Certificates(watch::Sender<Served>);

#[derive(Default)]
struct Served {
    settings: Option<Arc<ServerConfig>>,
    authority: Option<String>,
    /// ACME's tokens, and the answer to each.
    challenges: HashMap<String, String>,
}

impl Certificates {
    /// Waits for the first certificate, if there is none yet.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let mut served = self.0.subscribe();
        let settings = loop {
            if let Some(settings) = served.borrow_and_update().settings.clone() {
                break settings;
            }
            served.changed().await.map_err(io::Error::other)?;
        };
        TlsAcceptor::from(settings).accept(stream).await
    }

    /// The local authority's certificate, in PEM.
    pub fn authority(&self) -> Option<String> {
        self.0.borrow().authority.clone()
    }
}

#[expect(deprecated, reason = "it lacks only post-quantum key exchange, as the runner's does")]
fn ciphers() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
