//! Makes the jail's programs trust the call's certificate authority and `network.ca_file`, as well as the system's
//! roots. The host's files are not changed.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use habitat_protocol::call::JailPlan;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use sha1::{Digest, Sha1};

pub const ALL_ROOTS: &str = "/.habitat/ca-certificates.crt";
pub const ADDED_ROOTS: &str = "/.habitat/ca-added.crt";
const JAVA_ROOTS: &str = "/.habitat/cacerts";
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// The variables that name a bundle of roots, for programs that ignore the system's.
const VARIABLES: [&str; 12] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// The real path of the system's bundle of root certificates.
pub fn system_roots() -> Option<PathBuf> {
    SYSTEM_ROOTS.iter().find_map(|path| fs::canonicalize(path).ok())
}

/// Writes the bundles, and returns the variables that name them. Call it after entering the jail's root.
pub(crate) fn write(plan: &JailPlan, added: &str) -> io::Result<Vec<(&'static str, OsString)>> {
    let system = system_roots().and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let all = [added.as_bytes(), &system].concat();
    for (path, content) in
        [(ADDED_ROOTS, added.as_bytes()), (ALL_ROOTS, &all), (JAVA_ROOTS, &java_store(&all))]
    {
        fs::write(Path::new(path), content)?;
    }
    let java = format!(
        "{} -Djavax.net.ssl.trustStore={JAVA_ROOTS}",
        plan.variable("JAVA_TOOL_OPTIONS").unwrap_or_default()
    );
    let own = [("NODE_EXTRA_CA_CERTS", ADDED_ROOTS), ("JAVA_TOOL_OPTIONS", java.trim_start())];
    Ok(VARIABLES
        .map(|name| (name, ALL_ROOTS))
        .into_iter()
        .chain(own)
        .map(|(name, value)| (name, value.into()))
        .collect())
}

/// Builds a version 2 JKS trust store with Java's default password, because Java cannot read PEM.
fn java_store(pem: &[u8]) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    let mut store = [0xfeed_feed, 2, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (index, certificate) in certificates.iter().enumerate() {
        let (is_trusted, date, length) =
            (2u32.to_be_bytes(), [0; 8], (certificate.len() as u32).to_be_bytes());
        store.extend(
            [&is_trusted[..], &text(&index.to_string()), &date, &text("X.509"), &length, certificate]
                .concat(),
        );
    }
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = Sha1::digest([&password, &b"Mighty Aphrodite"[..], &store].concat());
    [&store[..], &checksum[..]].concat()
}
