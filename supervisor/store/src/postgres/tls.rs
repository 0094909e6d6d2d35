//! The TLS client for the database. It always checks the server's certificate and name.

use std::sync::Arc;

use habitat_protocol::boot::DatabaseTls;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore};

/// An error names the parameter of `database.url` that causes it.
pub fn client(tls: &DatabaseTls) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(tls.roots.as_bytes()).flatten());
    #[expect(deprecated, reason = "it lacks only post-quantum key exchange, as the runner's does")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let versions = [tls.allows_1_2.then_some(&TLS12), tls.allows_1_3.then_some(&TLS13)];
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&Vec::from_iter(versions.into_iter().flatten()))
        .map_err(|_| "ssl_min_protocol_version is above ssl_max_protocol_version")?;
    let builder = match &tls.revocations {
        Some(pem) => {
            let lists = Result::<Vec<_>, _>::from_iter(CertificateRevocationListDer::pem_slice_iter(pem));
            let lists = lists.ok().filter(|lists| !lists.is_empty());
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
                .with_crls(lists.ok_or("sslcrl: expected a file of revocation lists in PEM")?)
                .enforce_revocation_expiration();
            builder.with_webpki_verifier(verifier.build().map_err(|error| format!("sslcrl: {error}"))?)
        }
        None => builder.with_root_certificates(roots),
    };
    let mut config = match &tls.identity {
        Some((certificates, key)) => {
            let key = PrivateKeyDer::from_pem_slice(key.expose())
                .map_err(|_| "sslkey: expected a private key in PEM that is not encrypted")?;
            builder
                .with_client_auth_cert(CertificateDer::pem_slice_iter(certificates).flatten().collect(), key)
                .map_err(|error| {
                    format!("sslcert and sslkey must be an X.509 v3 certificate and its key: {error}")
                })?
        }
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = tls.sends_server_name;
    // A direct handshake is refused without it.
    config.alpn_protocols.extend(tls.is_direct.then(|| b"postgresql".to_vec()));
    Ok(config)
}
