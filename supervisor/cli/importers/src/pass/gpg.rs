//! Decrypts a file with the owner's `gpg`, whose agent asks for the passphrase.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use habitat_api::limits::ITEM_BYTES;

use crate::labels::one_line;

const CAUSE_CHARS: usize = 500;

/// `None` if it holds more than an item can.
pub fn decrypt(file: &Path) -> Result<Option<Vec<u8>>> {
    let mut command = Command::new("gpg");
    command.args(["--quiet", "--batch", "--output", "-", "--decrypt", "--"]).arg(file);
    // gpg cannot find the terminal for its prompt through pipes.
    if let (None, Ok(terminal)) = (env::var_os("GPG_TTY"), nix::unistd::ttyname(io::stderr())) {
        command.env("GPG_TTY", terminal);
    }
    let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut gpg = command.spawn().context("cannot run `gpg`; install GnuPG")?;
    let stdout = gpg.stdout.take().context("gpg has no output")?;
    // The pipe closes at the limit, which ends gpg.
    let reader = thread::spawn(move || {
        let mut plain = Vec::new();
        stdout.take(ITEM_BYTES as u64 + 1).read_to_end(&mut plain).map(|_| plain)
    });
    let ending = gpg.wait_with_output()?;
    let plain = reader.join().ok().context("cannot read gpg's output")??;
    if plain.len() > ITEM_BYTES {
        return Ok(None);
    }
    let cause = one_line(&String::from_utf8_lossy(&ending.stderr), CAUSE_CHARS);
    // gpg says "No secret key" also when it could not ask for the passphrase.
    ensure!(
        ending.status.success(),
        "{cause} ({}); import from a terminal in which `pass show` works",
        ending.status
    );
    Ok(Some(plain))
}
