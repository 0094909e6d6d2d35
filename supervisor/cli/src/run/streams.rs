//! This process's streams, copied to and from pipes. The jail never holds the owner's terminal or files.

use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use habitat_api::{StreamSetup, Terminal};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, makedev};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use tokio::sync::oneshot;

use super::copy::{Source, copy_in, copy_out};
use super::descriptors::{Descriptors, FileInput};
use super::shared_terminal::SharedTerminal;
use super::terminal::{is_in_background, window_size};

pub struct Streams {
    pub stream_setup: StreamSetup,
    /// This process's ends of the pipes, until the copying threads take them.
    input: Option<PipeWriter>,
    /// Each with where it is copied to.
    outputs: Vec<(PipeReader, OwnedFd)>,
    files: Vec<FileInput>,
    /// Once the writer is closed, the copiers stop at an empty pipe.
    stop_signal: (Arc<PipeReader>, PipeWriter),
    copiers: Vec<JoinHandle<io::Result<()>>>,
    shared: Option<SharedTerminal>,
}

/// A read of stdin failed before the end of the input.
pub struct InputFailure {
    pub error: io::Error,
    /// Kept open, because closing it would tell the command that its input is complete.
    _pipe: PipeWriter,
}

impl Streams {
    /// Creates the pipes. Also returns the runner's ends of stdin, stdout, stderr and the `further` descriptors.
    pub fn connect(
        further: Descriptors,
        shared: Option<SharedTerminal>,
    ) -> anyhow::Result<(Self, Vec<OwnedFd>)> {
        let stream_setup = stream_setup();
        if !stream_setup.no_input {
            check_input()
                .context("cannot read stdin (give it `< /dev/null` if the command needs no input)")?;
        }
        let (input, output, errors, stop_signal) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
        let standard =
            [(output.0, stdout().try_clone_to_owned()?), (errors.0, stderr().try_clone_to_owned()?)];
        let streams = Self {
            stream_setup,
            input: (!stream_setup.no_input).then_some(input.1),
            outputs: standard.into_iter().chain(further.outputs).collect(),
            files: further.files,
            stop_signal: (stop_signal.0.into(), stop_signal.1),
            copiers: Vec::new(),
            shared,
        };
        Ok((
            streams,
            [input.0.into(), output.1.into(), errors.1.into()].into_iter().chain(further.ends).collect(),
        ))
    }

    pub fn is_interactive(&self) -> bool {
        self.stream_setup.terminal.is_some_and(|terminal| terminal.input && terminal.output)
    }

    /// Starts copying. Call it just before the command starts, so that a refused call consumes no input.
    pub fn start(&mut self) -> anyhow::Result<oneshot::Receiver<InputFailure>> {
        let is_interactive = self.is_interactive();
        let (failure, failed) = oneshot::channel();
        if let Some(mut pipe) = self.input.take() {
            let (is_terminal, shared) =
                (stdin().is_terminal(), self.shared.clone().filter(|_| is_interactive));
            thread::Builder::new().spawn(move || {
                match copy_in(&mut pipe, is_terminal && !is_interactive, shared.as_ref()) {
                    // A terminal that has hung up no longer counts as a terminal. That is the end of the input,
                    // not an error.
                    Err(error) if !is_terminal || stdin().is_terminal() => {
                        let _the_command_has_ended = failure.send(InputFailure { error, _pipe: pipe });
                    }
                    _ => {}
                }
            })?;
        }
        self.files.iter_mut().try_for_each(FileInput::start)?;
        self.start_copiers()?;
        Ok(failed)
    }

    fn start_copiers(&mut self) -> io::Result<()> {
        for (pipe, target) in self.outputs.drain(..) {
            let (stop_signal, shared) =
                (self.stop_signal.0.clone(), self.shared.clone().filter(|_| target.is_terminal()));
            let copy = move || {
                copy_out(
                    Source { pipe: pipe.as_fd(), stop_signal: stop_signal.as_fd() },
                    target.as_fd(),
                    shared.as_ref(),
                )
            };
            self.copiers.push(thread::Builder::new().spawn(copy)?);
        }
        Ok(())
    }

    /// Copies the remaining output. Unless the call `has_ended`, only buffered output
    /// is copied, because a hung service may keep the pipes open forever.
    pub fn finish(mut self, has_ended: bool) -> anyhow::Result<()> {
        // A short command can be over before its start was noticed.
        self.start_copiers()?;
        let _waits_for_the_end = has_ended.then_some(self.stop_signal.1);
        let failures =
            Vec::from_iter(self.copiers.into_iter().filter_map(|copier| copier.join().ok()?.err()));
        // A reader that closes early, as `head` does, is for the command to handle.
        let lost = failures.into_iter().find(|error| error.kind() != io::ErrorKind::BrokenPipe);
        lost.map_or(Ok(()), Err).context("cannot write the command's output")?;
        self.files
            .into_iter()
            .try_for_each(FileInput::finish)
            .context("cannot read a file that the command was passed")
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

fn stream_setup() -> StreamSetup {
    // A job in the background would be stopped for reading its terminal.
    let is_in_background = is_in_background();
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
