//! Which key of an export signs. Gpg is asked, since that depends on signatures, expiry and revocation.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

struct Listed<'a> {
    created: u64,
    signs: bool,
    fingerprint: &'a str,
}

/// Its fingerprint, and then the export's other fingerprints and its user ids.
pub fn names_of_the_signing_key(armoured: &[u8]) -> anyhow::Result<Vec<String>> {
    let listing = list(armoured).context("cannot run gpg, which is needed to find the signing key")?;
    let (mut keys, mut user_ids, mut primaries) = (Vec::new(), Vec::new(), 0);
    for line in listing.lines() {
        let fields = Vec::from_iter(line.split(':'));
        let field = |index| fields.get(index).copied().unwrap_or_default();
        match field(0) {
            kind @ ("sec" | "ssb") => {
                primaries += usize::from(kind == "sec");
                let signs = field(11).contains('s') && !["e", "i", "r"].contains(&field(1));
                // Any subkey goes before the primary key.
                let created = if kind == "sec" { 0 } else { field(5).parse().unwrap_or_default() };
                keys.push(Listed { created, signs, fingerprint: "" });
            }
            "fpr" => keys.last_mut().into_iter().for_each(|key| key.fingerprint = field(9)),
            "uid" => user_ids.push(field(9).replace("\\x3a", ":")),
            _ => {}
        }
    }
    ensure!(
        primaries < 2,
        "the export has {primaries} keys; name one, as in `gpg --export-secret-keys --armor KEY`"
    );
    let chosen = keys.iter().filter(|key| key.signs).max_by_key(|key| key.created);
    let chosen =
        chosen.context("this key cannot sign: it has expired or is revoked, or is only for encryption")?;
    let others = keys.iter().filter(|key| key.fingerprint != chosen.fingerprint);
    Ok([chosen].into_iter().chain(others).map(|key| key.fingerprint.to_owned()).chain(user_ids).collect())
}

/// With an empty home and no agent, gpg keeps nothing of it.
fn list(armoured: &[u8]) -> std::io::Result<String> {
    let home = tempfile::tempdir()?;
    let mut gpg = Command::new("gpg");
    gpg.arg("--homedir").arg(home.path()).args(["--batch", "--no-autostart", "--with-colons", "--show-keys"]);
    let mut child = gpg.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let input = child.stdin.take();
    let output = std::thread::scope(|scope| {
        scope
            .spawn(|| input.map(|mut input| input.write_all(armoured).and_then(|()| input.write_all(b"\n"))));
        child.wait_with_output()
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
