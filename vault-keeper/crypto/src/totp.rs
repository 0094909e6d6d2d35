//! One-time codes (RFC 6238). A seed is kept as it was given: Base32, an `otpauth://` address, or `steam://SEED`.

use std::time::{SystemTime, UNIX_EPOCH};

use habitat_api::secret::Secret;
use totp_rs::{Algorithm, Builder, Totp};
use zeroize::Zeroizing;

/// 40 bits. Anything shorter is more likely a code than a seed.
const SHORTEST_SEED_BYTES: usize = 5;
const STEAM_DIGITS: u8 = 5;

/// Checks that codes can be made from `seed`. The error never quotes the seed.
pub fn check(seed: &Secret) -> Result<(), String> {
    parse(seed).map(drop)
}

pub fn current_code(seed: &Secret) -> Result<Secret, String> {
    code_at(seed, SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

/// The code at a Unix time. WebAssembly has no system clock, so callers there must use this.
pub fn code_at(seed: &Secret, seconds: u64) -> Result<Secret, String> {
    Ok(Secret::new(parse(seed)?.generate(seconds).to_string()))
}

fn parse(seed: &Secret) -> Result<Totp, String> {
    let text = Zeroizing::new(String::from_utf8_lossy(seed.expose()).trim().to_ascii_uppercase());
    let steam = || Builder::new().with_algorithm(Algorithm::Steam).with_digits(STEAM_DIGITS);
    let (builder, seed) = match text.split_once("://") {
        None => (Builder::new(), decode(&text)?),
        Some(("STEAM", seed)) => (steam(), decode(seed)?),
        Some(("OTPAUTH", rest)) if rest.starts_with("TOTP") => {
            // The label may hold anything, also an unescaped `?`.
            let query = rest.rsplit_once('?').map_or("", |(_, query)| query);
            let value = |key: &str| {
                let found = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == key);
                found.map(|(_, value)| Zeroizing::new(value.into_owned())).filter(|value| !value.is_empty())
            };
            let number = |key, default, range: std::ops::RangeInclusive<u32>| {
                let number = value(key).map_or(Some(default), |text| text.parse().ok());
                number.filter(|number| range.contains(number)).ok_or_else(|| {
                    let (key, from, to) = (key.to_lowercase(), range.start(), range.end());
                    format!("the TOTP address's `{key}` must be from {from} to {to}")
                })
            };
            let builder = match value("ALGORITHM").map(|name| name.replace('-', "")).as_deref() {
                _ if value("ENCODER").is_some_and(|name| *name == "STEAM") => steam(),
                name => Builder::new()
                    .with_algorithm(algorithm(name.unwrap_or("SHA1"))?)
                    .with_digits(number("DIGITS", 6, 4..=9)? as u8),
            };
            let seed = decode(&value("SECRET").ok_or("the TOTP address has no `secret`")?)?;
            (builder.with_step_duration(number("PERIOD", 30, 1..=86_400)?.into()), seed)
        }
        Some(_) => {
            return Err("only time-based codes can be made; expected `otpauth://totp/…` or a seed".into());
        }
    };
    // Seeds of 80 bits are common, and shorter than the RFC asks for.
    Ok(builder.with_secret(seed).build_noncompliant())
}

fn algorithm(name: &str) -> Result<Algorithm, &'static str> {
    match name {
        "SHA1" => Ok(Algorithm::SHA1),
        "SHA256" => Ok(Algorithm::SHA256),
        "SHA512" => Ok(Algorithm::SHA512),
        _ => Err("the TOTP address's `algorithm` must be SHA1, SHA256 or SHA512"),
    }
}

fn decode(text: &str) -> Result<totp_rs::Secret, &'static str> {
    let letters =
        Zeroizing::new(text.replace(|letter: char| letter.is_whitespace() || "-=".contains(letter), ""));
    totp_rs::Secret::try_from_base32(&*letters)
        .ok()
        .filter(|seed| seed.as_bytes().len() >= SHORTEST_SEED_BYTES)
        .ok_or("this is no TOTP seed; expected the site's Base32 key (A to Z and 2 to 7) or its otpauth:// address")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(seed: &str, seconds: u64) -> String {
        String::from_utf8(code_at(&Secret::new(seed), seconds).unwrap().expose().to_vec()).unwrap()
    }

    /// RFC 6238, appendix B.
    #[test]
    fn every_vector_of_the_rfc_matches() {
        let vectors = [
            (59, ["94287082", "46119246", "90693936"]),
            (1_111_111_109, ["07081804", "68084774", "25091201"]),
            (1_111_111_111, ["14050471", "67062674", "99943326"]),
            (1_234_567_890, ["89005924", "91819424", "93441116"]),
            (2_000_000_000, ["69279037", "90698825", "38618901"]),
            (20_000_000_000, ["65353130", "77737706", "47863826"]),
        ];
        for (seconds, codes) in vectors {
            for ((name, length), expected) in
                [("SHA1", 20), ("SHA256", 32), ("SHA512", 64)].into_iter().zip(codes)
            {
                let seed = totp_rs::Secret::from(b"1234567890".repeat(7)[..length].to_vec()).to_base32();
                let address = format!("otpauth://totp/x?secret={seed}&algorithm={name}&digits=8");
                assert_eq!(code(&address, seconds), expected);
            }
        }
    }

    #[test]
    fn a_seed_is_read_as_sites_spell_it() {
        let spellings = [
            "jbsw y3dp ehpk 3pxp\n",
            "JBSW-Y3DP-EHPK-3PXP====",
            "otpauth://totp/A:b:c d?e?secret=jbswy3dpehpk3pxp&issuer=Other%FF",
            "OTPAUTH://TOTP?secret=JBSW%20Y3DP+EHPK3PXP%3D&period=30&digits=6&algorithm=sha-1",
        ];
        for spelling in spellings {
            assert_eq!(code(spelling, 59), code("JBSWY3DPEHPK3PXP", 59));
        }
        assert_eq!(
            code("otpauth://totp/a?secret=JBSWY3DPEHPK3PXP&period=60", 119),
            code("JBSWY3DPEHPK3PXP", 59)
        );
        let steam = code("otpauth://totp/a?secret=JBSWY3DPEHPK3PXP&digits=5&encoder=steam", 59);
        assert_eq!((steam.len(), &steam), (5, &code("steam://JBSWY3DPEHPK3PXP", 59)));
    }

    #[test]
    fn what_gives_no_code_is_refused_without_being_quoted() {
        let address = |query| format!("otpauth://totp/a?secret=JBSWY3DPEHPK3PXP&{query}");
        let addresses = ["period=0", "digits=10", "algorithm=MD5"].map(address);
        let others =
            ["", "234567", "JBSWY3DP!", "otpauth://hotp/a?secret=JBSWY3DPEHPK3PXP", "otpauth://totp/a"];
        for seed in addresses.iter().map(String::as_str).chain(others) {
            assert!(!check(&Secret::new(seed)).unwrap_err().contains("JBSW"));
        }
    }
}
