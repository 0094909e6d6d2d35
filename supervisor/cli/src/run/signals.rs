//! This process's signals, passed on to the command, and job control.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use habitat_api::WindowSize;
use habitat_api::progress::Progress;
use habitat_protocol::call::ClientControl;
use habitat_protocol::message::FromClient;
use habitat_protocol::sys;
use nix::libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::terminal::{RawMode, is_in_background, window_size};
use crate::session::Session;

/// For what a full-screen program has printed to restore the screen, which must be shown before the shell's prompt.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
/// A shell sends no signal when it brings a running job to the foreground.
const LOOK_FOR_THE_FOREGROUND: Duration = Duration::from_millis(100);

pub async fn control(session: &Session, control: ClientControl) {
    let _the_request_fails_too = session.warden.tell(FromClient::ClientControl(control)).await;
}

pub fn catch() -> io::Result<mpsc::UnboundedReceiver<i32>> {
    let (sender, caught) = mpsc::unbounded_channel();
    // Signals that `nohup` or a shell's `&` has set to be ignored stay ignored.
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let is_heeded = |number: &i32| ignored.unwrap_or(0) >> (number - 1) & 1 == 0;
    for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH].into_iter().filter(is_heeded) {
        let (mut arrivals, sender) = (signal(SignalKind::from_raw(number))?, sender.clone());
        tokio::spawn(async move { while arrivals.recv().await.is_some() && sender.send(number).is_ok() {} });
    }
    Ok(caught)
}

/// Forwards signals to the command, and stops and continues this job together with it.
pub struct JobControl<'a> {
    session: &'a Session,
    /// Set while the command has the keyboard.
    raw: RefCell<Option<RawMode>>,
    /// The command is to have the keyboard whenever this job is in the foreground.
    is_interactive: Cell<bool>,
}

impl<'a> JobControl<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, raw: RefCell::default(), is_interactive: Cell::new(false) }
    }

    /// Call it just before the command starts. Until then Ctrl-C cancels the wait.
    pub fn pass_the_keyboard(&self) -> io::Result<()> {
        self.is_interactive.set(true);
        self.raw.replace((!is_in_background()).then(RawMode::enter).transpose()?);
        Ok(())
    }

    /// Gives the terminal its ordinary settings during `work`, and then has the command draw its screen again.
    pub async fn borrow_the_terminal<T>(&self, work: impl Future<Output = T>) -> T {
        self.is_interactive.set(false);
        self.raw.take();
        let done = work.await;
        self.is_interactive.set(true);
        // Programs draw anew only when the size has changed.
        let size = window_size();
        control(
            self.session,
            ClientControl::Resize(WindowSize { columns: size.columns.saturating_sub(1), ..size }),
        )
        .await;
        sleep(LAST_OUTPUT).await;
        self.take_the_terminal_back().await;
        done
    }

    pub async fn run(
        &self,
        signals: &mut mpsc::UnboundedReceiver<i32>,
        mut progress: watch::Receiver<Progress>,
    ) -> Infallible {
        loop {
            let lacks_the_keyboard = self.is_interactive.get() && self.raw.borrow().is_none();
            tokio::select! {
                Some(number) = signals.recv() => match number {
                    SIGWINCH => control(self.session, ClientControl::Resize(window_size())).await,
                    SIGTSTP => self.suspend(Pid::this()).await,
                    _ => control(self.session, ClientControl::Signal(number)).await,
                },
                // In raw mode Ctrl-Z reaches only the command's own terminal, so the rest of this job has had no signal.
                Ok(()) = progress.changed() => {
                    if matches!(*progress.borrow(), Progress::Suspended(_)) && self.is_interactive.get() {
                        self.suspend(Pid::from_raw(0)).await;
                    }
                }
                () = sleep(LOOK_FOR_THE_FOREGROUND), if lacks_the_keyboard => self.take_the_terminal_back().await,
                else => return std::future::pending().await,
            }
        }
    }

    async fn suspend(&self, target: Pid) {
        control(self.session, ClientControl::Pause(true)).await;
        sleep(LAST_OUTPUT).await;
        self.raw.take();
        let _the_command_goes_on = sys::suspend(target);
        self.take_the_terminal_back().await;
        control(self.session, ClientControl::Pause(false)).await;
    }

    async fn take_the_terminal_back(&self) {
        if !is_in_background() {
            let _the_terminal_has_gone = self.is_interactive.get().then(|| self.pass_the_keyboard());
            control(self.session, ClientControl::Resize(window_size())).await;
        }
    }
}
