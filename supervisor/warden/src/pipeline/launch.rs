//! Starts an authorized call. Its workspace gets a checkpoint and its jail is built, and the call is committed to the
//! audit. Only then does anything run.

use std::mem::take;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::network::{HostRule, Network, Proxies, USUAL_PORTS};
use habitat_api::{Code, Fault, JailKind, Time};
use habitat_policy::decision::Authorized;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_policy::secrets::Injection;
use habitat_protocol::call::{Feed, Go, JailPlan, Masked, Plan, Task};
use habitat_protocol::checkpoints::{CallSource, WatchedCall};
use habitat_protocol::message::ToRunner;
use habitat_store::{Batch, Store, tables};
use tokio::sync::MutexGuard;

use super::call::CallInfo;
use super::monitor::{Asking, Monitor, Started};
use crate::admission::{Admission, Slot};
use crate::approvals::{Approvals, Question, Subject};
use crate::audit::{Audit, Entry};
use crate::baselines::{Baselines, Hold};
use crate::caller::Caller;
use crate::conversations::Conversation;
use crate::injections::Injections;
use crate::per_workspace::Lease;
use crate::process::{Process, ProcessFacts};
use crate::runners::{JailPaths, Runner, Runners};
use crate::watchers::{Watched, Watcher, Watchers};

/// What a call belongs to. That decides which slot it takes, what it shares and what ends it.
pub enum CallKind<'a> {
    /// A tool call that its caller waits for.
    Foreground(&'a Conversation),
    /// A tool call that goes on after its result has been returned.
    Background(&'a Conversation),
    /// A hosted server or the browser.
    LongLived { conversation: &'a Conversation, name: &'a str },
    /// `anima run`, with its caller's streams. Only a token's command and `anima agent` have a conversation.
    Run { streams: Vec<OwnedFd>, conversation: Option<&'a Conversation> },
    /// A command of an agent program, with its streams.
    AgentsCommand { streams: Vec<OwnedFd>, conversation: &'a Conversation },
    /// An attempt of a job. An agent shares the `/tmp` of its calls' conversation.
    Job { start: JobStart<'a>, tmp_of: Option<&'a Conversation> },
}

/// What is committed together with a job's call.
pub struct JobStart<'a> {
    pub job: i64,
    pub entry: Entry,
    pub write: WriteJob<'a>,
}

/// Adds the job's row to the batch, given the call's id.
pub type WriteJob<'a> = Box<dyn FnOnce(i64, &mut Batch) + 'a>;

impl<'a> CallKind<'a> {
    /// The conversation whose end also ends the call.
    fn conversation(&self) -> Option<&'a Conversation> {
        match *self {
            Self::Foreground(conversation)
            | Self::Background(conversation)
            | Self::AgentsCommand { conversation, .. }
            | Self::LongLived { conversation, .. } => Some(conversation),
            Self::Run { conversation, .. } => conversation,
            Self::Job { .. } => None,
        }
    }

    fn apply_to(&self, jail: &mut JailPlan) {
        match *self {
            Self::Foreground(conversation)
            | Self::Background(conversation)
            | Self::AgentsCommand { conversation, .. }
            | Self::Job { tmp_of: Some(conversation), .. } => conversation.share_tmp(jail),
            Self::Run { conversation: Some(conversation), .. } if jail.worker.is_some() => {
                conversation.share_tmp(jail)
            }
            Self::LongLived { name, .. } => {
                (jail.profile, jail.called_by) = (home_name(&jail.profile, name), None)
            }
            Self::Run { .. } | Self::Job { tmp_of: None, .. } => {}
        }
        if let Some(program) = jail.program() {
            jail.profile = home_name(&jail.profile, &format!("agent {}", program.name));
        }
    }

    fn job(&self) -> Option<i64> {
        if let Self::Job { start, .. } = self { Some(start.job) } else { None }
    }

    fn source(&self, jail: &JailPlan) -> CallSource {
        match self {
            Self::Job { .. } => CallSource::Session,
            Self::Run { .. } if jail.worker.is_some() => CallSource::Session,
            Self::Run { .. } => CallSource::Command,
            Self::Foreground(_)
            | Self::Background(_)
            | Self::AgentsCommand { .. }
            | Self::LongLived { .. } => CallSource::Tool,
        }
    }

    /// A tool's command joins its conversation's agent program or background processes, so that it can reach their servers.
    fn namespaces_to_join(&self, task: &Task) -> Option<Rc<[OwnedFd]>> {
        match (self, task) {
            (
                Self::Foreground(conversation)
                | Self::Background(conversation)
                | Self::AgentsCommand { conversation, .. },
                Task::Command { .. },
            ) => conversation.namespaces(),
            _ => None,
        }
    }
}

pub struct Launcher {
    store: Rc<Store>,
    audit: Rc<Audit>,
    admission: Rc<Admission>,
    injections: Rc<Injections>,
    runners: Rc<Runners>,
    approvals: Rc<Approvals>,
    baselines: Rc<Baselines>,
    watchers: Rc<Watchers>,
    monitor: Rc<Monitor>,
    proxies: Proxies,
}

impl Launcher {
    #[expect(clippy::too_many_arguments, reason = "it is handed each part that it uses")]
    pub(crate) fn new(
        store: &Rc<Store>,
        audit: &Rc<Audit>,
        admission: &Rc<Admission>,
        injections: &Rc<Injections>,
        runners: &Rc<Runners>,
        approvals: &Rc<Approvals>,
        baselines: &Rc<Baselines>,
        watchers: &Rc<Watchers>,
        monitor: &Rc<Monitor>,
        proxies: Proxies,
    ) -> Rc<Self> {
        Rc::new(Self {
            store: store.clone(),
            audit: audit.clone(),
            admission: admission.clone(),
            injections: injections.clone(),
            runners: runners.clone(),
            approvals: approvals.clone(),
            baselines: baselines.clone(),
            watchers: watchers.clone(),
            monitor: monitor.clone(),
            proxies,
        })
    }

    /// It masks `info.input`.
    pub async fn launch(
        &self,
        authorized: Authorized<PlannedCall>,
        mut kind: CallKind<'_>,
        info: &mut CallInfo,
        caller: &mut Caller,
    ) -> Result<Rc<Process>, Fault> {
        let PlannedCall { request: CallRequest { task, feed, timeout_ms, .. }, mut jail, mut secrets } =
            authorized.into_inner();
        let (conversation, is_background) = (kind.conversation(), matches!(kind, CallKind::Background(_)));
        kind.apply_to(&mut jail);
        jail.conditions = caller.conditions.as_deref().cloned();
        let (_starting, slot) = self.admit(&kind, caller).await?;
        let (source, job, repository) = (kind.source(&jail), kind.job(), jail.repository.clone());
        // A job's agent may lack the workspace, and change it through tools.
        let is_watched =
            jail.has_checkpoints && (task.may_change_workspace(&jail) || source == CallSource::Session);
        let runner = self.runners.take(kind.namespaces_to_join(&task)).await?;

        // Build the jail, and take the checkpoint meanwhile.
        let hold = task.may_change_workspace(&jail).then(|| Hold::new(&self.baselines, JailPaths::of(&jail)));
        self.refuse_beside_another_service(hold.as_ref()).await?;
        let (workspace, limits, takes_input) =
            (jail.workspace.clone(), jail.limits, matches!(feed, Feed::Open(_)));
        let asks_about_hosts = jail.network.asks;
        let may_ask = asks_about_hosts || jail.network.asks_about_pushes && jail.network.reaches_outside();
        let question = may_ask.then(|| info.question(&self.audit.key, &workspace));
        if let Some(question) = question.as_ref().filter(|_| asks_about_hosts) {
            self.open_allowed_ports(question, &mut jail.network).await?;
        }
        let has_masks =
            secrets.roles.iter().any(|role| role.masked != Masked::No) || !secrets.templates.is_empty();
        let plan = Plan {
            proxies: if jail.network.reaches_outside() { self.proxies.clone() } else { Proxies::default() },
            is_joined: is_background || jail.program().is_some(),
            jail,
            task,
            input: has_masks.then(|| info.input.clone()),
            secrets: take(&mut secrets.roles),
            templates: take(&mut secrets.templates),
            feed,
            timeout_ms,
        };
        let streams = match &mut kind {
            CallKind::Run { streams, .. } | CallKind::AgentsCommand { streams, .. } => take(streams),
            _ => Vec::new(),
        };
        let checkpoint = async {
            if is_watched {
                self.checkpoint(&workspace, repository, caller).await.map(Some)
            } else {
                Ok(None)
            }
        };
        let prepare = self.runners.prepare(&runner, plan, streams, take(&mut secrets.wanted));
        let (prepared, watcher) = tokio::join!(biased; prepare, checkpoint);
        let ((prepared, mut namespaces), watcher) = (prepared?, watcher?);
        let agent_socket = (namespaces.len() > 2).then(|| namespaces.pop()).flatten();
        let Runner { channel, secret_channel } = runner;
        let masked_runner = self.injections.subscribe(&workspace, secret_channel, take(&mut secrets.masked));
        if secrets.generation != self.injections.generation() {
            self.injections.bring_up_to_date(&masked_runner).await?;
        }
        if let Some(masked) = prepared.masked_input {
            info.input = masked;
        }
        let is_closed = conversation.is_some_and(Conversation::is_closed);
        if caller.has_gone() || is_closed || !caller.tell_begun(self.audit.begun(None)).await {
            return Err(given_up());
        }

        self.refuse_beside_another_service(hold.as_ref()).await?;

        // Record it.
        let call_id = self
            .commit(info.entry(&secrets.items), kind, &workspace, &secrets.first_uses, hold.as_ref())
            .await?;

        // Start it.
        let conversation_id = info.origin.conversation.clone();
        let call =
            WatchedCall { id: call_id, began: Time::now(), source, conversation: conversation_id, job };
        let watched =
            if let Some(watcher) = watcher { Some(Watched::start(watcher, call).await) } else { None };
        let go = Go { call_id, tool: info.tool.clone(), has_spares: self.runners.pool.has_spares() };
        caller.tell_begun(self.audit.begun(Some(call_id))).await;
        let _the_monitor_notices = channel.send(ToRunner::Go(go), &[]).await;

        let label =
            info.input.0["command"].as_str().map_or(info.tool.clone(), |command| format!("{command:.200}"));
        let asking = question.map(|question| {
            let (arguments, call_id) = (Question::shown(&info.input), Some(call_id));
            Asking {
                question: Question { arguments, items: secrets.items, call_id, ..question },
                asks_about_hosts,
            }
        });
        let facts =
            ProcessFacts { id: call_id, workspace, label, limits, timeout_ms, takes_input, is_background };
        let process = self
            .monitor
            .follow(facts, Started { channel, slot, namespaces, hold, watched, masked_runner, asking });
        process.agent_socket.set(agent_socket);
        conversation.inspect(|conversation| conversation.adopt(&process));
        Ok(process)
    }

    /// The reduced jail's guard would take what the other's call has planted for the owner's. It looks as the jail is built,
    /// so this is asked before and after that.
    async fn refuse_beside_another_service(&self, hold: Option<&Hold>) -> Result<(), Fault> {
        match hold.filter(|_| self.monitor.machine.jail != Some(JailKind::Full)) {
            Some(hold) => hold.ensure_no_other_service().await,
            None => Ok(()),
        }
    }

    /// Nothing that can change the workspace may start unless this has succeeded.
    pub(crate) async fn checkpoint(
        &self,
        workspace: &Path,
        repository: Option<PathBuf>,
        caller: &mut Caller,
    ) -> Result<Lease<Watcher>, Fault> {
        self.watchers.checkpoint(workspace, repository, caller).await
    }

    /// A background process also gets a lock, so that those of one conversation start one by one and share a loopback.
    async fn admit<'a>(
        &self,
        kind: &CallKind<'a>,
        caller: &mut Caller,
    ) -> Result<(Option<MutexGuard<'a, ()>>, Slot), Fault> {
        match *kind {
            CallKind::LongLived { .. } => Ok((None, self.admission.long_lived()?)),
            CallKind::Background(conversation) => {
                let starting = conversation.starting.lock().await;
                Ok((Some(starting), self.admission.background(conversation.count_running_in_background())?))
            }
            CallKind::Foreground(_)
            | CallKind::Run { .. }
            | CallKind::AgentsCommand { .. }
            | CallKind::Job { .. } => {
                let slot =
                    caller.queue(self.admission.foreground(), || self.admission.reason_to_wait()).await;
                Ok((None, slot.ok_or_else(given_up)??))
            }
        }
    }

    /// One transaction has the call's entry, its first injections, its hold and, for a job, the job's start.
    async fn commit(
        &self,
        mut entry: Entry,
        kind: CallKind<'_>,
        workspace: &Path,
        first_uses: &[Injection],
        hold: Option<&Hold>,
    ) -> Result<i64, Fault> {
        let (mut entries, mut write_job) = (Vec::new(), None);
        if let CallKind::Job { start, .. } = kind {
            entry.facts["job"] = start.job.into();
            entries.push(start.entry);
            write_job = Some(start.write);
        }
        let is_job = write_job.is_some();
        entries.push(entry);
        let also = |call_id, batch: &mut Batch| {
            write_job.into_iter().for_each(|write| write(call_id, batch));
            for Injection { item, version, field } in first_uses {
                tables::injections::insert(workspace, *item, *version, field, batch);
            }
            hold.inspect(|hold| hold.store(call_id, batch));
        };
        let call_id = self.audit.append(entries, also).await?;
        if is_job {
            // After a power cut the job must not be found queued, and run again.
            self.store.sync().await?;
        }
        if !first_uses.is_empty() {
            self.injections.announce().await?;
        }
        Ok(call_id)
    }

    /// A running call can ask about a host only on the usual ports. What the owner has allowed on others is opened now.
    async fn open_allowed_ports(&self, question: &Question, network: &mut Network) -> Result<(), Fault> {
        for host in self.approvals.hosts_allowed_to(question).await? {
            let about_it = Question { subject: Subject::Host(host.clone()), ..question.clone() };
            if !USUAL_PORTS.contains(&host.port)
                && network.deciding(&host).is_empty()
                && self.approvals.use_answer(&about_it).await?
            {
                network.rules.push(HostRule::whole(host, "the owner approved it"));
            }
        }
        Ok(())
    }
}

/// A long-lived call or an agent program has a private home of its own, so that commands can neither read it nor plant anything in it.
pub fn home_name(profile: &str, long_lived: &str) -> String {
    format!("{profile} {long_lived}")
}

fn given_up() -> Fault {
    Code::Unavailable.because("the call was given up before it started")
}
