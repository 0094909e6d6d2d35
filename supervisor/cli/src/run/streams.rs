//! This process's streams, copied to and from pipes. The jail never holds the owner's terminal or files.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use habitat_api::{StreamSetup, Terminal, WindowSize};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, makedev};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, splice};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use tokio::sync::oneshot;

const CHUNK_BYTES: usize = 64 << 10;
/// Output is spliced only after this many bytes. Spliced pages are not merged, so a few short lines would fill
/// the pipe of a reader that waits for the exit first.
const SPLICE_BYTES: usize = 1 << 20;

pub struct Streams {
    pub stream_setup: StreamSetup,
    /// This process's ends of the pipes, until the copying threads take them.
    input: Option<PipeWriter>,
    outputs: Option<[PipeReader; 2]>,
    /// Once the writer is closed, the copiers stop at an empty pipe.
    stop_signal: (Arc<PipeReader>, PipeWriter),
    copiers: Vec<JoinHandle<io::Result<()>>>,
    _raw: Option<RawMode>,
}

/// A read of stdin failed before the end of the input.
pub struct InputFailure {
    pub error: io::Error,
    /// Kept open, because closing it would tell the command that its input is complete.
    _pipe: PipeWriter,
}

impl Streams {
    /// Creates the pipes. Also returns the runner's ends of stdin, stdout and stderr.
    pub fn connect() -> anyhow::Result<(Self, [OwnedFd; 3])> {
        let stream_setup = stream_setup();
        if !stream_setup.no_input {
            check_input()
                .context("cannot read stdin (give it `< /dev/null` if the command needs no input)")?;
        }
        let (input, output, errors, stop_signal) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
        let streams = Self {
            stream_setup,
            input: (!stream_setup.no_input).then_some(input.1),
            outputs: Some([output.0, errors.0]),
            stop_signal: (stop_signal.0.into(), stop_signal.1),
            copiers: Vec::new(),
            _raw: None,
        };
        Ok((streams, [input.0.into(), output.1.into(), errors.1.into()]))
    }

    /// Starts copying. Call it just before the command starts: until then Ctrl-C cancels the wait, and no input
    /// is consumed.
    pub fn start(&mut self) -> anyhow::Result<oneshot::Receiver<InputFailure>> {
        let is_interactive =
            self.stream_setup.terminal.is_some_and(|terminal| terminal.input && terminal.output);
        self._raw = is_interactive.then(RawMode::enter).transpose().context("cannot set up the terminal")?;
        let (failure, failed) = oneshot::channel();
        if let Some(mut pipe) = self.input.take() {
            let is_terminal = stdin().is_terminal();
            thread::Builder::new().spawn(move || {
                match copy_in(&mut pipe, is_terminal && !is_interactive) {
                    // A terminal that has hung up no longer counts as a terminal. That is the end of the input,
                    // not an error.
                    Err(error) if !is_terminal || stdin().is_terminal() => {
                        let _the_command_has_ended = failure.send(InputFailure { error, _pipe: pipe });
                    }
                    _ => {}
                }
            })?;
        }
        self.start_copiers()?;
        Ok(failed)
    }

    fn start_copiers(&mut self) -> io::Result<()> {
        for (pipe, target) in self.outputs.take().into_iter().flatten().zip([stdout(), stderr()]) {
            let stop_signal = self.stop_signal.0.clone();
            let copy =
                move || copy_out(Source { pipe: pipe.as_fd(), stop_signal: stop_signal.as_fd() }, target);
            self.copiers.push(thread::Builder::new().spawn(copy)?);
        }
        Ok(())
    }

    /// Copies the remaining output and restores the terminal. Unless the call `has_ended`, only buffered output
    /// is copied, because a hung service may keep the pipes open forever.
    pub fn finish(mut self, has_ended: bool) -> anyhow::Result<()> {
        // A short command can be over before its start was noticed.
        self.start_copiers()?;
        let _waits_for_the_end = has_ended.then_some(self.stop_signal.1);
        let failures =
            Vec::from_iter(self.copiers.into_iter().filter_map(|copier| copier.join().ok()?.err()));
        // A reader that closes early, as `head` does, is for the command to handle.
        let lost = failures.into_iter().find(|error| error.kind() != io::ErrorKind::BrokenPipe);
        lost.map_or(Ok(()), Err).context("cannot write the command's output")
    }
}

/// Detects an unreadable stdin, without reading from it.
fn check_input() -> rustix::io::Result<()> {
    let flags = fcntl_getfl(stdin())?;
    if flags & OFlags::RWMODE == OFlags::WRONLY || flags.contains(OFlags::PATH) {
        return Err(Errno::BADF);
    }
    if FileType::from_raw_mode(fstat(stdin())?.st_mode).is_dir() { Err(Errno::ISDIR) } else { Ok(()) }
}

pub fn window_size() -> WindowSize {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin()));
    size.map_or(WindowSize { rows: 24, columns: 80 }, |size| WindowSize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}

fn stream_setup() -> StreamSetup {
    // A job in the background would be stopped for reading its terminal.
    let is_in_background = termios::tcgetpgrp(stdin())
        .is_ok_and(|front| front.as_raw_nonzero().get() != nix::unistd::getpgrp().as_raw());
    let is_null = fstat(stdin()).is_ok_and(|file| {
        FileType::from_raw_mode(file.st_mode).is_char_device() && file.st_rdev == makedev(1, 3)
    });
    let identity = |stream| fstat(stream).ok().map(|file| (file.st_dev, file.st_ino));
    let (input, output) = (stdin().is_terminal() && !is_in_background, stdout().is_terminal());
    StreamSetup {
        terminal: (input || output).then(|| Terminal { size: window_size(), input, output }),
        no_input: is_null || is_in_background,
        merged: identity(stdout()) == identity(stderr()),
    }
}

/// Fails only for stdin's own errors.
fn copy_in(pipe: &mut PipeWriter, shares_the_keyboard: bool) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        wait_for(stdin(), PollFlags::POLLIN);
        // In `anima run -- git log | less`, keystrokes belong to the pager.
        if shares_the_keyboard && !termios::tcgetattr(stdin())?.local_modes.contains(LocalModes::ICANON) {
            thread::sleep(Duration::from_millis(100));
            continue;
        }
        match rustix::io::read(stdin(), &mut buffer) {
            Ok(0) => return Ok(()),
            Err(Errno::AGAIN | Errno::INTR) => {}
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
struct Source<'a> {
    pipe: BorrowedFd<'a>,
    stop_signal: BorrowedFd<'a>,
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

fn copy_out(source: Source<'_>, target: BorrowedFd<'_>) -> io::Result<()> {
    let is_pipe = fstat(target).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
    let (mut buffer, mut copied) = (vec![0; CHUNK_BYTES], 0);
    while source.has_more()? {
        let length = rustix::io::retry_on_intr(|| rustix::io::read(source.pipe, &mut buffer))?;
        let mut rest = &buffer[..length];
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

/// Raw mode passes every key to the command's own terminal, including Ctrl-C.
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
