//! Undo and redo. The audit has each as a call, and it is guarded as a call is: a checkpoint may hold a file that one call
//! had planted while another ran, and that file must not come back unasked.

use habitat_api::{Code, Fault, HeldBack, Json, RedoChanges, Restored, UndoChanges};
use habitat_policy::principal::Principal;
use habitat_protocol::checkpoints::{Restore, Selection};
use habitat_protocol::client::wrong_answer;
use habitat_protocol::message::{FromWatcher, ToWatcher};
use serde_json::json;
use std::path::PathBuf;
use tokio::time::Instant;

use super::{Target, WorkspaceChanges, texts_of};
use crate::audit::Entry;
use crate::baselines::Hold;
use crate::caller::Caller;
use crate::pipeline::CallInfo;
use crate::runners::JailPaths;

impl WorkspaceChanges {
    pub async fn undo(&self, who: &Principal, undo: UndoChanges, caller: Caller) -> Result<Restored, Fault> {
        let input = Json::of(&undo);
        let UndoChanges { workspace, call, since, conversation_id: conversation, job, paths, dry_run, force } =
            undo;
        let mut selection = Selection { call, since, conversation, job, paths };
        let target = self.target(who, workspace, &mut selection).await?;
        self.restore(&target, Restore { undo: Some(selection), dry_run, force }, input, caller).await
    }

    pub async fn redo(&self, who: &Principal, redo: RedoChanges, caller: Caller) -> Result<Restored, Fault> {
        let target = self.target(who, redo.workspace.clone(), &mut Selection::default()).await?;
        self.restore(
            &target,
            Restore { undo: None, dry_run: redo.dry_run, force: false },
            Json::of(&redo),
            caller,
        )
        .await
    }

    async fn restore(
        &self,
        target: &Target,
        request: Restore,
        input: Json,
        mut caller: Caller,
    ) -> Result<Restored, Fault> {
        let (mut restored, repository) =
            ask(target, Restore { dry_run: true, ..request.clone() }, &mut caller).await?;
        if restored.changes.to.is_none() {
            return Err(Code::NotFound.because(match request.undo {
                Some(selection) if selection.names_calls() => {
                    "nothing to undo: these calls have changed nothing that is not undone"
                }
                Some(_) => "nothing to undo in this workspace",
                None => "nothing to redo in this workspace",
            }));
        }
        if !request.dry_run {
            restored = self.restore_guarded(target, request, input, repository).await?;
        }
        restored.changes.workspace = target.watcher.workspace.to_string_lossy().into_owned();
        let left = restored.left.iter_mut().map(|left| &mut left.path);
        self.mask(target, texts_of(&mut restored.changes).chain(left).collect()).await?;
        Ok(restored)
    }

    async fn restore_guarded(
        &self,
        target: &Target,
        request: Restore,
        input: Json,
        repository: Option<PathBuf>,
    ) -> Result<Restored, Fault> {
        let (who, workspace, started) = (&target.who, &target.watcher.workspace, Instant::now());
        let profiles = self.profiles.load().await?;
        let profile = profiles.for_workspace(&who.context);
        let site = JailPaths {
            owner_home: who.context.owner_home.clone(),
            workspace: workspace.clone(),
            repository,
            workdir: workspace.clone(),
            profile: profile.name.clone(),
        };
        let hold = Hold::new(&self.baselines, site);
        let restoring = hold.begin_restoring().await?;
        let input = self.recorder.mask(who, profile, &Json::default(), input).await?;
        let info =
            CallInfo::new(who, &profile.name, if request.undo.is_some() { "undo" } else { "redo" }, input);
        let id = self.audit.append(vec![info.entry(&[])], |id, batch| hold.store(id, batch)).await?;

        self.audit.open_call(id);
        // It is finished and swept even if its caller goes.
        let (_present, mut caller) = Caller::pair();
        let restored = ask(target, request, &mut caller).await.map(|(restored, _)| restored);
        let swept = match restoring.end().await {
            Some(swept) => swept,
            None => hold.sweep_after(id).await,
        };
        let mut warnings = swept.failures.clone();
        let entries = |held_back: Vec<HeldBack>, warning| {
            warnings.extend(held_back.iter().map(ToString::to_string).chain(warning));
            let status = if restored.as_ref().is_ok_and(|restored| restored.complete) {
                "succeeded"
            } else {
                "failed"
            };
            let facts = json!({ "status": status, "duration_ms": started.elapsed().as_millis() as u64, "held_back": held_back.len() });
            let result = match &restored {
                Ok(Restored { changes, left, .. }) => {
                    json!({ "status": status, "calls": changes.calls, "restored": changes.summary, "left": left.len(), "held_back": held_back })
                }
                Err(fault) => json!({ "status": status, "error": fault.message, "held_back": held_back }),
            };
            vec![Entry::part("finished", id).facts(facts).payload(result.to_string())]
        };
        if let Err(fault) = self.baselines.finish_call(id, Some(hold), Some(swept), entries).await {
            warnings.push(format!("its end could not be recorded: {fault}"));
        }
        self.audit.close_call(id);
        restored.map(|restored| Restored { warnings, ..restored })
    }
}

/// Also gives the workspace's outside git folder.
async fn ask(
    target: &Target,
    request: Restore,
    caller: &mut Caller,
) -> Result<(Restored, Option<PathBuf>), Fault> {
    match target.watcher.ask_for(caller, ToWatcher::Restore(request)).await? {
        FromWatcher::Restored { restored, repository } => Ok((*restored, repository)),
        _ => Err(wrong_answer()),
    }
}
