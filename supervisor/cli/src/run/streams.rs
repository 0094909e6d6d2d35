//! This process's streams, copied to and from pipes. The jail never holds the owner's terminal or files.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use habitat_protocol::call::{Terminal, WindowSize, Wiring};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{FileType, fstat, makedev};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

const CHUNK_BYTES: usize = 64 << 10;
/// Moved pages are not merged, so a few short lines would fill the pipe of a reader that waits for the exit first.
const FLOOD_BYTES: usize = 1 << 20;

pub struct Streams {
    pub wiring: Wiring,
    copiers: [JoinHandle<io::Result<()>>; 2],
    _raw: Option<RawMode>,
}

impl Streams {
    /// Also gives the runner's ends of stdin, stdout and stderr.
    pub fn connect() -> anyhow::Result<(Self, [OwnedFd; 3])> {
        let wiring = wiring();
        let is_interactive = wiring.terminal.is_some_and(|terminal| terminal.input && terminal.output);
        let raw = is_interactive.then(RawMode::enter).transpose().context("cannot set up the terminal")?;
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        if !wiring.no_input {
            let shares_the_keyboard = stdin().is_terminal() && !is_interactive;
            thread::Builder::new().spawn(move || copy_in(input.1, shares_the_keyboard))?;
        }
        let copiers = [
            thread::Builder::new().spawn(move || copy_out(output.0.as_fd(), stdout()))?,
            thread::Builder::new().spawn(move || copy_out(errors.0.as_fd(), stderr()))?,
        ];
        Ok((Self { wiring, copiers, _raw: raw }, [input.0.into(), output.1.into(), errors.1.into()]))
    }

    /// Waits for the last of the output, and gives the terminal back.
    pub fn finish(self) -> anyhow::Result<()> {
        let failures = self.copiers.map(|copier| copier.join().ok().and_then(Result::err));
        // A reader that has seen enough, as `head` does, is the command's to notice.
        let lost = failures.into_iter().flatten().find(|error| error.kind() != io::ErrorKind::BrokenPipe);
        lost.map_or(Ok(()), Err).context("cannot write the command's output")
    }
}

pub fn window_size() -> WindowSize {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin()));
    size.map_or(WindowSize { rows: 24, columns: 80 }, |size| WindowSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

fn wiring() -> Wiring {
    // A job in the background would be stopped for reading its terminal.
    let is_in_background = termios::tcgetpgrp(stdin())
        .is_ok_and(|front| front.as_raw_nonzero().get() != nix::unistd::getpgrp().as_raw());
    let is_null = fstat(stdin()).is_ok_and(|file| {
        FileType::from_raw_mode(file.st_mode).is_char_device() && file.st_rdev == makedev(1, 3)
    });
    let identity = |stream| fstat(stream).ok().map(|file| (file.st_dev, file.st_ino));
    let (input, output) = (stdin().is_terminal() && !is_in_background, stdout().is_terminal());
    Wiring {
        terminal: (input || output).then(|| Terminal { size: window_size(), input, output }),
        no_input: is_null || is_in_background,
        merged: identity(stdout()) == identity(stderr()),
    }
}

fn copy_in(mut pipe: PipeWriter, shares_the_keyboard: bool) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        wait_for(stdin(), PollFlags::POLLIN);
        // In `anima run -- git log | less`, the keys are the pager's.
        if shares_the_keyboard && !termios::tcgetattr(stdin())?.local_modes.contains(LocalModes::ICANON) {
            thread::sleep(Duration::from_millis(100));
            continue;
        }
        match rustix::io::read(stdin(), &mut buffer) {
            Ok(0) => return Ok(()),
            Err(Errno::AGAIN | Errno::INTR) => {}
            length => pipe.write_all(&buffer[..length?])?,
        }
    }
}

fn copy_out(pipe: BorrowedFd<'_>, target: BorrowedFd<'_>) -> io::Result<()> {
    let is_pipe = fstat(target).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
    let (mut buffer, mut copied) = (vec![0; CHUNK_BYTES], 0);
    while let length @ 1.. = rustix::io::retry_on_intr(|| rustix::io::read(pipe, &mut buffer))? {
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            match rustix::io::write(target, rest) {
                // Whoever shares the stream may have made it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => wait_for(target, PollFlags::POLLOUT),
                written => rest = &rest[written?..],
            }
        }
        copied += length;
        if is_pipe && copied > FLOOD_BYTES {
            return move_out(pipe, target);
        }
    }
    Ok(())
}

/// From pipe to pipe the kernel hands pages over, and copies nothing.
fn move_out(pipe: BorrowedFd<'_>, target: BorrowedFd<'_>) -> io::Result<()> {
    loop {
        // At the end of `pipe`, splicing would still wait for room in `target`.
        let mut watched = [PollFd::new(pipe, PollFlags::POLLIN)];
        if poll(&mut watched, PollTimeout::NONE).is_ok() && watched[0].revents() == Some(PollFlags::POLLHUP) {
            return Ok(());
        }
        match splice(pipe, None, target, None, FLOOD_BYTES, SpliceFlags::empty()) {
            Ok(0) => return Ok(()),
            Err(Errno::AGAIN | Errno::INTR) => wait_for(target, PollFlags::POLLOUT),
            moved => _ = moved?,
        }
    }
}

fn wait_for(stream: BorrowedFd<'_>, event: PollFlags) {
    let _the_next_read_or_write_tells = poll(&mut [PollFd::new(stream, event)], PollTimeout::NONE);
}

/// Keys go to the command's own terminal as they are, Ctrl-C too.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _the_terminal_has_gone = termios::tcsetattr(stdin(), OptionalActions::Drain, &self.0);
    }
}
