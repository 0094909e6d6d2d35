//! Checks of a command line and its time limit, for tools, jobs and `anima run`.

use std::ffi::OsString;

use habitat_api::limits::{COMMAND_BYTES, TOOL_TIMEOUT_SECONDS};
use habitat_api::{Code, Fault};

/// The command lines to try, in order.
pub fn split_command(command: &str, shell: bool) -> Result<Vec<Vec<OsString>>, Fault> {
    check_command(command)?;
    match shlex::split(command) {
        _ if shell => Ok(vec![argv(&["bash", "-c", command]), argv(&["sh", "-c", command])]),
        Some(words) if !words.is_empty() => Ok(vec![words.into_iter().map(OsString::from).collect()]),
        Some(_) => Err(invalid("the command is only a comment")),
        None => Err(invalid("the command has a quote that is not closed, or ends in a backslash")),
    }
}

pub fn check_command(command: &str) -> Result<(), Fault> {
    check_size(command.len())?;
    match command {
        _ if command.contains('\0') => Err(invalid("the command holds a NUL character")),
        _ if command.trim().is_empty() => Err(invalid("the command is empty")),
        _ => Ok(()),
    }
}

pub fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > COMMAND_BYTES {
        return Err(invalid("a command must be shorter than 128 KiB; put it in a file, or pass it on stdin"));
    }
    Ok(())
}

pub fn tool_timeout_ms(seconds: f64) -> Result<u64, Fault> {
    milliseconds(seconds, TOOL_TIMEOUT_SECONDS as f64)
}

pub fn any_timeout_ms(seconds: f64) -> Result<u64, Fault> {
    milliseconds(seconds, f64::MAX)
}

fn milliseconds(seconds: f64, most: f64) -> Result<u64, Fault> {
    if seconds > most {
        return Err(invalid(&format!(
            "timeout is over the limit of {most} s; run longer work with background=true"
        )));
    }
    (seconds > 0.0)
        .then(|| (seconds * 1000.0).ceil() as u64)
        .ok_or_else(|| invalid("timeout must be more than 0 seconds"))
}

pub fn argv(words: &[&str]) -> Vec<OsString> {
    words.iter().map(OsString::from).collect()
}

fn invalid(problem: &str) -> Fault {
    Code::InvalidArguments.because(problem)
}
