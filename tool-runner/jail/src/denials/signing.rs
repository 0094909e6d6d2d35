//! The denial for a signature that could not be made.

use habitat_api::{Denial, DenialKind};

use super::mentions;

const GPG: &[&str] = &["gpg failed to sign the data", "signing failed: no secret key"];
const SSH: &[&str] = &[
    "couldn't load public key",
    "no private key found for",
    "couldn't find key in agent",
    "couldn't get agent socket",
];
const GIT_GAVE_UP: &[&str] = &["failed to write commit object", "unable to sign the tag"];

pub fn denial(lines: &[String]) -> Option<Denial> {
    let says = |phrases: &[&str]| lines.iter().any(|line| mentions(&line.to_ascii_lowercase(), phrases));
    let add = if says(SSH) && says(GIT_GAVE_UP) {
        "anima vault add signing --preset ssh < KEY_FILE"
    } else if says(GPG) {
        "gpg --export-secret-keys --armor KEY | anima vault add signing --preset gpg"
    } else {
        return None;
    };
    Some(Denial {
        kind: DenialKind::Hidden,
        target: "the signing key".to_owned(),
        reason: "the owner's settings ask for a signature, and this call does not have that key".to_owned(),
        fix: format!(
            "the owner can run `{add}`, and the call then names that secret, or its profile attaches it"
        ),
    })
}
