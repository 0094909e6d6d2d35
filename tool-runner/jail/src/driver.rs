//! Starts a call's driver, between the runner and the program's stdin and stdout.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use habitat_api::JailKind;
use habitat_api::secret::Secret;
use habitat_protocol::call::{DescriptorKind, Driver};
use habitat_protocol::channel::Channel;
use habitat_protocol::message::Message;
use habitat_protocol::socket;
use nix::sched::CloneFlags;
use nix::unistd::{Pid, dup2_stderr, dup2_stdout};

use crate::command::{Streams, detach};
use crate::helpers::{DriverStreams, Helpers, print_error};
use crate::sys;

/// Gives the runner one end of a channel, and returns the driver's.
pub fn connect(runner: &Channel) -> io::Result<OwnedFd> {
    let (ours, theirs) = socket::pair()?;
    runner.send(Message::Descriptors(vec![DescriptorKind::Driver]), &[theirs.as_fd()]).map(|()| ours)
}

/// The driver takes over the call's stdout, and `streams` then lead from the program to it.
pub fn start(
    helpers: &dyn Helpers,
    driver: Driver,
    link: OwnedFd,
    streams: &mut Streams,
    variables: &[(String, Secret)],
    kind: JailKind,
) -> io::Result<Pid> {
    helpers.prepare_driver(driver)?;
    let ((programs_input, to_program), (from_program, programs_output)) = (io::pipe()?, io::pipe()?);
    let [stdin, stdout, stderr] = &mut streams.standard;
    if let Some(pid) = sys::fork_into(CloneFlags::empty())? {
        (*stdin, *stdout) = (programs_input.into(), programs_output.into());
        return Ok(pid);
    }
    let ends = DriverStreams { link, to_program: to_program.into(), from_program: from_program.into() };
    let live = || {
        dup2_stdout(stdout)?;
        dup2_stderr(stderr)?;
        // It reads what a stranger wrote, so it keeps nothing of pid 1's.
        sys::close_all_but(&[ends.link.as_fd(), ends.to_program.as_fd(), ends.from_program.as_fd()])?;
        detach(None, true, kind)?;
        habitat_protocol::sys::set_title("driver");
        helpers.run_driver(driver, ends, variables)
    };
    let failure = live().err().inspect(|error| print_error(format_args!("{error:#}")));
    sys::exit(failure.is_some().into())
}
