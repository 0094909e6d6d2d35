//! The service's local certificate authority.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum::http::uri::Authority;
use habitat_api::secret::Secret;
use nix::ifaddrs::getifaddrs;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use sha2::{Digest, Sha256};

use super::folder::Folder;
use super::{bundle, is_good_for};

const AUTHORITY_KEY: &str = "authority.key";
const AUTHORITY: &str = "authority.pem";
const IDENTITY: &str = "local.pem";
const DAY: Duration = Duration::from_hours(24);
const AUTHORITY_DAYS: u32 = 20 * 365;
const IDENTITY_DAYS: u32 = 90;

/// The names for the certificate: all that pass the Host check and that a certificate can express.
pub fn names(bound: IpAddr, allowed_hosts: &[String]) -> anyhow::Result<Vec<String>> {
    let mut names = Vec::from(["localhost", "127.0.0.1", "::1"].map(str::to_owned));
    let listed = allowed_hosts.iter().filter_map(|host| host.parse::<Authority>().ok());
    names.extend(listed.map(|listed| listed.host().trim_matches(['[', ']']).to_owned()));
    if bound.is_unspecified() {
        let own = getifaddrs().context("cannot list this machine's addresses")?.filter_map(|interface| {
            let address = interface.address?;
            let six = address.as_sockaddr_in6().map(|six| six.ip());
            let six = six.filter(|six| bound.is_ipv6() && !six.is_unicast_link_local());
            six.map(IpAddr::from).or(address.as_sockaddr_in().map(|four| four.ip().into()))
        });
        names.extend(own.map(|address| address.to_string()));
    } else {
        names.push(bound.to_string());
    }
    names.retain(|name| ServerName::try_from(name.as_str()).is_ok());
    names.sort();
    names.dedup();
    Ok(names)
}

/// Returns the server's certificate with its key, and the authority's certificate.
pub fn identity(folder: &Folder, names: &[String]) -> anyhow::Result<(Secret, String)> {
    let (key, authority) = authority(folder)?;
    if let Some(stored) = folder.read(IDENTITY)?.filter(|stored| is_good_for(stored, names)) {
        return Ok((stored, authority));
    }
    let (mut own, own_key) = (parameters(names, "Habitat", IDENTITY_DAYS)?, KeyPair::generate()?);
    own.is_ca = IsCa::ExplicitNoCa;
    own.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python 3.13 refuses a certificate without it.
    own.use_authority_key_identifier_extension = true;
    let issuer = Issuer::new(authority_parameters(&key)?, key);
    let identity = bundle(&own.signed_by(&own_key, &issuer)?.pem(), &own_key);
    folder.write(IDENTITY, identity.expose())?;
    Ok((identity, authority))
}

/// Loads or creates the authority. Clients trust it, so it is replaced only if the owner has removed its key.
fn authority(folder: &Folder) -> anyhow::Result<(KeyPair, String)> {
    let key = match folder.read(AUTHORITY_KEY)? {
        Some(pem) => str::from_utf8(pem.expose())
            .ok()
            .and_then(|pem| KeyPair::from_pem(pem).ok())
            .with_context(|| {
                format!(
                    "{} is damaged; remove it to get a new authority",
                    folder.0.join(AUTHORITY_KEY).display()
                )
            })?,
        None => {
            // Empty these first, so that a crash cannot leave an old certificate beside the new key.
            [AUTHORITY, IDENTITY].iter().try_for_each(|name| folder.write(name, b""))?;
            let key = KeyPair::generate()?;
            folder.write(AUTHORITY_KEY, Secret::new(key.serialize_pem()).expose())?;
            key
        }
    };
    if let Some(pem) = folder.read(AUTHORITY)?.filter(|pem| !pem.expose().is_empty()) {
        return Ok((key, String::from_utf8_lossy(pem.expose()).into_owned()));
    }
    let pem = authority_parameters(&key)?.self_signed(&key)?.pem();
    folder.write(AUTHORITY, pem.as_bytes())?;
    Ok((key, pem))
}

/// The authority's name is derived from its key. Changing that derivation would break stored authorities.
fn authority_parameters(key: &KeyPair) -> Result<CertificateParams, rcgen::Error> {
    let name = format!("Habitat local authority {}", hex::encode(&Sha256::digest(key.public_key_raw())[..4]));
    let mut own = parameters(&[], &name, AUTHORITY_DAYS)?;
    own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(own)
}

fn parameters(hosts: &[String], name: &str, days: u32) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + DAY * days).into();
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_kept_until_a_name_is_missing_or_two_thirds_of_its_life_are_over() {
        let top = tempfile::tempdir().unwrap();
        let folder = Folder(top.path().to_owned());
        let names = |hosts: &[String]| names([192, 0, 2, 1].into(), hosts).unwrap();
        let (few, more) = (names(&[]), names(&["desk.example.test:8443".into(), "[2001:db8::1]".into()]));
        assert_eq!(more, ["127.0.0.1", "192.0.2.1", "2001:db8::1", "::1", "desk.example.test", "localhost"]);
        let first = identity(&folder, &few).unwrap();
        assert!(identity(&folder, &few).unwrap() == first);
        let second = identity(&folder, &more).unwrap();
        assert!(second.0 != first.0 && second.1 == first.1);

        for (days_gone, is_kept) in [(59, true), (61, false)] {
            let (mut own, key) =
                (parameters(&few, "old", 90 - days_gone).unwrap(), KeyPair::generate().unwrap());
            own.not_before = (SystemTime::now() - DAY * days_gone).into();
            let old = bundle(&own.self_signed(&key).unwrap().pem(), &key);
            folder.write(IDENTITY, old.expose()).unwrap();
            assert_eq!(identity(&folder, &few).unwrap().0 == old, is_kept);
        }
    }
}
