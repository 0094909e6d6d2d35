//! Checks a server's certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::{Decode, Encode};

use crate::tls::crypto_provider;

/// Rustls's verifier, with one exception. `openssl req -x509` marks a self-signed certificate as an authority, and
/// rustls refuses that from a server. It is accepted here if `network.ca_file` has that exact certificate.
#[derive(Debug)]
pub struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    named: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

impl Verifier {
    /// Both are PEM. `None` if there is no root at all.
    pub fn new(system_roots: &[u8], named_roots: &[u8], checks_name: bool) -> Option<Self> {
        let named: Vec<_> = CertificateDer::pem_slice_iter(named_roots).flatten().collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(system_roots).flatten().chain(named.clone()),
        );
        let usual =
            WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build().ok()?;
        Some(Self { usual, named, checks_name })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // Rustls checks the dates before it gives this error, so only the name is left to check.
            Err(Error::InvalidCertificate(CertificateError::Other(error)))
                if error.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.named.contains(own) =>
            {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        };
        match verdict {
            // The name is checked last.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// Takes any certificate whose key the server has, as PostgreSQL's `sslmode=require` does.
#[derive(Debug)]
pub struct Unverified;

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &crypto_provider().signature_verification_algorithms)
    }

    /// By the bare key, because rustls does not read the certificates of X.509's first version that people make by hand.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = x509_cert::Certificate::from_der(own)
            .and_then(|own| own.tbs_certificate.subject_public_key_info.to_der());
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        verify_tls13_signature_with_raw_key(
            message,
            &key,
            signed,
            &crypto_provider().signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto_provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(last_year: i32) -> Certificate {
        let mut parameters = CertificateParams::new(["a.test".to_owned()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.not_after = date_time_ymd(last_year, 1, 1);
        parameters.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_self_signed_certificate_counts_only_if_it_is_named_current_and_for_the_host() {
        let [named, expired, systems, unknown] = [4000, 2000, 4000, 4000].map(self_signed);
        let verifier =
            Verifier::new(systems.pem().as_bytes(), (named.pem() + &expired.pem()).as_bytes(), true).unwrap();
        let passes = |certificate: &Certificate, host: &'static str| {
            verifier
                .verify_server_cert(certificate.der(), &[], &host.try_into().unwrap(), &[], UnixTime::now())
                .is_ok()
        };
        assert!(passes(&named, "a.test") && !passes(&named, "b.test"));
        assert!(![expired, systems, unknown].iter().any(|certificate| passes(certificate, "a.test")));
    }
}
