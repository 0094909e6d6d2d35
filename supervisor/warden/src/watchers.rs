//! The watchers of the workspaces in use. Each is started when it is first needed, and again if it has ended.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::progress::Progress;
use habitat_api::{Code, Fault, NO_CHANGES};
use habitat_policy::faults::failed;
use habitat_protocol::checkpoints::{Detail, Selection, WatchedCall};
use habitat_protocol::client::Client;
use habitat_protocol::message::{FromWatcher, ToWatcher};
use tokio::sync::{Mutex, watch};

use crate::caller::Caller;
use crate::per_workspace::{Lease, PerWorkspace};
use crate::supervisor::Supervisor;

const ATTEMPTS: usize = 3;

pub struct Watchers {
    supervisor: Rc<Supervisor>,
    by_workspace: PerWorkspace<Watcher>,
}

pub struct Watcher {
    supervisor: Rc<Supervisor>,
    pub workspace: PathBuf,
    repository: RefCell<Option<PathBuf>>,
    client: Mutex<Option<Client<ToWatcher>>>,
    /// A new process is told of these first.
    running: RefCell<Vec<WatchedCall>>,
}

/// A call whose changes its watcher records.
pub struct Watched {
    watcher: Lease<Watcher>,
    pub call: WatchedCall,
}

impl Watchers {
    pub(crate) fn new(supervisor: &Rc<Supervisor>) -> Rc<Self> {
        Rc::new(Self { supervisor: supervisor.clone(), by_workspace: PerWorkspace::new() })
    }

    pub(crate) fn of(&self, workspace: &Path) -> Lease<Watcher> {
        self.by_workspace.lease(workspace, || Watcher {
            supervisor: self.supervisor.clone(),
            workspace: workspace.to_owned(),
            repository: RefCell::default(),
            client: Mutex::default(),
            running: RefCell::default(),
        })
    }

    /// Returns once the workspace's present state can be restored. A call must not start if this fails.
    pub(crate) async fn checkpoint(
        &self,
        workspace: &Path,
        repository: Option<PathBuf>,
        caller: &mut Caller,
    ) -> Result<Lease<Watcher>, Fault> {
        let watcher = self.of(workspace);
        watcher.repository.replace(repository.clone());
        match watcher.ask_for(caller, ToWatcher::Checkpoint { repository }).await {
            Ok(_) => Ok(watcher),
            Err(fault) if caller.has_gone() => Err(fault),
            Err(fault) => Err(failed(format!(
                "the call was not run, because the workspace cannot be checkpointed: {fault}; \
                 `anima workspace clean` frees the space of old checkpoints, and `checkpoints: false` in the profile \
                 runs calls without undo"
            ))),
        }
    }
}

impl Watcher {
    /// As [`Self::ask`], and passes the watcher's progress on to the caller.
    pub(crate) async fn ask_for(
        &self,
        caller: &mut Caller,
        request: ToWatcher,
    ) -> Result<FromWatcher, Fault> {
        let progress = watch::Sender::default();
        let answer = caller.with_progress(self.ask(request, &progress), progress.subscribe()).await;
        answer.ok_or_else(|| Code::Unavailable.because("the request was given up"))?
    }

    async fn ask(
        &self,
        request: ToWatcher,
        progress: &watch::Sender<Progress>,
    ) -> Result<FromWatcher, Fault> {
        let is_repeatable = !matches!(&request, ToWatcher::Restore(restore) if !restore.dry_run);
        let mut problem = "the workspace keeps being replaced".to_owned();
        for _ in 0..ATTEMPTS {
            let client = self.connect().await?;
            let error = match client.ask_watched(request.clone(), &[], progress).await {
                Ok((FromWatcher::Failed(problem), _)) => return Err(failed(problem)),
                Ok((FromWatcher::Outdated, _)) => None,
                Ok((answer, _)) => return Ok(answer),
                Err(error) => Some(error),
            };
            client.close();
            client.closed().await;
            match error {
                Some(error) if !is_repeatable => {
                    return Err(failed(format!(
                        "{error} in the middle; nothing is lost, and repeating the command finishes it"
                    )));
                }
                Some(error) if error.kind() == ErrorKind::TimedOut => return Err(failed(error.to_string())),
                Some(error) => problem = error.to_string(),
                None => {}
            }
        }
        Err(failed(problem))
    }

    async fn connect(&self) -> Result<Client<ToWatcher>, Fault> {
        let mut place = self.client.lock().await;
        if let Some(client) = place.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let repository = self.repository.borrow().clone();
        let client = place.insert(self.supervisor.spawn_watcher(self.workspace.clone(), repository).await?);
        for call in self.running.clone().into_inner() {
            let _the_request_fails_too = client.tell(ToWatcher::Started(call)).await;
        }
        Ok(client.clone())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.client.get_mut().iter().for_each(Client::close);
    }
}

impl Watched {
    /// Call it before the call can change anything.
    pub(crate) async fn start(watcher: Lease<Watcher>, call: WatchedCall) -> Self {
        watcher.running.borrow_mut().push(call.clone());
        if let Some(client) = &*watcher.client.lock().await {
            let _its_successor_is_told = client.tell(ToWatcher::Started(call.clone())).await;
        }
        Self { watcher, call }
    }

    /// Gives a warning for each change that undo cannot take back. Whatever changes after this has returned is not the call's.
    pub(crate) async fn end(&self, held_back: &[PathBuf]) -> Vec<String> {
        let held_back = held_back.to_vec();
        let answer = self
            .watcher
            .ask(ToWatcher::Ended { call: self.call.id, held_back }, &watch::Sender::default())
            .await;
        self.watcher.running.borrow_mut().retain(|call| *call != self.call);
        match answer {
            Ok(FromWatcher::Uncovered(warnings)) => warnings,
            Ok(_) => Vec::new(),
            Err(fault) => vec![format!("what this call has changed could not be recorded yet: {fault}")],
        }
    }

    /// The line that ends an agent session or a job: what has changed, and how to see or undo it.
    pub(crate) async fn closing_line(&self) -> Option<String> {
        let WatchedCall { id, began, .. } = self.call;
        let selection = Selection { call: Some(id), since: Some(began), ..Selection::default() };
        let answer =
            self.watcher.ask(ToWatcher::Show(selection, Detail::Summary), &watch::Sender::default()).await;
        let Ok(FromWatcher::Shown(changes)) = answer else { return None };
        Some(match changes.summary.as_str() {
            "" => NO_CHANGES.to_owned(),
            summary => format!(
                "changes: {summary}; `anima changes {id}` shows them, and `anima undo {id}` takes them back"
            ),
        })
    }
}
