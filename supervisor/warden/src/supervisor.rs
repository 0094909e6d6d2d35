//! What the warden asks of the supervisor, since it is confined and cannot do these things itself.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use habitat_api::{Code, Fault, List, ProcessInfo};
use habitat_policy::faults::blocked;
use habitat_protocol::channel::Channel;
use habitat_protocol::client::{Client, Questions};
use habitat_protocol::message::{FromChild, SettingsFile, ToChild, ToGuard, ToWatcher};
use habitat_protocol::processes::arrange;
use habitat_protocol::role::Role;

#[derive(Clone)]
pub struct Supervisor {
    pub client: Client<FromChild>,
    pub pid: u32,
}

impl Supervisor {
    /// The inner error says why the file cannot be opened. `None` means that there is no such file.
    pub async fn open_settings(&self, file: SettingsFile) -> Result<Result<Option<OwnedFd>, String>, Fault> {
        match self.client.ask(FromChild::OpenSettings(file), &[]).await {
            Ok((ToChild::Opened, mut opened)) => Ok(Ok(opened.pop())),
            Ok((ToChild::Failed(problem), _)) => Ok(Err(problem)),
            _ => Err(stopped()),
        }
    }

    /// With a secret channel, the values go in that, and none is returned.
    pub async fn read_variables(
        &self,
        names: Vec<String>,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<Vec<String>, Fault> {
        match self.client.ask(FromChild::ReadVariables(names), secret_channel.as_slice()).await {
            Ok((ToChild::Values(values), _)) => Ok(values),
            Ok((ToChild::Failed(problem), _)) => Err(blocked(&problem)),
            _ => Err(stopped()),
        }
    }

    /// Has a runner started in these namespaces. It shows `ticket` when it connects.
    pub async fn spawn_joining(&self, ticket: u64, namespaces: &[OwnedFd]) -> Result<(), Fault> {
        let namespaces = Vec::from_iter(namespaces.iter().map(AsFd::as_fd));
        match self.client.ask(FromChild::SpawnJoining { ticket }, &namespaces).await {
            Ok((ToChild::Done, _)) => Ok(()),
            Ok((ToChild::Failed(problem), _)) => Err(Code::Unavailable.because(problem)),
            _ => Err(stopped()),
        }
    }

    pub async fn spawn_watcher(
        &self,
        workspace: PathBuf,
        repository: Option<PathBuf>,
    ) -> Result<Client<ToWatcher>, Fault> {
        self.spawn(FromChild::SpawnWatcher { workspace, repository }, Role::Watcher).await
    }

    pub async fn spawn_guard(
        &self,
        workspace: PathBuf,
        repository: Option<PathBuf>,
    ) -> Result<Client<ToGuard>, Fault> {
        self.spawn(FromChild::SpawnGuard { workspace, repository }, Role::Guard).await
    }

    async fn spawn<Q: Questions>(&self, request: FromChild, role: Role) -> Result<Client<Q>, Fault> {
        let link = match self.client.ask(request, &[]).await {
            Ok((ToChild::Opened, mut link)) => link.pop().ok_or_else(stopped)?,
            Ok((ToChild::Failed(problem), _)) => return Err(Code::Unavailable.because(problem)),
            _ => return Err(stopped()),
        };
        Client::new(link, Role::Warden, role, None)
            .map_err(|error| Code::Unavailable.because(error.to_string()))
    }

    /// Shows a desktop notice that a request waits for the owner.
    pub async fn notify(&self) {
        let _nothing_depends_on_it = self.client.tell(FromChild::Notify).await;
    }

    pub async fn list_processes(&self) -> Result<List<ProcessInfo>, Fault> {
        let Ok((ToChild::Processes(seen), _)) = self.client.ask(FromChild::ShowTree, &[]).await else {
            return Err(stopped());
        };
        let statuses = seen.iter().map(|one| (one.pid, &one.status));
        let cmdline = |pid| seen.iter().find(|one| one.pid == pid)?.cmdline.clone();
        Ok(List { items: arrange(self.pid, statuses, cmdline) })
    }

    /// A socket that is connected to PostgreSQL.
    pub async fn dial_database(self) -> Result<OwnedFd, String> {
        let only = |mut descriptors: Vec<OwnedFd>| descriptors.pop().ok_or("no socket came".to_owned());
        let dialer = match self.client.ask(FromChild::DialDatabase, &[]).await {
            Ok((ToChild::Opened, link)) => Channel::<ToChild>::new(only(link)?, Role::Warden, Role::Dialer),
            Ok((ToChild::Failed(problem), _)) => return Err(problem),
            _ => return Err(stopped().message),
        };
        match dialer.into_async().map_err(|error| error.to_string())?.receive().await {
            Ok((FromChild::Connected, socket)) => only(socket),
            Ok((FromChild::Failed(problem), _)) => Err(problem),
            _ => Err("the dialer has ended".to_owned()),
        }
    }
}

fn stopped() -> Fault {
    Code::Unavailable.because("the supervisor has stopped")
}
