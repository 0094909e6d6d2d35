//! The certificate authority of one call. Its key never leaves the runner, and only that call's jail trusts it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_api::secret::random;
use habitat_protocol::mutex::lock;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use sha2::{Digest, Sha256};

use crate::tls::{HTTP1, HTTP2, crypto_provider};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Long enough for a background process, and under Chromium's limit of 398 days.
const DAYS: u32 = 365;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Every host's certificate has this key.
    server_key: KeyPair,
    issued: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> anyhow::Result<Self> {
        let mut own = parameters(Vec::new(), &format!("Habitat call {}", hex::encode(random::<8>())))?;
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(own, KeyPair::generate()?)?,
            server_key: KeyPair::generate()?,
            issued: Mutex::default(),
        })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// In the form in which Chromium is told of a key.
    pub fn server_key_hash(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(self.server_key.subject_public_key_info()))
    }

    pub fn settings_for(&self, host: &str) -> anyhow::Result<Arc<ServerConfig>> {
        if let Some(settings) = lock(&self.issued).get(host) {
            return Ok(settings.clone());
        }
        let (mut leaf, key) = (parameters(vec![host.to_owned()], &format!("{host:.64}"))?, &self.server_key);
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 refuses a certificate without it.
        leaf.use_authority_key_identifier_extension = true;
        let chain = vec![leaf.signed_by(key, &self.issuer)?.into()];
        let mut settings = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        settings.alpn_protocols = vec![HTTP2.to_vec(), HTTP1.to_vec(), b"postgresql".to_vec()];
        Ok(lock(&self.issued).entry(host.to_owned()).or_insert(settings.into()).clone())
    }
}

fn parameters(hosts: Vec<String>, name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + DAY * DAYS).into();
    Ok(parameters)
}
