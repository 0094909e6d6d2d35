//! What the owner types or pipes in, a message or a command at a time.

use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;

use anyhow::{Context, ensure};
use habitat_api::limits::PROMPT_BYTES;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use zeroize::Zeroizing;

use super::commands::Command;
use crate::keyboard;

const READ_BYTES: usize = 4096;

/// Input text. It is wiped on drop, because it may hold a password.
pub type Text = Zeroizing<String>;

pub struct Input {
    pub is_terminal: bool,
    /// The input buffer. It is never reallocated, so it leaves no copy in memory.
    unread: Zeroizing<Vec<u8>>,
    has_ended: bool,
}

impl Input {
    pub fn new() -> Self {
        let unread = Zeroizing::new(Vec::with_capacity(PROMPT_BYTES + READ_BYTES));
        Self { is_terminal: io::stdin().is_terminal(), unread, has_ended: false }
    }

    /// Reads a line. On a terminal it includes the lines pasted with it, up to the next slash command. It is
    /// cancel-safe.
    pub async fn next(&mut self) -> anyhow::Result<Option<Text>> {
        let Some(mut text) = self.line().await? else { return Ok(None) };
        while self.is_terminal && !text.trim_start().starts_with('/') {
            if self.unread.is_empty() && !self.has_ended && is_readable() {
                self.read()?;
            }
            let Some(length) = self.length_of_line() else { break };
            if Command::starts(&String::from_utf8_lossy(&self.unread[..length])) {
                break;
            }
            text.push('\n');
            text.push_str(&self.take(length));
        }
        Ok(Some(text))
    }

    pub async fn line(&mut self) -> anyhow::Result<Option<Text>> {
        loop {
            match self.length_of_line() {
                Some(length) => return Ok(Some(self.take(length))),
                None if self.has_ended => return Ok(None),
                None => keyboard::wait_for_input().await.context("cannot wait for input")?,
            }
            self.read()?;
        }
    }

    pub fn discard_type_ahead(&mut self) -> anyhow::Result<()> {
        self.unread.clear();
        keyboard::discard_type_ahead()
    }

    fn length_of_line(&self) -> Option<usize> {
        let end = self.unread.iter().position(|byte| *byte == b'\n').map(|end| end + 1);
        end.or((self.has_ended && !self.unread.is_empty()).then_some(self.unread.len()))
    }

    fn take(&mut self, length: usize) -> Text {
        let line = String::from_utf8_lossy(&self.unread[..length]).trim_end_matches(['\n', '\r']).to_owned();
        self.unread.drain(..length);
        Zeroizing::new(line)
    }

    fn read(&mut self) -> anyhow::Result<()> {
        ensure!(
            self.unread.len() <= PROMPT_BYTES,
            "a line is over the limit of 128 KiB; put it in a file, and name that"
        );
        let mut buffer = Zeroizing::new([0; READ_BYTES]);
        match rustix::io::read(io::stdin(), &mut buffer[..]).map_err(io::Error::from) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error).context("cannot read the input"),
            Ok(0) => self.has_ended = true,
            Ok(length) => self.unread.extend(&buffer[..length]),
        }
        Ok(())
    }
}

fn is_readable() -> bool {
    poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}
