//! A chain of certificates and its key.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use habitat_api::secret::Secret;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{Error, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::{DateTime, Decode};

const FILE_BYTES: u64 = 1 << 20;

pub struct Identity {
    pub settings: Arc<ServerConfig>,
    /// Never empty.
    pub chain: Vec<CertificateDer<'static>>,
    starts: SystemTime,
    pub ends: DateTime,
}

impl Identity {
    /// Both are PEM, and may be the same text. No error quotes either.
    pub fn parse(chain: &Secret, key: &Secret) -> anyhow::Result<Self> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(without_bom(chain))
            .collect::<Result<_, _>>()
            .map_err(|_| anyhow!("the certificate's PEM is cut or damaged"))?;
        let own = chain.first().context("there is no certificate in PEM")?;
        let validity =
            Certificate::from_der(own).context("the certificate is damaged")?.tbs_certificate.validity;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|_| {
            anyhow!("there is no key in PEM, or it has a passphrase, which `openssl pkey` removes")
        })?;
        let builder =
            ServerConfig::builder_with_provider(super::ciphers()).with_safe_default_protocol_versions()?;
        let mut settings = builder.with_no_client_auth().with_single_cert(chain.clone(), key).map_err(
            |error| match error {
                Error::InconsistentKeys(_) => anyhow!("the key does not belong to the first certificate"),
                Error::InvalidCertificate(problem) => {
                    anyhow!("the certificate cannot be used ({problem}); it must be X.509 version 3")
                }
                _ => anyhow!("the key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"),
            },
        )?;
        settings.alpn_protocols = vec![b"http/1.1".to_vec()];
        let (starts, ends) = (validity.not_before.to_system_time(), validity.not_after.to_date_time());
        Ok(Self { settings: settings.into(), chain, starts, ends })
    }

    pub fn from_files(cert: File, key: File) -> anyhow::Result<Self> {
        let cert = read(cert).context("cannot read http.tls.cert")?;
        let key = read(key).context("cannot read http.tls.key")?;
        Self::parse(&cert, &key).context("cannot use http.tls.cert and http.tls.key")
    }

    pub fn covers(&self, names: &[String]) -> bool {
        let Ok(own) = (&self.chain[0]).try_into() else { return false };
        names.iter().all(|name| {
            ServerName::try_from(name.as_str()).is_ok_and(|name| verify_server_name(&own, &name).is_ok())
        })
    }

    /// When to renew: once a third of the lifetime is left.
    pub fn due(&self) -> SystemTime {
        let life = self.ends.to_system_time().duration_since(self.starts).unwrap_or_default();
        self.starts + life / 3 * 2
    }
}

/// Fails unless the gateway could serve the owner's files.
pub fn check_files(cert: &Path, key: &Path) -> anyhow::Result<()> {
    let open = |path: &Path| {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        file.with_context(|| format!("cannot open {}, which http.tls names", path.display()))
    };
    Identity::from_files(open(cert)?, open(key)?).map(drop)
}

/// Reads the file without asking for its size, which the gateway's seccomp filter forbids.
pub fn read(file: File) -> anyhow::Result<Secret> {
    // Large enough for any key, so that no reallocation leaves a copy in memory.
    let mut bytes = Vec::with_capacity(32 << 10);
    let length = file.take(FILE_BYTES + 1).read_to_end(&mut bytes);
    let bytes = Secret::new(bytes);
    ensure!(length? as u64 <= FILE_BYTES, "it is over the limit of 1 MiB");
    Ok(bytes)
}

fn without_bom(text: &Secret) -> &[u8] {
    text.expose().strip_prefix("\u{feff}".as_bytes()).unwrap_or(text.expose())
}
