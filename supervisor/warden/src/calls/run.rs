//! `anima run`: a command of the owner's or of a token's, with its streams passed to the runner.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use habitat_api::network::HostRule;
use habitat_api::{Access, Code, CreateConversation, Fault, Json, Run, RunOutcome};
use habitat_protocol::call::{CallControl, End, Feed, PathGrant, Stop, Task};
use habitat_protocol::conditions::Conditions;
use serde_json::json;
use tokio::time::Instant;

use super::command::check_size;
use super::consent::Calling;
use super::jail_plan::{Audience, complete_env};
use super::launch::is_final;
use super::{Asked, Launch};
use crate::connections::Caller;
use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::Profile;
use crate::warden::Warden;
use crate::workers::Purpose;

/// What `anima run` is called in the audit and in profiles.
const TOOL: &str = "terminal_run";
const TIMED_OUT: u8 = 124;
const REFUSED_OR_FAILED: u8 = 125;

impl Warden {
    pub async fn run(
        self: &Rc<Self>,
        who: &Principal,
        run: Run,
        streams: Vec<OwnedFd>,
        caller: Caller,
    ) -> Result<RunOutcome, Fault> {
        if who.is_owner() {
            return self.run_in(None, who, run, streams, caller).await;
        }
        // A conversation ends with its token, and takes the command with it.
        let id = self.create_conversation(who, CreateConversation::default()).await?.conversation_id;
        let outcome = self.run_in(Some(&id), who, run, streams, caller).await;
        self.close_conversations(|conversation| conversation.id == id).await;
        outcome
    }

    async fn run_in(
        self: &Rc<Self>,
        conversation: Option<&str>,
        who: &Principal,
        run: Run,
        streams: Vec<OwnedFd>,
        mut caller: Caller,
    ) -> Result<RunOutcome, Fault> {
        check_size(run.argv.iter().map(|word| word.len() + 1).sum::<usize>().saturating_sub(1))?;
        if run.argv.is_empty() && run.agent.is_none() || streams.len() != 3 {
            return Err(Code::InvalidRequest.because("a command and its three streams are needed"));
        }
        let profiles = self.profiles().await?;
        let profile = who.profile(&profiles, run.profile.as_deref())?;
        let visit = conversation.map(|id| self.visit(who, profile, Some(id))).transpose()?;
        let mut asked = Asked {
            tool: run.agent.as_ref().map_or(TOOL, |(program, _)| program.name()).to_owned(),
            profile: profile.name.clone(),
            input: input_of(&run),
            origin: who.origin(),
            token_name: who.token_name.clone(),
        };
        let conversation = visit.as_ref().map(|visit| &visit.0);
        let launched = async {
            let mut launch = self.plan_run(who, profile, run.clone()).await?;
            if let Some(conversation) = conversation.filter(|_| !launch.secrets.unapproved.is_empty()) {
                // The owner is not asked about what would be refused anyway.
                self.refuse_destructive_command(&launch.task, &launch.jail)?;
                self.complete_network(&mut launch.jail.network, &launch.task, &mut launch.secrets)?;
                let calling = Calling { who, profile, conversation, since: Instant::now() };
                if let Some(pending) =
                    self.consent_to_items(&calling, &mut asked, &launch.secrets, &mut caller).await?
                {
                    return Ok(Err(pending.text));
                }
                // What the owner has changed meanwhile counts.
                let (approved, profiles) = (launch.secrets.unapproved, self.profiles().await?);
                launch = self.plan_run(who, who.profile(&profiles, Some(&profile.name))?, run).await?;
                launch
                    .secrets
                    .unapproved
                    .retain(|item| approved.iter().all(|approved| approved.id != item.id));
            }
            let launch = Launch { callers_streams: streams, conversation: conversation.cloned(), ..launch };
            self.launch(&mut asked, launch, &mut caller).await.map(Ok)
        };
        let launched = launched.await;
        if let Some(fault) = launched.as_ref().err().filter(|fault| is_final(fault)) {
            self.record_fault(who, profile, &mut asked, fault).await?;
        }
        let process = launched?.map_err(|pending| Code::Conflict.because(pending))?;
        let control = async {
            while let Some(control) = caller.next().await {
                process.control(control);
            }
            process.control(CallControl::Stop(Stop::Caller));
            process.ended().await
        };
        let ending = tokio::select! {
            ending = process.ended() => ending,
            ending = control => ending,
        };
        let status = match (&ending.end, ending.stop) {
            (_, Some(Stop::Time)) => TIMED_OUT,
            _ if ending.masked.in_binary => REFUSED_OR_FAILED,
            (End::Signaled(signal), None | Some(Stop::Caller)) => 128 + *signal as u8,
            (_, None | Some(Stop::Caller)) => ending.exit_code().map_or(REFUSED_OR_FAILED, |code| code as u8),
            _ => REFUSED_OR_FAILED,
        };
        let warnings = ending.warnings.iter().map(|warning| format!("warning: {warning}"));
        let has_failed = matches!(ending.end, End::Failed(_)) || !ending.warnings.is_empty();
        let hint = Conditions::ceiling().file_size_hint().filter(|_| has_failed);
        Ok(RunOutcome {
            call_id: process.id,
            status,
            notices: (ending.notice().into_iter().chain(ending.masking_notice()))
                .chain(warnings)
                .chain(hint)
                .collect(),
            jail: ending.jail,
            denials: ending.denials.clone(),
            held_back: ending.held_back.clone(),
        })
    }

    async fn plan_run(&self, who: &Principal, profile: &Profile, run: Run) -> Result<Launch, Fault> {
        if !profile.allows_tool(TOOL) {
            return Err(blocked(&format!("the profile {:?} does not allow {TOOL}", profile.name)));
        }
        if let Some(flag) = widening_flag(&run).filter(|_| !who.is_owner()) {
            return Err(blocked(&format!(
                "a token cannot widen its jail with {flag}; the owner can, with `anima allow` or a profile"
            )));
        }
        let mut jail = self.jail_plan(who, profile, Some(&run.workdir)).await?;
        for (paths, access) in [(run.read, Access::Read), (run.write, Access::Write)] {
            for path in paths {
                self.check_path_grant(who, &path, access)?;
                jail.owner_grants.push(PathGrant { path, access, rule: format!("--{access} names it") });
            }
        }
        let named = run.allow_hosts.into_iter().map(|host| HostRule::whole(host, "--allow-host names it"));
        jail.network.rules.extend(named);
        jail.network.host_ports.extend(run.host_ports);
        jail.network.host_sockets.extend(run.host_sockets);
        jail.network.must_publish = !run.publish.is_empty();
        jail.network.publish.extend(run.publish);
        // An agent program gets no item, also none that the profile attaches. Its calls of the tools do.
        let secrets = self.secrets(who, profile, run.agent.is_none().then_some(&run.secrets)).await?;
        complete_env(&mut jail, profile, Audience::Owner(run.stream_setup.terminal), &secrets.plain);
        let argv = match &run.agent {
            Some((program, tools)) => {
                let purpose = Purpose::Session { tools, arguments: &run.argv };
                self.fit_for_worker(*program, &purpose, profile, &mut jail, &secrets)?
            }
            None => run.argv,
        };
        let task = Task::Command { choices: vec![argv], stream_setup: run.stream_setup };
        let timeout_ms = run.timeout_ms;
        Ok(Launch {
            jail,
            task,
            feed: Feed::Caller,
            timeout_ms,
            secrets,
            callers_streams: Vec::new(),
            conversation: None,
            is_background: false,
            beginning: None,
        })
    }
}

fn widening_flag(run: &Run) -> Option<&'static str> {
    // Without `..`, so that a new field must be judged here.
    let Run {
        read,
        write,
        allow_hosts,
        host_ports,
        host_sockets,
        publish,
        agent,
        argv: _,
        workdir: _,
        profile: _,
        secrets: _,
        timeout_ms: _,
        stream_setup: _,
    } = run;
    // An agent program needs its relay and that one's socket. It gets no item, and only the owner's account can send
    // a command's streams, so this gives nothing that the sender lacks.
    let relay = usize::from(agent.is_some());
    let flags = [
        ("--read", read.len().saturating_sub(relay)),
        ("--write", write.len()),
        ("--allow-host", allow_hosts.len()),
        ("--host-port", host_ports.len()),
        ("--host-socket", host_sockets.len().saturating_sub(relay)),
        ("--publish", publish.len()),
    ];
    flags.into_iter().find_map(|(flag, count)| (count > 0).then_some(flag))
}

/// The words stay apart: quoting them could change a secret's spelling before it is masked.
fn input_of(run: &Run) -> Json {
    let argv: Vec<_> = run.argv.iter().map(|word| word.to_string_lossy()).collect();
    Json(json!({
        "argv": argv,
        "workdir": run.workdir,
        "secrets": run.secrets,
        "read": run.read,
        "write": run.write,
        "allow_hosts": run.allow_hosts,
        "host_ports": run.host_ports,
        "host_sockets": run.host_sockets,
        "publish": run.publish,
        "timeout_ms": run.timeout_ms,
    }))
}
