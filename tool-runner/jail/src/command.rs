//! Starts what runs in a sealed jail: a command, or a file tool.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use habitat_api::secret::Secret;
use habitat_api::{Descriptor, DescriptorUse, JailKind, StreamSetup, Terminal};
use habitat_protocol::call::{End, FileOutcome, JailPlan, Task};
use habitat_protocol::codec::{self, Wait};
use habitat_protocol::conditions::Conditions;
use habitat_protocol::confine;
use habitat_protocol::socket;
use nix::sched::CloneFlags;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, Winsize};

use crate::sys;

/// The command's ends of its streams.
pub struct Streams {
    pub standard: [OwnedFd; 3],
    /// The caller's further descriptors, each with its number.
    further: Vec<(i32, OwnedFd)>,
    terminal: Option<OwnedFd>,
    /// The terminal's other end, for the runner.
    pub master: Option<OwnedFd>,
}

impl Streams {
    pub fn connect(task: &Task, descriptors: &[Descriptor], mut pipes: Vec<OwnedFd>) -> anyhow::Result<Self> {
        let mut more_pipes = pipes.split_off(pipes.len().min(3)).into_iter();
        let [mut stdin, mut stdout, mut stderr] = pipes.try_into().ok().context("the pipes are missing")?;
        let stream_setup = if let Task::Command { stream_setup, .. } = task {
            *stream_setup
        } else {
            StreamSetup::default()
        };
        let (master, terminal) = stream_setup.terminal.map(open_terminal).transpose()?.unzip();
        if stream_setup.no_input {
            stdin = File::open("/dev/null")?.into();
        }
        if let (Some(terminal), Some(Terminal { input, output, .. })) = (&terminal, stream_setup.terminal) {
            if input {
                stdin = terminal.try_clone()?;
            }
            if output {
                stdout = terminal.try_clone()?;
            }
        }
        if stream_setup.merged {
            stderr = stdout.try_clone()?;
        }
        let mut further = Vec::new();
        for Descriptor { number, used_as } in descriptors {
            let end = match used_as {
                DescriptorUse::Input | DescriptorUse::Output => {
                    more_pipes.next().context("a pipe is missing")?
                }
                DescriptorUse::Stdout => stdout.try_clone()?,
                DescriptorUse::Stderr => stderr.try_clone()?,
            };
            further.push((i32::from(*number), end));
        }
        Ok(Self { standard: [stdin, stdout, stderr], further, terminal, master })
    }
}

fn open_terminal(wanted: Terminal) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    let size = Winsize { ws_row: wanted.size.rows, ws_col: wanted.size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&slave, size)?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    // Unless both input and output use this terminal, the caller's own terminal already echoes and converts line
    // ends.
    if !(wanted.input && wanted.output) {
        modes.local_modes -= LocalModes::ECHO;
        modes.output_modes -= OutputModes::OPOST;
    }
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

pub struct Running {
    pub pid: Pid,
    /// Kept open so that the master does not report a hang-up while the command has the terminal closed.
    _terminal: Option<OwnedFd>,
    report: Option<OwnedFd>,
}

impl Running {
    /// What a file tool reported before it ended.
    pub fn outcome(&self) -> Option<FileOutcome> {
        codec::receive(self.report.as_ref()?, Wait::No).ok().map(|(outcome, _)| outcome)
    }
}

/// Starts the first of `choices` whose program exists.
pub fn spawn(
    choices: &[Vec<OsString>],
    plan: &JailPlan,
    places: &[(&str, OsString)],
    secrets: &[(String, Secret)],
    streams: Streams,
    kind: JailKind,
) -> Result<Running, Box<End>> {
    let mut variables = BTreeMap::new();
    variables.extend(
        plan.env.iter().chain(&plan.command_env).map(|(name, value)| (name.as_str(), value.as_bytes())),
    );
    variables.extend(places.iter().map(|(name, value)| (*name, value.as_bytes())));
    variables.insert("PWD", plan.workdir.as_os_str().as_bytes());
    variables.extend(secrets.iter().map(|(name, value)| (name.as_str(), value.expose())));
    // As a shell would, pid 1 leads the terminal's session. A command that led it itself could not be suspended.
    if let Some(terminal) = &streams.terminal {
        let lead =
            || io::Result::Ok(nix::unistd::setsid().map(|_| rustix::process::ioctl_tiocsctty(terminal))??);
        lead().map_err(|error| End::Failed(format!("cannot set up the terminal: {error}")))?;
    }
    let start = |argv: &[OsString]| {
        let argv = c_strings(argv.iter().map(|word| word.as_bytes().to_vec()))?;
        let env = c_strings(variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value].concat()))?;
        sys::spawn(&argv, &env, || {
            let [stdin, stdout, stderr] = &streams.standard;
            dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?;
            detach(streams.terminal.as_ref(), !secrets.is_empty(), kind)?;
            sys::renumber(&streams.further)?;
            // Apply these limits last, because the earlier steps may need what they forbid.
            plan.conditions.as_ref().map_or(Ok(()), Conditions::apply)
        })
    };
    for (program, argv) in choices.iter().filter_map(|argv| Some((argv.first()?, argv))) {
        match start(argv) {
            Ok(pid) => return Ok(Running { pid, _terminal: streams.terminal, report: None }),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(End::NotExecutable(format!("{}: {error}", program.display())).into()),
        }
    }
    let programs: Vec<_> = choices.iter().filter_map(|argv| Some(argv.first()?.to_string_lossy())).collect();
    Err(End::NoProgram(programs.join(" or ")).into())
}

fn c_strings(words: impl Iterator<Item = Vec<u8>>) -> io::Result<Vec<CString>> {
    // `CString`'s own error contains the string, which may be a secret.
    let refused = |_| io::Error::other("an argument or a variable holds a NUL character");
    words.map(CString::new).collect::<Result<_, _>>().map_err(refused)
}

/// Gives a child its restrictions, and its own session or else the foreground of `terminal`. It runs in the child, just
/// before its program starts.
pub fn detach(terminal: Option<&OwnedFd>, has_secrets: bool, kind: JailKind) -> io::Result<()> {
    if let Some(terminal) = terminal {
        SigSet::from_iter([Signal::SIGTTOU]).thread_block()?;
        nix::unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        nix::unistd::tcsetpgrp(terminal, nix::unistd::getpgrp())?;
    } else {
        nix::unistd::setsid()?;
    }
    SigSet::empty().thread_set_mask()?;
    if has_secrets {
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    }
    if kind == JailKind::Reduced {
        // Without a pid namespace, the command could signal pid 1 or outlive it.
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        confine::keep_signals_inside().map_err(io::Error::other)?;
        crate::truncation::refuse_where_landlock_cannot().map_err(io::Error::other)?;
    }
    Ok(())
}

/// Runs a file tool in a child, so that it can be stopped and limited like a command.
pub fn spawn_file_tool(
    run: impl FnOnce(&mut BufWriter<File>) -> anyhow::Result<FileOutcome>,
    streams: Streams,
    is_intercepted: bool,
) -> io::Result<Running> {
    let (report, reporter) = socket::pair()?;
    if let Some(pid) = sys::fork_into(CloneFlags::empty())? {
        return Ok(Running { pid, _terminal: None, report: Some(report) });
    }
    let [_, stdout, _] = streams.standard;
    // Pid 1 must be able to read the paths in its system calls, as it can a command's.
    let open_up = || {
        sys::close_all_but(&[stdout.as_fd(), reporter.as_fd()])?;
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        io::Result::Ok(nix::sys::prctl::set_dumpable(true)?)
    };
    if is_intercepted && open_up().is_err() {
        sys::exit(1);
    }
    let mut text = BufWriter::with_capacity(64 << 10, File::from(stdout));
    let Ok(outcome) = run(&mut text) else { sys::exit(1) };
    let sent = text.flush().and_then(|()| codec::send(&reporter, &codec::encode(&outcome)?, &[], Wait::No));
    sys::exit(sent.is_err().into())
}
