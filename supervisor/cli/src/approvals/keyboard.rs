//! Questions at the owner's terminal. What was typed before a question was on the screen never answers it.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::termios::{QueueSelector, tcflush};

pub fn is_there() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn forget_type_ahead() -> anyhow::Result<()> {
    tcflush(io::stdin(), QueueSelector::IFlush).context("cannot clear the terminal's input")
}

/// Gives the line, trimmed. It can be dropped while it waits, and leaves no read behind to take the next line.
pub async fn ask(question: &str) -> anyhow::Result<String> {
    forget_type_ahead()?;
    write!(io::stdout(), "{question}")?;
    io::stdout().flush()?;
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        typed().await.context("cannot wait for the answer")?;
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

/// Stdin is shared with the shell and must stay blocking, so a thread waits for it, until the pipe closes.
pub async fn typed() -> io::Result<()> {
    let (dropped, _while_wanted) = io::pipe()?;
    let wait = move || {
        let stdin = io::stdin();
        let mut watched = [stdin.as_fd(), dropped.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
    };
    Ok(tokio::task::spawn_blocking(wait).await?)
}
