//! Gives a call to a runner, and commits it before it starts.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::network::Proxies;
use habitat_api::{Code, Fault, Json, Wanted};
use habitat_protocol::call::{
    End, Feed, Go, JailPlan, Masked, Outcome, Plan, Prepared, Snapshot, Task, Template,
};
use habitat_protocol::message::Message;
use serde_json::json;
use tokio::time::timeout;

use super::process::{Facts, Held, Process};
use super::{Asked, Launch};
use crate::approvals::Question;
use crate::audit::Entry;
use crate::baselines::{Hold, Site};
use crate::connections::Caller;
use crate::faults::{blocked, failed};
use crate::injections;
use crate::pool::Runner;
use crate::principal::Principal;
use crate::profiles::Profile;
use crate::refusals::{self, Places};
use crate::warden::Warden;

/// A jail takes about a millisecond to finish, unless a file system hangs.
const PATIENCE: Duration = Duration::from_secs(30);

impl Warden {
    pub(super) async fn launch(
        self: &Rc<Self>,
        asked: &mut Asked,
        launch: Launch,
        caller: &mut Caller,
    ) -> Result<Rc<Process>, Fault> {
        let Launch {
            mut jail,
            task,
            feed,
            timeout_ms,
            mut secrets,
            callers_streams,
            conversation,
            is_background,
            beginning,
        } = launch;
        if !secrets.unapproved.is_empty() {
            return Err(blocked("the vault or the profile changed while the owner was asked; call again"));
        }
        self.refuse_destructive_command(&task, &jail)?;
        self.complete_network(&mut jail.network, &task, &mut secrets)?;
        let gone = || Code::Unavailable.because("the call was given up before it started");
        let background = conversation.as_ref().filter(|_| is_background);
        let is_long_lived = jail.driver.is_some() && conversation.is_some();
        let (_starting, slot) = match background {
            _ if is_long_lived => (None, self.admission.long_lived()?),
            Some(conversation) => {
                (Some(conversation.starting.lock().await), self.admission.background(conversation)?)
            }
            None => {
                let slot =
                    caller.queue(self.admission.foreground(), || self.admission.reason_to_wait()).await;
                (None, slot.ok_or_else(gone)??)
            }
        };
        jail.conditions = caller.conditions.as_deref().cloned();
        let is_command = matches!(task, Task::Command { .. });
        let runner = match conversation
            .as_ref()
            .filter(|_| is_command && !is_long_lived)
            .and_then(|conversation| conversation.namespaces())
        {
            Some(namespaces) => self.pool.take_joining(&self.supervisor, &namespaces).await?,
            None => self.pool.take().await?,
        };

        let hold = task.is_guarded(&jail).then(|| Hold::new(self, Site::of(&jail)));
        let (workspace, limits, takes_input) =
            (jail.workspace.clone(), jail.limits, matches!(feed, Feed::Open(_)));
        let question = jail.network.asks.then(|| self.question(asked, &workspace));
        if let Some(question) = &question {
            self.open_allowed_ports(question, &mut jail.network).await?;
        }
        let has_masks =
            secrets.roles.iter().any(|role| role.masked != Masked::No) || !secrets.templates.is_empty();
        let input = has_masks.then(|| asked.input.clone());
        let masked = std::mem::take(&mut secrets.masked);
        let proxies = if jail.network.leads_out() { self.boot.proxies.clone() } else { Proxies::default() };
        let plan = Plan {
            jail,
            task,
            input,
            secrets: std::mem::take(&mut secrets.roles),
            templates: std::mem::take(&mut secrets.templates),
            feed,
            timeout_ms,
            proxies,
        };
        let wanted = std::mem::take(&mut secrets.wanted);
        let (prepared, namespaces) = self.prepare(&runner, plan, callers_streams, wanted).await?;
        let Runner { channel, secret_channel } = runner;
        let listener = self.injections.listen(&workspace, secret_channel, masked);
        if secrets.generation != self.injections.generation() {
            self.bring_up_to_date(&listener).await?;
        }
        if let Some(masked) = prepared.masked_input {
            asked.input = masked;
        }
        let is_closed = conversation.as_ref().is_some_and(|conversation| conversation.is_closed());
        if caller.has_gone() || is_closed || !caller.tell_begun(self.begun(None)).await {
            return Err(gone());
        }

        if let Some(hold) = &hold {
            hold.adopt_from_peers(&prepared.snapshots).await?;
            hold.extend(prepared.snapshots);
        }
        let (mut entry, mut entries) = (asked.entry(&secrets.items), Vec::new());
        let write_job = beginning.map(|beginning| {
            entry.facts["job"] = beginning.job.into();
            entries.push(beginning.entry);
            beginning.write
        });
        let is_a_jobs = write_job.is_some();
        entries.push(entry);
        let also = |call_id, batch: &mut _| {
            write_job.into_iter().for_each(|write| write(call_id, batch));
            injections::remember(&workspace, &secrets.first_uses, batch);
            hold.as_ref().inspect(|hold| hold.store(call_id, batch));
        };
        let call_id = self.audit.append(entries, also).await?;
        if is_a_jobs {
            // After a power cut it must not be found queued, and run again.
            self.store.sync().await?;
        }
        if !secrets.first_uses.is_empty() {
            self.announce_injection().await?;
        }
        let baseline = hold.as_ref().map(Hold::snapshots).unwrap_or_default();
        let go = Go { call_id, tool: asked.tool.clone(), baseline, has_spares: self.pool.has_spares() };
        caller.tell_begun(self.begun(Some(call_id))).await;
        let _noticed_as_it_is_followed = channel.send(Message::Go(go), &[]).await;

        let label =
            asked.input.0["command"].as_str().map_or(asked.tool.clone(), |command| format!("{command:.200}"));
        let question = question.map(|question| Question {
            arguments: Question::shown(&asked.input),
            items: secrets.items,
            call_id: Some(call_id),
            ..question
        });
        let facts =
            Facts { id: call_id, question, workspace, label, limits, timeout_ms, takes_input, is_background };
        let held = Held { slot, namespaces, hold, listener };
        let process = self.follow(facts, channel, held);
        conversation.as_ref().inspect(|conversation| conversation.adopt(&process));
        Ok(process)
    }

    /// Records a call that `fault` keeps from running, and gives its id.
    pub(super) async fn record_fault(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &mut Asked,
        fault: &Fault,
    ) -> Result<i64, Fault> {
        self.record_unrun(who, profile, asked, fault.status.into(), &fault.message).await
    }

    /// What cannot be masked is left out.
    pub async fn record_unrun(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &mut Asked,
        status: &str,
        reason: &str,
    ) -> Result<i64, Fault> {
        let Json(mut both) = self
            .mask(who, profile, asked, Json(json!([asked.input.0, reason])))
            .await
            .unwrap_or_else(|fault| Json(json!([null, format!("the input could not be masked: {fault}")])));
        asked.input = Json(both[0].take());
        self.record_whole(asked, status, json!({ "error": both[1] })).await
    }

    /// Has a runner mask `text` as it would for this call, without a jail.
    pub async fn mask(
        &self,
        who: &Principal,
        profile: &Profile,
        asked: &Asked,
        text: Json,
    ) -> Result<Json, Fault> {
        let named: Vec<_> = serde_json::from_value(asked.input.0["secrets"].clone()).unwrap_or_default();
        let secrets = self.secrets_to_mask(who, profile, &named).await?;
        if secrets.wanted.is_empty() {
            return Ok(text);
        }
        let plan = Plan {
            input: Some(text),
            secrets: secrets.roles,
            ..plan_for(JailPlan::default(), Task::MaskInput)
        };
        let (prepared, _) = self.prepare(&self.pool.take().await?, plan, Vec::new(), secrets.wanted).await?;
        prepared.masked_input.ok_or_else(runner_lost)
    }

    /// Records a call that the warden has carried out by itself.
    pub(super) async fn record_whole(
        &self,
        asked: &Asked,
        status: &str,
        result: serde_json::Value,
    ) -> Result<i64, Fault> {
        let call_id = self.audit.append(vec![asked.entry(&[])], |_, _| {}).await?;
        let end =
            Entry::part("finished", call_id).facts(json!({ "status": status })).payload(result.to_string());
        self.audit.append(vec![end], |_, _| {}).await.map(|_| call_id)
    }

    /// Has a jail do something for the warden itself. It runs no command, so it is no call.
    pub async fn run_maintenance(
        &self,
        jail: JailPlan,
        task: Task,
        baseline: Vec<Snapshot>,
    ) -> Result<Outcome, Fault> {
        let runner = self.pool.take().await?;
        self.prepare(&runner, plan_for(jail, task), Vec::new(), Vec::new()).await?;
        let channel = runner.channel;
        let go = Message::Go(Go { call_id: 0, tool: "maintenance".to_owned(), baseline, has_spares: false });
        channel.send(go, &[]).await.map_err(|_| runner_lost())?;
        match timeout(PATIENCE, channel.receive()).await {
            Ok(Ok((Message::Finished(outcome), _))) => match outcome.end {
                End::Failed(problem) => Err(failed(problem)),
                _ => Ok(*outcome),
            },
            _ => Err(runner_lost()),
        }
    }

    async fn prepare(
        &self,
        Runner { channel, secret_channel }: &Runner,
        plan: Plan,
        streams: Vec<OwnedFd>,
        wanted: Vec<Wanted>,
    ) -> Result<(Prepared, Vec<OwnedFd>), Fault> {
        let passed: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
        let variables = Vec::from_iter(Template::variables(&plan.templates).map(|(name, _)| name.clone()));
        channel.send(Message::Call(Box::new(plan)), &passed).await.map_err(|_| runner_lost())?;
        drop(streams);
        if !wanted.is_empty() {
            self.deliver(wanted, secret_channel.as_fd()).await?;
        }
        if !variables.is_empty() {
            self.read_variables(variables, Some(secret_channel.as_fd())).await?;
        }
        match timeout(PATIENCE, channel.receive()).await {
            Ok(Ok((Message::Prepared(prepared), namespaces))) => Ok((prepared, namespaces)),
            _ => Err(runner_lost()),
        }
    }

    pub(super) fn refuse_destructive_command(&self, task: &Task, jail: &JailPlan) -> Result<(), Fault> {
        let Task::Command { choices, .. } = task else { return Ok(()) };
        let argv: Vec<_> =
            choices.first().into_iter().flatten().map(|word| word.to_string_lossy().into_owned()).collect();
        let habitat_home: &Path = self.boot.home.path();
        let places = Places { owner_home: &jail.owner_home, habitat_home, workdir: &jail.workdir };
        refusals::check(&argv, &places).map_err(|reason| Code::Conflict.because(reason))
    }
}

/// Whether a fault is the final answer to a well-formed call, which is then a result and goes in the audit.
pub fn is_final(fault: &Fault) -> bool {
    matches!(fault.code, Code::Conflict | Code::NotFound)
}

fn plan_for(jail: JailPlan, task: Task) -> Plan {
    Plan {
        jail,
        task,
        input: None,
        secrets: Vec::new(),
        templates: Vec::new(),
        feed: Feed::Fixed(Vec::new()),
        timeout_ms: None,
        proxies: Proxies::default(),
    }
}

fn runner_lost() -> Fault {
    Code::Unavailable.because("the runner ended before the call started; try again")
}
