//! The guards of the workspaces in use. Each is started when it is first needed, and again if it has ended.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::Fault;
use habitat_policy::faults::failed;
use habitat_protocol::call::Swept;
use habitat_protocol::channel::{AsyncChannel, Channel};
use habitat_protocol::client::Client;
use habitat_protocol::guard::{GuardedCall, WorkspaceAccess};
use habitat_protocol::message::{FromGuard, GuardReply, GuardRequest, ToGuard};
use habitat_protocol::role::Role;
use habitat_protocol::socket;
use habitat_store::{Store, tables};
use tokio::sync::Mutex;

use crate::per_workspace::{Lease, PerWorkspace};
use crate::supervisor::Supervisor;

const ATTEMPTS: usize = 3;
/// A guard is told only this many of the newest digests, so that its start does not slow with a workspace's age.
const MAX_KNOWN: i64 = 2048;

pub struct Guards {
    store: Rc<Store>,
    supervisor: Rc<Supervisor>,
    by_workspace: PerWorkspace<Guard>,
}

pub struct Guard {
    store: Rc<Store>,
    supervisor: Rc<Supervisor>,
    workspace: PathBuf,
    process: Mutex<Option<Rc<GuardProcess>>>,
}

struct GuardProcess {
    client: Client<ToGuard>,
    has_known_content: Cell<bool>,
}

/// An undo or a redo, whose writes the guard judges as it would a call's.
pub struct Restoring(AsyncChannel<GuardRequest>);

impl Guards {
    pub(crate) fn new(store: &Rc<Store>, supervisor: &Rc<Supervisor>) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            supervisor: supervisor.clone(),
            by_workspace: PerWorkspace::new(),
        })
    }

    pub(crate) fn of(&self, workspace: &Path) -> Lease<Guard> {
        self.by_workspace.lease(workspace, || Guard {
            store: self.store.clone(),
            supervisor: self.supervisor.clone(),
            workspace: workspace.to_owned(),
            process: Mutex::default(),
        })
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

    pub(crate) async fn begin_restoring(&self, repository: Option<&Path>) -> Result<Restoring, Fault> {
        let unreachable = |error: io::Error| failed(format!("cannot reach the workspace's guard: {error}"));
        let (ours, theirs) = socket::pair().map_err(unreachable)?;
        self.join(repository, theirs).await?;
        let link = Channel::new(ours, Role::Warden, Role::Guard).into_async().map_err(unreachable)?;
        let (access, workdir) = (WorkspaceAccess::Restores, self.workspace.clone());
        let call = GuardedCall { access, workdir, hide: Vec::new(), granted: Vec::new() };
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
            let process = self.connect(repository).await?;
            match self.exchange(&process, request.clone(), link).await {
                Ok(FromGuard::Failed(problem)) => return Err(failed(problem)),
                Ok(FromGuard::Outdated) => {}
                Ok(answer) => return Ok(answer),
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(failed(error.to_string())),
                Err(error) => problem = error.to_string(),
            }
            process.client.close();
            process.client.closed().await;
        }
        Err(failed(problem))
    }

    /// A new guard is first told the workspace's known content. While the store is away it goes without, and so holds
    /// back more, which is safe.
    async fn exchange(
        &self,
        process: &GuardProcess,
        request: ToGuard,
        link: &[BorrowedFd<'_>],
    ) -> io::Result<FromGuard> {
        if !process.has_known_content.get()
            && let Ok(known) = tables::held_back::known_content(&self.store, &self.workspace, MAX_KNOWN).await
        {
            match process.client.ask(ToGuard::Known(known), &[]).await?.0 {
                FromGuard::Done => process.has_known_content.set(true),
                refusal => return Ok(refusal),
            }
        }
        Ok(process.client.ask(request, link).await?.0)
    }

    async fn connect(&self, repository: Option<&Path>) -> Result<Rc<GuardProcess>, Fault> {
        let mut place = self.process.lock().await;
        if let Some(process) = place.as_ref().filter(|process| !process.client.is_closed()) {
            return Ok(process.clone());
        }
        let client =
            self.supervisor.spawn_guard(self.workspace.clone(), repository.map(Path::to_owned)).await?;
        Ok(place.insert(Rc::new(GuardProcess { client, has_known_content: Cell::new(false) })).clone())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.process.get_mut().iter().for_each(|process| process.client.close());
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
