//! The guards of the workspaces in use. Each is started when it is first needed, and again if it has ended.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::{Digest, Fault};
use habitat_policy::faults::failed;
use habitat_protocol::call::Swept;
use habitat_protocol::channel::{AsyncChannel, Channel};
use habitat_protocol::client::Client;
use habitat_protocol::guard::{GuardedCall, WorkspaceAccess};
use habitat_protocol::message::{FromGuard, GuardReply, GuardRequest, ToGuard};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::supervisor::Supervisor;

/// Past this many, the one that was used longest ago makes way, unless it is in use.
const MAX_GUARDS: usize = 16;
const ATTEMPTS: usize = 3;

pub struct Guards {
    supervisor: Rc<Supervisor>,
    by_workspace: RefCell<HashMap<PathBuf, Rc<Guard>>>,
}

pub struct Guard {
    supervisor: Rc<Supervisor>,
    workspace: PathBuf,
    client: Mutex<Option<Client<ToGuard>>>,
    last_use: Cell<Instant>,
}

/// An undo or a redo, whose writes the guard judges as it would a call's.
pub struct Restoring(AsyncChannel<GuardRequest>);

impl Guards {
    pub(crate) fn new(supervisor: &Rc<Supervisor>) -> Rc<Self> {
        Rc::new(Self { supervisor: supervisor.clone(), by_workspace: RefCell::default() })
    }

    pub(crate) fn of(&self, workspace: &Path) -> Rc<Guard> {
        let mut all = self.by_workspace.borrow_mut();
        if all.len() >= MAX_GUARDS && !all.contains_key(workspace) {
            let unused = all.values().filter(|guard| Rc::strong_count(guard) == 1);
            let oldest = unused.min_by_key(|guard| guard.last_use.get()).map(|guard| guard.workspace.clone());
            oldest.inspect(|oldest| drop(all.remove(oldest)));
        }
        let guard = all.entry(workspace.to_owned()).or_insert_with(|| {
            let (supervisor, workspace) = (self.supervisor.clone(), workspace.to_owned());
            Rc::new(Guard {
                supervisor,
                workspace,
                client: Mutex::default(),
                last_use: Cell::new(Instant::now()),
            })
        });
        guard.last_use.set(Instant::now());
        guard.clone()
    }
}

impl Guard {
    /// Hands the guard one end of a new call's link.
    pub(crate) async fn join(&self, repository: Option<&Path>, link: OwnedFd) -> Result<(), Fault> {
        let request = ToGuard::Join { repository: repository.map(Path::to_owned) };
        self.send(repository, request, &[link.as_fd()]).await.map(drop)
    }

    pub(crate) async fn ask(&self, repository: Option<&Path>, request: ToGuard) -> Result<Swept, Fault> {
        Ok(if let FromGuard::Swept(swept) = self.send(repository, request, &[]).await? {
            swept
        } else {
            Swept::default()
        })
    }

    pub(crate) async fn begin_restoring(
        &self,
        repository: Option<&Path>,
        known: Vec<Digest>,
    ) -> Result<Restoring, Fault> {
        let unreachable =
            |error: std::io::Error| failed(format!("cannot reach the workspace's guard: {error}"));
        let (ours, theirs) = socket::pair().map_err(unreachable)?;
        self.join(repository, theirs).await?;
        let link = Channel::new(ours, Role::Warden, Role::Guard).into_async().map_err(unreachable)?;
        let (access, workdir) = (WorkspaceAccess::Restores, self.workspace.clone());
        let call = GuardedCall { access, workdir, hide: Vec::new(), granted: Vec::new(), known };
        link.send(GuardRequest::Begin(call), &[]).await.map_err(unreachable)?;
        match link.receive().await.map_err(unreachable)?.0 {
            GuardReply::Failed(problem) => Err(failed(problem)),
            _ => Ok(Restoring(link)),
        }
    }

    /// Every request can be repeated.
    async fn send(
        &self,
        repository: Option<&Path>,
        request: ToGuard,
        link: &[BorrowedFd<'_>],
    ) -> Result<FromGuard, Fault> {
        let mut problem = "the workspace keeps being replaced".to_owned();
        for _ in 0..ATTEMPTS {
            let client = self.connect(repository).await?;
            match client.ask(request.clone(), link).await {
                Ok((FromGuard::Failed(problem), _)) => return Err(failed(problem)),
                Ok((FromGuard::Outdated, _)) => {}
                Ok((answer, _)) => return Ok(answer),
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(failed(error.to_string())),
                Err(error) => problem = error.to_string(),
            }
            client.close();
            client.closed().await;
        }
        Err(failed(problem))
    }

    async fn connect(&self, repository: Option<&Path>) -> Result<Client<ToGuard>, Fault> {
        let mut place = self.client.lock().await;
        if let Some(client) = place.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let client =
            self.supervisor.spawn_guard(self.workspace.clone(), repository.map(Path::to_owned)).await?;
        Ok(place.insert(client).clone())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.client.get_mut().iter().for_each(Client::close);
    }
}

impl Restoring {
    /// `None` if the guard has been lost.
    pub(crate) async fn end(self) -> Option<Swept> {
        self.0.send(GuardRequest::End, &[]).await.ok()?;
        let mut swept = Swept::default();
        loop {
            match self.0.receive().await.ok()?.0 {
                GuardReply::HeldBack(meanwhile) => swept.extend(meanwhile),
                GuardReply::Ended(last) => {
                    swept.extend(last);
                    return Some(swept);
                }
                _ => {}
            }
        }
    }
}
