//! A command's connection to the warden. It starts the service if none is running.

mod unanswered;

use std::fs::{self, File};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use habitat_api::progress::Progress;
use habitat_api::secret::Secret;
use habitat_api::{Context, Fault, List, Method, Reply, Request, Run, RunOutcome};
use habitat_protocol::boot::{Boot, Manager, Settings};
use habitat_protocol::call::AGENT_SOCKET;
use habitat_protocol::channel::Channel;
use habitat_protocol::client::{Caller, Client, wrong_answer};
use habitat_protocol::conditions::Conditions;
use habitat_protocol::home::Home;
use habitat_protocol::listen::Listen;
use habitat_protocol::message::{FromChild, FromClient, ToChild, ToClient};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_protocol::startup;
use habitat_supervisor::running_pid;
use nix::sys::socket::{setsockopt, sockopt::ReceiveTimeout};
use nix::sys::time::{TimeVal, TimeValLike};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::config::{self, Config};
use crate::environment::{Environment, session_bus};
use crate::handshake::handshake;
use crate::staged_restore::recover_interrupted_restore;
use crate::unit::{self, Unit};
use crate::{print, system};

/// How long to wait for the service. It is longer than a service takes to stop.
pub const SERVICE_TIMEOUT: Duration = Duration::from_secs(30);
pub const RETRY: Duration = Duration::from_millis(10);
/// A start may have to upgrade the store.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const LOG_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The session will run commands, which should inherit this process's priority and limits.
    Commands,
    Other,
}

pub struct Session {
    pub warden: Client,
    caller: Caller,
    /// Absent in a jail.
    home: Option<Home>,
}

impl Session {
    /// Connects, starting the service if needed. With a token, the token's own context applies.
    pub async fn open(here: &Environment, context: Context) -> anyhow::Result<Self> {
        Self::open_for(here, context, Purpose::Other).await
    }

    pub async fn open_for(here: &Environment, context: Context, purpose: Purpose) -> anyhow::Result<Self> {
        let caller = here.token.clone().map_or(Caller::Owner(context), Caller::Token);
        Ok(Self {
            warden: connect_or_start(&here.home, &caller, purpose).await?,
            caller,
            home: Some(here.home.clone()),
        })
    }

    /// From inside an agent program's jail.
    pub async fn of_this_agent() -> anyhow::Result<Self> {
        let connect = async {
            let socket = socket::connect_to(AGENT_SOCKET.as_ref())?;
            let warden = Client::new(socket, Role::Agent, Role::Warden, Some(&Secret::default()))?;
            warden.ready().await.map(|()| warden)
        };
        Ok(Self {
            warden: connect.await.context("cannot reach the service")?,
            caller: Caller::Session,
            home: None,
        })
    }

    /// `None` if no service runs.
    pub async fn if_running(here: &Environment) -> anyhow::Result<Option<Self>> {
        let warden = connect(&here.home, Role::Cli, None).await?;
        Ok(warden.map(|warden| Self {
            warden,
            caller: Caller::Owner(here.context()),
            home: Some(here.home.clone()),
        }))
    }

    pub async fn ask<M: Method>(&self, method: M) -> anyhow::Result<M::Reply> {
        self.ask_with(method, &[]).await
    }

    pub async fn ask_with<M: Method>(
        &self,
        method: M,
        descriptors: &[BorrowedFd<'_>],
    ) -> anyhow::Result<M::Reply> {
        Ok(M::from_reply(self.send(method.into_request(), descriptors).await?).ok_or_else(wrong_answer)?)
    }

    /// Not generic, so that it is compiled once and not for each kind of request.
    async fn send(&self, request: Request, descriptors: &[BorrowedFd<'_>]) -> anyhow::Result<Reply> {
        let (effect, progress) = (request.effect(), watch::Sender::default());
        match self.warden.request_watched(&self.caller, request, descriptors, &progress).await {
            Ok(reply) => Ok(reply),
            Err(fault) => Err(self.resolve_unanswered(fault, effect).await.into()),
        }
    }

    /// Runs a command, and reports its state in `progress`. Pass a failure to [`Self::resolve_unanswered`].
    pub async fn run(
        &self,
        run: Run,
        streams: &[BorrowedFd<'_>],
        progress: &watch::Sender<Progress>,
    ) -> Result<RunOutcome, Fault> {
        let reply = self.warden.request_watched(&self.caller, run.into_request(), streams, progress).await?;
        Run::from_reply(reply).ok_or_else(wrong_answer)
    }

    /// Every page of a list. `page` makes the request for what comes after an item.
    pub async fn all<T, M: Method<Reply = List<T>>>(
        &self,
        page: impl Fn(Option<&T>) -> M,
    ) -> anyhow::Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let more = self.ask(page(items.last())).await?.items;
            if more.is_empty() {
                return Ok(items);
            }
            items.extend(more);
        }
    }
}

pub async fn connect_or_start(home: &Home, caller: &Caller, purpose: Purpose) -> anyhow::Result<Client> {
    for attempt in 0..5 {
        let registration = Registration { purpose, may_replace: attempt == 0 };
        if let Some(warden) = connect(home, role_of(caller), Some(registration)).await? {
            return Ok(warden);
        }
        match Unit::of(home)? {
            Some(Unit::System) => bail!("the system service is not running; run `sudo anima service start`"),
            Some(unit) => {
                unit.start("start")?;
                continue;
            }
            None => {}
        }
        let config = config::load(home)?;
        recover_interrupted_restore(home, config.database.as_ref()).await?;
        start_detached(home, config, None)?;
    }
    bail!("the service ends as soon as it starts; {} says why", home.log().display())
}

fn role_of(caller: &Caller) -> Role {
    if matches!(caller, Caller::Token(_)) { Role::Client } else { Role::Cli }
}

/// What a command sends to the warden when it connects.
#[derive(Clone, Copy)]
struct Registration {
    purpose: Purpose,
    may_replace: bool,
}

impl Registration {
    /// Fails if the service is exiting so that another can start.
    async fn send(self, warden: &Client) -> io::Result<()> {
        let (conditions, runs_commands) =
            (Conditions::inherited().clone().into(), self.purpose == Purpose::Commands);
        let message = FromClient::Introduce { conditions, runs_commands, may_replace: self.may_replace };
        let (ToClient::Shortfalls(shortfalls), _) = warden.ask(message, &[]).await? else {
            warden.close();
            return Err(io::Error::other("it is making way for another"));
        };
        if runs_commands && !shortfalls.is_empty() {
            print::notice(format_args!(
                "commands get {}: the running service has no more to give; \
                 `anima service restart` gives it yours, unless its unit sets them",
                shortfalls.join("; ")
            ));
        }
        Ok(())
    }
}

/// Waits while a service holds the home but is starting, restarting or stopping.
async fn connect(
    home: &Home,
    role: Role,
    registration: Option<Registration>,
) -> anyhow::Result<Option<Client>> {
    let (start, log) = (Instant::now(), home.log());
    let silent = || {
        let is_units = matches!(Unit::of(home), Ok(Some(_)));
        let log = if is_units { "the journal".into() } else { log.to_string_lossy() };
        format!("the service does not answer; see {log}, or run `anima service restart`")
    };
    loop {
        let attempt = async {
            let warden = handshake(home, role).await?;
            if let Some(registration) = registration {
                registration.send(&warden).await?;
            }
            io::Result::Ok(warden)
        };
        match timeout(SERVICE_TIMEOUT, attempt).await.ok().with_context(silent)? {
            Ok(warden) => return Ok(Some(warden)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => bail!("{error}"),
            Err(_) if habitat_supervisor::lost_run_folder(home) => bail!(
                "the service runs, but {} was deleted, so no command can reach it; run `anima service restart`",
                home.run().display()
            ),
            // The system service's lock is closed to a client.
            Err(_) if running_pid(home).is_ok_and(|pid| pid.is_none()) => return Ok(None),
            Err(error) if running_pid(home).is_err() => {
                let is_away =
                    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
                ensure!(
                    is_away && role == Role::Client,
                    "cannot reach the service in {}: {error}",
                    home.path().display()
                );
                return Ok(None);
            }
            Err(error) => ensure!(start.elapsed() < SERVICE_TIMEOUT, "{}: {error}", silent()),
        }
        sleep(RETRY).await;
    }
}

/// Starts the service in the background. Returns false if another process started it first.
pub fn start_detached(home: &Home, config: Config, listen: Option<Listen>) -> anyhow::Result<bool> {
    if fs::metadata(home.log()).is_ok_and(|log| log.len() > LOG_BYTES) {
        fs::rename(home.log(), home.log().with_extension("log.old"))?;
    }
    let log = File::options().append(true).create(true).mode(0o600).open(home.log());
    let log = log.with_context(|| format!("cannot open {}", home.log().display()))?;
    let (link, mut command) = supervisor(home, config, listen, true)?;
    let mut child = command.stderr(log).spawn().context("cannot start the service")?;
    drop(command);
    set_timeout(&link, START_TIMEOUT)?;
    let mut problem = match link.receive() {
        Ok((FromChild::Ready, _)) => return Ok(true),
        Ok((FromChild::Failed(problem), _)) => problem,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!(
            "the service is not ready after {} s, and goes on starting; see {}, or run `anima service restart`",
            START_TIMEOUT.as_secs(),
            home.log().display()
        ),
        _ => format!("the service ended as it started; {} says why", home.log().display()),
    };
    if let Some(hint) = Conditions::inherited().file_size_hint() {
        problem = format!("{problem}; {hint}");
    }
    child.wait()?;
    if running_pid(home)?.is_some() { Ok(false) } else { bail!(problem) }
}

/// This process becomes the supervisor, so it returns only with an error.
pub fn start_in_the_foreground(home: &Home, config: Config, listen: Listen) -> anyhow::Error {
    match supervisor(home, config, Some(listen), false) {
        Ok((_link, mut command)) => command.exec().into(),
        Err(error) => error,
    }
}

/// Loads the settings and sends them to the service. Invalid settings fail here, and are never sent.
pub fn reload(home: &Home) -> anyhow::Result<()> {
    let boot_message = boot_message(home, config::load(home)?, None, false)?;
    let socket = socket::connect(home, Role::Supervisor).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => anyhow!("the service is not running"),
        _ => anyhow!("cannot reach the service: {error}"),
    })?;
    let link = Channel::new(socket, Role::Cli, Role::Supervisor);
    set_timeout(&link, SERVICE_TIMEOUT)?;
    let answer = link.send(boot_message, &[]).and_then(|()| link.receive());
    answer.map(drop).context("the service has not taken the settings; run `anima service restart`")
}

fn set_timeout(link: &Channel<ToChild>, patience: Duration) -> nix::Result<()> {
    setsockopt(link, ReceiveTimeout, &TimeVal::seconds(patience.as_secs().cast_signed()))
}

fn supervisor(
    home: &Home,
    config: Config,
    listen: Option<Listen>,
    detached: bool,
) -> anyhow::Result<(Channel<ToChild>, std::process::Command)> {
    let (ours, theirs) = socket::pair()?;
    let link = Channel::new(ours, Role::Cli, Role::Supervisor);
    link.send(boot_message(home, config, listen, detached)?, &[])?;
    Ok((link, startup::command(Role::Supervisor, theirs)))
}

fn boot_message(
    home: &Home,
    config: Config,
    listen: Option<Listen>,
    detached: bool,
) -> anyhow::Result<ToChild> {
    let owner = system::owner_of(home)?;
    let Config { http, require_full_jail, database, keep_payloads, checkpoints, more_roots, proxies, .. } =
        config;
    let settings = Settings {
        home: home.clone(),
        session_bus: owner
            .as_ref()
            .map(|owner| format!("unix:path=/run/user/{}/bus", owner.uid))
            .or_else(session_bus),
        accounts: owner.as_ref().map(system::accounts).transpose()?,
        manager: if detached { Manager::default() } else { unit::manager() },
        listen,
        http,
        require_full_jail,
        database,
        keep_payloads,
        checkpoints,
        more_roots,
        proxies,
        environment: config::environment(home)?,
        detached,
    };
    Ok(ToChild::Boot(Box::new(Boot::Supervisor(Box::new(settings)))))
}
