//! Starts a call's driver, between the runner and the program's stdin and stdout.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use habitat_api::JailKind;
use habitat_api::secret::Secret;
use habitat_protocol::call::{DescriptorKind, Driver};
use habitat_protocol::channel::Channel;
use habitat_protocol::message::FromJail;
use habitat_protocol::socket;
use nix::sched::CloneFlags;
use nix::unistd::{Pid, dup2_stderr, dup2_stdout};

use crate::command::{Streams, detach};
use crate::helpers::{DriverStreams, Helpers, print_error};
use crate::sys;

/// Makes the channel between runner and driver. Sends one end to the runner, and returns the other.
pub fn connect(runner: &Channel<FromJail>) -> io::Result<OwnedFd> {
    let (ours, theirs) = socket::pair()?;
    runner.send(FromJail::Descriptors(vec![DescriptorKind::Driver]), &[theirs.as_fd()]).map(|()| ours)
}

/// Forks the driver. It takes over the call's stdout, and `streams` is changed to connect the program to the driver.
pub fn start(
    helpers: &dyn Helpers,
    driver: Driver,
    link: OwnedFd,
    streams: &mut Streams,
    variables: &[(String, Secret)],
    kind: JailKind,
) -> io::Result<Pid> {
    helpers.prepare_driver(driver)?;
    let ((program_input, to_program), (from_program, program_output)) = (io::pipe()?, io::pipe()?);
    let [stdin, stdout, stderr] = &mut streams.standard;
    if let Some(pid) = sys::fork_into(CloneFlags::empty())? {
        (*stdin, *stdout) = (program_input.into(), program_output.into());
        return Ok(pid);
    }
    let driver_streams =
        DriverStreams { link, to_program: to_program.into(), from_program: from_program.into() };
    let run = || {
        dup2_stdout(stdout)?;
        dup2_stderr(stderr)?;
        // The driver parses untrusted input, so it must keep none of pid 1's descriptors.
        sys::close_all_but(&[
            driver_streams.link.as_fd(),
            driver_streams.to_program.as_fd(),
            driver_streams.from_program.as_fd(),
        ])?;
        detach(None, true, kind)?;
        habitat_protocol::sys::set_title("driver");
        helpers.run_driver(driver, driver_streams, variables)
    };
    let failure = run().err().inspect(|error| print_error(format_args!("{error:#}")));
    sys::exit(failure.is_some().into())
}
