//! The owner's view of what calls have changed. The workspace's watcher has the answers.

mod restore;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::{Changes, ChangingCall, Code, Fault, GetChanges, Json, List, ListAudit, ListChanges};
use habitat_policy::faults::failed;
use habitat_policy::jail::is_plain_absolute;
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_protocol::checkpoints::{Detail, Selection};
use habitat_protocol::client::wrong_answer;
use habitat_protocol::home::check_workspace;
use habitat_protocol::message::{FromWatcher, ToWatcher};
use serde_json::json;

use crate::audit::Audit;
use crate::baselines::Baselines;
use crate::caller::Caller;
use crate::per_workspace::Lease;
use crate::pipeline::Recorder;
use crate::profile_files::ProfileFiles;
use crate::watchers::{Watcher, Watchers};

pub struct WorkspaceChanges {
    machine: Rc<Machine>,
    audit: Rc<Audit>,
    profiles: Rc<ProfileFiles>,
    recorder: Rc<Recorder>,
    baselines: Rc<Baselines>,
    watchers: Rc<Watchers>,
}

/// A request's workspace.
struct Target {
    watcher: Lease<Watcher>,
    /// The caller, as if it worked there.
    who: Principal,
}

impl WorkspaceChanges {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        audit: &Rc<Audit>,
        profiles: &Rc<ProfileFiles>,
        recorder: &Rc<Recorder>,
        baselines: &Rc<Baselines>,
        watchers: &Rc<Watchers>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            audit: audit.clone(),
            profiles: profiles.clone(),
            recorder: recorder.clone(),
            baselines: baselines.clone(),
            watchers: watchers.clone(),
        })
    }

    pub async fn list(
        &self,
        who: &Principal,
        list: ListChanges,
        mut caller: Caller,
    ) -> Result<List<ChangingCall>, Fault> {
        let ListChanges { workspace, since, conversation_id: conversation, job } = list;
        let mut selection = Selection { since, conversation, job, ..Selection::default() };
        let target = self.target(who, workspace, &mut selection).await?;
        let FromWatcher::Listed(mut items) =
            target.watcher.ask_for(&mut caller, ToWatcher::List(selection)).await?
        else {
            return Err(wrong_answer());
        };
        let records = self.audit.records_among(who, items.iter().map(|item| item.call_id).collect()).await?;
        for item in &mut items {
            // After a restore, the audit may have another call under this id.
            let record = records.iter().find(|record| record.id == item.call_id && record.at <= item.at);
            item.command = record.and_then(|record| {
                record.command.clone().or(record.facts.0["tool"].as_str().map(str::to_owned))
            });
        }
        Ok(List { items })
    }

    pub async fn get(&self, who: &Principal, get: GetChanges, mut caller: Caller) -> Result<Changes, Fault> {
        let GetChanges { workspace, call, since, conversation_id: conversation, job, path, patch, offset } =
            get;
        let mut selection = Selection { call, since, conversation, job, paths: Vec::from_iter(path) };
        let target = self.target(who, workspace, &mut selection).await?;
        let detail = match patch {
            true => Detail::Diffs { offset, hide: self.profiles.load().await?.all_hidden() },
            false => Detail::Paths { offset },
        };
        let FromWatcher::Shown(mut changes) =
            target.watcher.ask_for(&mut caller, ToWatcher::Show(selection, detail)).await?
        else {
            return Err(wrong_answer());
        };
        changes.workspace = target.watcher.workspace.to_string_lossy().into_owned();
        self.mask(&target, texts_of(&mut changes).collect()).await?;
        Ok(*changes)
    }

    /// The workspace that is named, or else that of the chosen calls, or else the caller's.
    async fn target(
        &self,
        who: &Principal,
        named: Option<String>,
        selection: &mut Selection,
    ) -> Result<Target, Fault> {
        if !who.speaks_for_the_owner() {
            return Err(Code::ScopeForbidden.because(
                "checkpoints are the owner's alone; use a token that was made with `--subject-id 1`",
            ));
        }
        let record = match (selection.call, selection.job, &selection.conversation) {
            (Some(id), ..) => Some(self.audit.find_record(who, id).await?),
            (None, None, None) => None,
            (None, job, conversation) => {
                let first = ListAudit {
                    limit: Some(1),
                    job,
                    conversation_id: conversation.clone(),
                    ..ListAudit::default()
                };
                let record = self.audit.list(who, first).await?.items.pop();
                Some(
                    record
                        .ok_or_else(|| Code::NotFound.because("the audit has no such job or conversation"))?,
                )
            }
        };
        // After a restore, the checkpoints may have an earlier call under the same id.
        selection.since = selection.since.max(record.as_ref().map(|record| record.at));
        let workspace = match named.or(record.and_then(|record| record.workspace)) {
            Some(path) => PathBuf::from(path),
            None => who.workspace()?.to_owned(),
        };
        if !is_plain_absolute(&workspace) {
            return Err(Code::InvalidRequest.because("`workspace` must be an absolute path without `..`"));
        }
        check_workspace(&workspace, &who.context.owner_home, &self.machine.home)
            .map_err(|problem| Code::InvalidRequest.because(problem))?;
        let mut who = who.clone();
        if who.context.workspace.as_deref() != Some(Path::new(&workspace)) {
            (who.context.workspace, who.context.repository) = (Some(workspace.clone()), None);
        }
        Ok(Target { watcher: self.watchers.of(&workspace), who })
    }

    /// Masks the vault's values that the workspace's calls have had.
    async fn mask(&self, Target { who, .. }: &Target, texts: Vec<&mut String>) -> Result<(), Fault> {
        let profiles = self.profiles.load().await?;
        let profile = profiles.for_workspace(&who.context);
        let Json(masked) = self.recorder.mask(who, profile, &Json::default(), Json(json!(texts))).await?;
        let masked =
            serde_json::from_value::<Vec<String>>(masked).ok().filter(|masked| masked.len() == texts.len());
        let masked = masked.ok_or_else(|| failed("the changes could not be masked"))?;
        texts.into_iter().zip(masked).for_each(|(text, masked)| *text = masked);
        Ok(())
    }
}

fn texts_of(changes: &mut Changes) -> impl Iterator<Item = &mut String> {
    changes
        .items
        .iter_mut()
        .flat_map(|item| [Some(&mut item.path), item.detail.as_mut(), item.diff.as_mut()])
        .flatten()
}
