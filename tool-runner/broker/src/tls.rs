//! What the broker's TLS client and TLS server share.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The ALPN name of HTTP/1.1.
pub const HTTP1: &[u8] = b"http/1.1";
/// The ALPN name of HTTP/2.
pub const HTTP2: &[u8] = b"h2";

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange; the provider that has it is a large C library"
)]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Extracts the certificates from a PEM file, and drops anything else in it, such as a private key.
pub fn certificates_in(file: &[u8]) -> Result<String, &'static str> {
    const FORM: &str =
        "expected a file of certificates in PEM; `openssl x509 -inform der` converts a binary one";
    let mut pem = String::new();
    for certificate in CertificateDer::pem_slice_iter(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file)) {
        let certificate = certificate.map_err(|_| FORM)?;
        let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        RootCertStore::empty().add(certificate).map_err(|_| "a certificate in this file is damaged")?;
        pem += &format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n");
    }
    if pem.is_empty() { Err(FORM) } else { Ok(pem) }
}
