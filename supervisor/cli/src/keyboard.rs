//! Questions at the owner's terminal. Input typed before a question appears is discarded.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::termios::{QueueSelector, tcflush};

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn discard_type_ahead() -> anyhow::Result<()> {
    tcflush(io::stdin(), QueueSelector::IFlush).context("cannot clear the terminal's input")
}

/// Asks, and returns the trimmed line. It is cancel-safe: no pending read is left to consume the next line.
pub async fn ask(question: &str) -> anyhow::Result<String> {
    discard_type_ahead()?;
    write!(io::stdout(), "{question}")?;
    io::stdout().flush()?;
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        wait_for_input().await.context("cannot wait for the answer")?;
        let mut buffer = [0; 4096];
        match rustix::io::read(io::stdin(), &mut buffer).map_err(io::Error::from) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            length => {
                let length = length.context("cannot read the answer")?;
                ensure!(
                    length > 0,
                    io::Error::new(ErrorKind::UnexpectedEof, "the input ended with no answer")
                );
                line.extend(&buffer[..length]);
            }
        }
    }
    Ok(String::from_utf8_lossy(&line).trim().to_owned())
}

/// Anything but a yes is a no.
pub async fn confirm(question: &str) -> anyhow::Result<bool> {
    let reply = ask(&format!("{question} [y/N] ")).await?;
    Ok(matches!(reply.to_lowercase().as_str(), "y" | "yes"))
}

/// Waits until stdin is readable. The shell shares stdin, so it must stay blocking. A thread polls it, and
/// stops when the pipe closes.
pub async fn wait_for_input() -> io::Result<()> {
    let (dropped, _while_wanted) = io::pipe()?;
    let wait = move || {
        let stdin = io::stdin();
        let mut watched = [stdin.as_fd(), dropped.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
    };
    Ok(tokio::task::spawn_blocking(wait).await?)
}
