//! Takes the signing key out of gpg's export, and converts it to OpenSSH's form. The other keys are not kept.

mod choice;
mod packets;
mod protection;

use anyhow::{Context, bail};
use habitat_api::secret::Secret;
use habitat_protocol::call::OPENPGP_COMMENT;
use ssh_key::PrivateKey;
use ssh_key::encoding::{Decode, Decoder};
use ssh_key::private::KeypairData;
use zeroize::Zeroizing;

use self::packets::{Reader, SecretKey};

const DAMAGED: &str =
    "this is not a whole secret key; give what `gpg --export-secret-keys --armor KEY` prints";
const RSA: [u8; 2] = [1, 3];
const ECDSA: u8 = 19;
const EDDSA: u8 = 22;
/// By their object identifiers.
const ED25519: &[u8] = b"\x2b\x06\x01\x04\x01\xda\x47\x0f\x01";
const NIST_CURVES: [(&[u8], &str); 3] = [
    (b"\x2a\x86\x48\xce\x3d\x03\x01\x07", "nistp256"),
    (b"\x2b\x81\x04\x00\x22", "nistp384"),
    (b"\x2b\x81\x04\x00\x23", "nistp521"),
];

pub fn convert(armoured: &[u8]) -> anyhow::Result<PrivateKey> {
    let bytes = packets::dearmour(armoured).context(DAMAGED)?;
    let keys = packets::secret_keys(&bytes).filter(|keys| !keys.is_empty()).context(DAMAGED)?;
    let names = choice::names_of_the_signing_key(armoured)?;
    let Some(key) = keys.iter().find(|key| key.fingerprint.eq_ignore_ascii_case(&names[0])) else {
        bail!("only RSA, Ed25519 and NIST keys of OpenPGP's version 4 can be used");
    };
    let ask = || {
        rpassword::prompt_password("Passphrase of the key: ")
            .map(Secret::new)
            .context("the key has a passphrase, and there is no terminal to ask for it on")
    };
    let secret = protection::remove(key.protected, ask)?;
    // The library's errors may quote the input.
    let pair = in_ssh_encoding(key, &secret)
        .and_then(|bytes| KeypairData::decode(&mut Decoder::from_bytes(&bytes).ok()?).ok());
    let pair = pair.context("only RSA, Ed25519 and NIST keys can be used")?;
    Ok(PrivateKey::new(pair, format!("{OPENPGP_COMMENT}{}", names.join("\n")))?)
}

fn in_ssh_encoding(key: &SecretKey<'_>, secret: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (mut public, mut secret) = (Reader(key.public), Reader(secret));
    // With room for all, since a buffer that grows leaves copies behind.
    let mut encoded = Zeroizing::new(Vec::with_capacity(key.public.len() + secret.0.len() + 256));
    let mut add = |parts: &[&[u8]]| {
        encoded.extend((parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_be_bytes());
        parts.iter().for_each(|part| encoded.extend_from_slice(part));
    };
    let sign_of = |number: &[u8]| if number.first() >= Some(&0x80) { &[0][..] } else { &[] };
    if RSA.contains(&key.algorithm) {
        let (n, e) = (public.number()?, public.number()?);
        let (d, p, q, inverse) = (secret.number()?, secret.number()?, secret.number()?, secret.number()?);
        add(&[b"ssh-rsa"]);
        // OpenPGP keeps the inverse of p, and ssh that of q.
        [n, e, d, inverse, q, p].into_iter().for_each(|number| add(&[sign_of(number), number]));
        return Some(encoded);
    }
    let (curve, point, scalar) = (public.identifier()?, public.number()?, secret.number()?);
    if key.algorithm == EDDSA && curve == ED25519 {
        let (point, zeros) = (point.get(1..)?, [0; 32].get(scalar.len()..)?);
        add(&[b"ssh-ed25519"]);
        add(&[point]);
        add(&[zeros, scalar, point]);
    } else {
        let name = NIST_CURVES.iter().find(|(known, _)| *known == curve)?.1.as_bytes();
        add(&[b"ecdsa-sha2-", name]);
        add(&[name]);
        add(&[point]);
        add(&[sign_of(scalar), scalar]);
    }
    Some(encoded)
}
