//! What the warden asks of the supervisor, since it is confined and cannot do these things itself.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use habitat_api::{Code, Fault, List, ProcessInfo};
use habitat_policy::faults::blocked;
use habitat_protocol::channel::Channel;
use habitat_protocol::client::Client;
use habitat_protocol::message::{Message, SettingsFile};
use habitat_protocol::permit::Role;
use habitat_protocol::processes::arrange;

#[derive(Clone)]
pub struct Supervisor {
    pub client: Client,
    pub pid: u32,
}

impl Supervisor {
    /// The inner error says why the file cannot be opened. `None` means that there is no such file.
    pub async fn open_settings(&self, file: SettingsFile) -> Result<Result<Option<OwnedFd>, String>, Fault> {
        match self.client.ask(Message::OpenSettings(file), &[]).await {
            Ok((Message::Opened, mut opened)) => Ok(Ok(opened.pop())),
            Ok((Message::Failed(problem), _)) => Ok(Err(problem)),
            _ => Err(stopped()),
        }
    }

    /// With a secret channel, the values go in that, and none is returned.
    pub async fn read_variables(
        &self,
        names: Vec<String>,
        secret_channel: Option<BorrowedFd<'_>>,
    ) -> Result<Vec<String>, Fault> {
        match self.client.ask(Message::ReadVariables(names), secret_channel.as_slice()).await {
            Ok((Message::Values(values), _)) => Ok(values),
            Ok((Message::Failed(problem), _)) => Err(blocked(&problem)),
            _ => Err(stopped()),
        }
    }

    /// Has a runner started in these namespaces. It shows `ticket` when it connects.
    pub async fn spawn_joining(&self, ticket: u64, namespaces: &[OwnedFd]) -> Result<(), Fault> {
        let namespaces = Vec::from_iter(namespaces.iter().map(AsFd::as_fd));
        match self.client.ask(Message::SpawnJoining { ticket }, &namespaces).await {
            Ok((Message::Done, _)) => Ok(()),
            Ok((Message::Failed(problem), _)) => Err(Code::Unavailable.because(problem)),
            _ => Err(stopped()),
        }
    }

    /// Shows a desktop notice that a request waits for the owner.
    pub async fn notify(&self) {
        let _nothing_depends_on_it = self.client.tell(Message::Notify).await;
    }

    pub async fn list_processes(&self) -> Result<List<ProcessInfo>, Fault> {
        let Ok((Message::Sightings(seen), _)) = self.client.ask(Message::ShowTree, &[]).await else {
            return Err(stopped());
        };
        let statuses = seen.iter().map(|one| (one.pid, &one.status));
        let cmdline = |pid| seen.iter().find(|one| one.pid == pid)?.cmdline.clone();
        Ok(List { items: arrange(self.pid, statuses, cmdline) })
    }

    /// A socket that is connected to PostgreSQL.
    pub async fn dial_database(self) -> Result<OwnedFd, String> {
        let opened = |answer| match answer {
            Ok((Message::Opened, descriptors)) => {
                Vec::into_iter(descriptors).next().ok_or("no socket came".into())
            }
            Ok((Message::Failed(problem), _)) => Err(problem),
            _ => Err("the dialer has ended".to_owned()),
        };
        let link = Channel::new(
            opened(self.client.ask(Message::DialDatabase, &[]).await)?,
            Role::Warden,
            Role::Dialer,
        );
        opened(link.into_async().map_err(|error| error.to_string())?.receive().await)
    }
}

fn stopped() -> Fault {
    Code::Unavailable.because("the supervisor has stopped")
}
