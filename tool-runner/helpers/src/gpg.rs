//! Takes gpg's place for git. It has the call's agent sign, and leaves all else, such as verifying, to the real gpg.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, bail};
use habitat_protocol::call::OPENPGP_SIGN;

const EXTENSION: u8 = 27;
const SUCCESS: u8 = 6;

pub fn run(arguments: &[OsString]) -> anyhow::Result<()> {
    let key = match arguments {
        [status, mode, key] if status == "--status-fd=2" && mode == "-bsau" => key,
        _ => return Err(Command::new("gpg").args(arguments).exec()).context("cannot run gpg"),
    };
    let mut data = Vec::new();
    io::stdin().read_to_end(&mut data)?;
    let fields = [OPENPGP_SIGN.as_bytes(), key.as_encoded_bytes(), &data].map(with_length).concat();
    let answer =
        ask_the_agent(&[&[EXTENSION], &fields[..]].concat()).context("the call's agent has not answered")?;
    let [SUCCESS, signature @ ..] = &answer[..] else {
        bail!("signing failed: no secret key of this call is named {}", key.display());
    };
    io::stdout().write_all(signature)?;
    // Git looks for the second line, and some releases for a line end before it.
    Ok(io::stderr().write_all(b"[GNUPG:] BEGIN_SIGNING\n[GNUPG:] SIG_CREATED D\n")?)
}

fn ask_the_agent(request: &[u8]) -> io::Result<Vec<u8>> {
    let mut agent = UnixStream::connect(std::env::var_os("SSH_AUTH_SOCK").unwrap_or_default())?;
    let (mut length, mut answer) = ([0; 4], Vec::new());
    agent.write_all(&with_length(request))?;
    agent.read_exact(&mut length)?;
    agent.take(u32::from_be_bytes(length).into()).read_to_end(&mut answer).map(|_| answer)
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
