//! The loops that copy one stream each.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes};

use super::escapes::EscapeFilter;
use super::shared_terminal::SharedTerminal;
use super::terminal::is_in_background;

const CHUNK_BYTES: usize = 64 << 10;
/// Output is spliced only after this many bytes. Spliced pages are not merged, so a few short lines would fill
/// the pipe of a reader that waits for the exit first.
const SPLICE_BYTES: usize = 1 << 20;

/// Fails only for stdin's own errors.
pub fn copy_in(
    pipe: &mut PipeWriter,
    shares_the_keyboard: bool,
    shared: Option<&SharedTerminal>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        wait_for(stdin(), PollFlags::POLLIN);
        // In `anima run -- git log | less`, keystrokes belong to the pager. After `bg` they belong to the shell.
        let is_paged =
            shares_the_keyboard && !termios::tcgetattr(stdin())?.local_modes.contains(LocalModes::ICANON);
        if is_paged || is_in_background() {
            thread::sleep(Duration::from_millis(100));
            continue;
        }
        match rustix::io::read(stdin(), &mut buffer) {
            Ok(0) => return Ok(()),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(length) if shared.is_some_and(|shared| shared.takes(&buffer[..length])) => {}
            length => {
                if pipe.write_all(&buffer[..length?]).is_err() {
                    // The command has closed its stdin.
                    return Ok(());
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub pipe: BorrowedFd<'a>,
    pub stop_signal: BorrowedFd<'a>,
}

impl Source<'_> {
    /// Waits for more output, and says whether it came.
    fn has_more(self) -> io::Result<bool> {
        let mut watched = [self.pipe, self.stop_signal].map(|pipe| PollFd::new(pipe, PollFlags::POLLIN));
        while let Err(error) = poll(&mut watched, PollTimeout::NONE) {
            if error != nix::Error::EINTR {
                return Err(error.into());
            }
        }
        Ok(watched[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN)))
    }
}

pub fn copy_out(
    source: Source<'_>,
    target: BorrowedFd<'_>,
    shared: Option<&SharedTerminal>,
) -> io::Result<()> {
    let is_pipe = fstat(target).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
    let (mut buffer, mut copied) = (vec![0; CHUNK_BYTES], 0);
    let mut filter = target.is_terminal().then(EscapeFilter::default);
    while source.has_more()? {
        let length = rustix::io::retry_on_intr(|| rustix::io::read(source.pipe, &mut buffer))?;
        let filtered = filter.as_mut().map_or(&buffer[..length], |filter| filter.push(&buffer[..length]));
        let shown = shared.map_or(filtered.into(), |shared| shared.with_working_hint(filtered));
        let (mut rest, _turn) = (&*shown, shared.map(SharedTerminal::wait_for_turn));
        while !rest.is_empty() {
            match rustix::io::write(target, rest) {
                // Whoever shares the stream may have made it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => wait_for(target, PollFlags::POLLOUT),
                written => rest = &rest[written?..],
            }
        }
        copied += length;
        if is_pipe && copied > SPLICE_BYTES {
            return move_out(source, target);
        }
    }
    Ok(())
}

/// Splices from pipe to pipe, which avoids copying.
fn move_out(source: Source<'_>, target: BorrowedFd<'_>) -> io::Result<()> {
    // At the end of the source, splicing would still wait for room in `target`.
    while source.has_more()? {
        match splice(source.pipe, None, target, None, SPLICE_BYTES, SpliceFlags::empty()) {
            Err(Errno::AGAIN | Errno::INTR) => wait_for(target, PollFlags::POLLOUT),
            moved => _ = moved?,
        }
    }
    Ok(())
}

fn wait_for(stream: BorrowedFd<'_>, event: PollFlags) {
    let _the_next_read_or_write_tells = poll(&mut [PollFd::new(stream, event)], PollTimeout::NONE);
}
