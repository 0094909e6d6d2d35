//! One call, from the warden's plan to its outcome.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{Delivery, JailKind, Json, Terminal};
use habitat_broker::Broker;
use habitat_jail::PathRules;
use habitat_mask::{Masks, Source};
use habitat_protocol::call::{
    DescriptorKind, End, Feed, FileTool, Go, JailView, Masked, Outcome, Plan, Prepared, SecretRole, Stop,
    Stream, Task, Template,
};
use habitat_protocol::channel::{AsyncChannel, Channel, out_of_turn};
use habitat_protocol::codec::Wait;
use habitat_protocol::message::{FromChild, FromRunner, ToJail, ToRunner};
use habitat_protocol::role::Role;
use tokio::sync::{mpsc, watch};

use crate::building::CallJail;
use crate::control::{Controller, Input, SHORT_CALL_WITH_SPARES};
use crate::descriptors::FurtherOutputs;
use crate::masking::Masking;
use crate::output::{Output, Progress};
use crate::pipe::Pipe;
use crate::relay::Relay;
use crate::template::Templates;
use crate::workers::EventReader;
use crate::{Runner, report, transcript};

/// The runner's ends of the command's streams.
struct CallStreams<'a> {
    stdin: Pipe,
    stdout: Pipe,
    stderr: Pipe,
    terminal: Option<(Pipe, Terminal)>,
    /// The caller's own stdin, stdout and stderr, if it streams.
    callers: Vec<OwnedFd>,
    further: FurtherOutputs,
    /// Set if stdout carries a worker's events instead of plain output.
    event_reader: Option<&'a mut EventReader>,
    relay: Option<Relay<'a>>,
}

struct RunOptions {
    feed: Feed,
    timeout: Option<Duration>,
    has_spares: bool,
}

impl Runner<'_> {
    pub(crate) async fn run_call(&self, plan: Plan, mut caller_streams: Vec<OwnedFd>) -> io::Result<()> {
        let Plan {
            jail: jail_plan,
            task,
            mut input,
            secrets,
            templates,
            feed,
            timeout_ms,
            proxies,
            is_joined,
        } = plan;
        let guard = task.needs_guard(&jail_plan).then(|| caller_streams.pop()).flatten();
        let fields = if secrets.is_empty() { Vec::new() } else { self.secret_channel.take(Wait::Yes)? };
        if fields.len() != secrets.len() {
            return Err(io::Error::other("the secret channel does not match the plan"));
        }
        let masked = secrets.iter().zip(&fields).filter(|(role, _)| role.masked != Masked::No);
        let mut masked: Vec<_> = masked.map(|(role, field)| (role.clone(), field.value.clone())).collect();
        let named = Vec::from_iter(Template::variables(&templates).map(|(_, is_masked)| is_masked));
        let from_service = if named.is_empty() { Vec::new() } else { self.secret_channel.take(Wait::Yes)? };
        let own = from_service.iter().zip(named).filter(|(_, is_masked)| *is_masked);
        masked.extend(own.map(|(field, _)| (SecretRole::only(Masked::AsOwn), field.value.clone())));
        let mut mask_input = || {
            let masks = Masks::of(masked.iter().map(|(role, value)| (mask_source(role), value.expose())));
            let masks = masks.map_err(io::Error::other)?;
            input.iter_mut().for_each(|input| _ = masks.mask_json(&mut input.0));
            io::Result::Ok((masks, input.take()))
        };
        if let Task::MaskInput = task {
            return self.tell_prepared(mask_input()?.1, Vec::new()).await;
        }
        let (argv, terminal) = match &task {
            Task::Command { choices, stream_setup } => (choices.concat(), stream_setup.terminal),
            _ => (Vec::new(), None),
        };
        let writes = matches!(task, Task::File(FileTool::Write(_)));
        let needs_masks = matches!(&task, Task::File(tool) if habitat_helpers::needs_masks(tool));
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (further, ends) = FurtherOutputs::connect(&jail_plan.descriptors, &mut caller_streams)?;
        let for_jail =
            [stdin.0.into(), stdout.1.into(), stderr.1.into()].into_iter().chain(ends).chain(guard).collect();
        let (stdin, stdout, stderr) = (Pipe::new(stdin.1)?, Pipe::new(stdout.0)?, Pipe::new(stderr.0)?);

        let secrets = secrets.into_iter().zip(fields);
        let planned = self.plan_jail(
            &jail_plan,
            task,
            &proxies,
            secrets,
            Templates { all: templates, from_service },
            for_jail,
        );
        // Build the masks while the jail is busy.
        let (mut jail, made) = tokio::join!(biased; planned, async { mask_input() });
        let (own_masks, masked_input) = made?;
        let masks = Masking::new(&self.secret_channel, own_masks.clone());
        let mount = async |jail: anyhow::Result<_>| self.await_mounts(jail?, &jail_plan.network).await;
        if is_joined {
            jail = mount(jail).await;
        }
        self.tell_prepared(masked_input, jail.as_mut().map(CallJail::take_for_warden).unwrap_or_default())
            .await?;
        if !is_joined {
            jail = mount(jail).await;
        }
        let go = self.wait_for_go().await?;
        let CallJail {
            channel: jail,
            view: JailView { granted, ssh_ports },
            terminal: master,
            pending_broker,
            descriptors: mut broker_descriptors,
            mut variables,
            ..
        } = match jail {
            Ok(jail) => jail,
            Err(problem) => {
                return self.finish(Outcome::of(End::Failed(format!("{problem:#}"))), &masks).await;
            }
        };
        let terminal = master.map(Pipe::new).transpose()?.zip(terminal);
        let title = format!("runner call {} {}", go.call_id, go.tool);
        let has_spares = go.has_spares;
        // Only injected values go to the file tool. They have been in this workspace's jails before, unlike brokered
        // ones.
        let earlier = masked.iter().filter(|(role, _)| needs_masks && role.masked == Masked::AsEarlier);
        variables.extend(earlier.map(|(_, value)| (String::new(), value.clone())));
        jail.send(ToJail::Launch { call_id: go.call_id, secrets: variables }, &[]).await?;
        habitat_protocol::sys::set_title(&title);
        let driver =
            broker_descriptors.extract_if(.., |(kind, _)| matches!(kind, DescriptorKind::Driver)).next();
        let driver = driver.map(|(_, link)| Channel::new(link, Role::Runner, Role::Driver).into_async());
        let fixed_addresses = habitat_jail::fixed_addresses(&jail_plan.network);
        let (broker, mut reports) = pending_broker.start(
            broker_descriptors,
            fixed_addresses,
            own_masks,
            self.boot.ticket.is_some(),
        )?;

        let progress = watch::Sender::new(Progress::default());
        let is_attended = jail_plan.worker.is_some_and(|worker| worker.is_attended);
        let output = Output::new(&self.warden, &masks, &progress, !is_attended);
        let mut event_reader = jail_plan.worker.filter(|_| !is_attended).map(EventReader::new);
        let kind = self.boot.jail.kind.clone().unwrap_or(JailKind::Reduced);
        let (home, system_secrets) = (&self.boot.home, &self.boot.jail.system_secrets);
        let rules = PathRules { plan: &jail_plan, kind, granted: &granted, home, system_secrets };
        let explain = &|text: &str| report::explain(&[], text, &masks, &rules);
        let relay =
            driver.transpose()?.map(|driver| Relay { driver, output: &output, broker: &broker, explain });
        let streams = CallStreams {
            stdin,
            stdout,
            stderr,
            terminal,
            callers: caller_streams,
            further,
            event_reader: event_reader.as_mut(),
            relay,
        };
        let timeout = timeout_ms.map(Duration::from_millis);
        let mut outcome = report::while_forwarding(
            &mut reports,
            &output,
            self.run_streams(jail, &broker, &output, streams, RunOptions { feed, timeout, has_spares }),
        )
        .await?;

        if event_reader.as_ref().is_some_and(EventReader::is_done_by_its_driver) {
            outcome.end = End::Exited(0);
        }
        outcome.worker = event_reader
            .map(|event_reader| event_reader.conclude(&outcome.end, outcome.stop.is_some(), &output.tail()));
        report::correct_ssh_ports(&mut outcome.denials, &argv, &output, &ssh_ports);
        outcome.denials.extend(report::denials(&outcome, &argv, writes, &output, &rules));
        self.finish(Outcome { unrecorded: output.unrecorded(), masked: output.masked(), ..outcome }, &masks)
            .await
    }

    async fn tell_prepared(&self, masked_input: Option<Json>, passed: Vec<OwnedFd>) -> io::Result<()> {
        let passed = Vec::from_iter(passed.iter().map(AsFd::as_fd));
        self.warden.send(FromRunner::Prepared(Prepared { masked_input }), &passed).await
    }

    async fn wait_for_go(&self) -> io::Result<Go> {
        // A first checkpoint can take long, and other calls must not run out of runners meanwhile.
        let received = match tokio::time::timeout(SHORT_CALL_WITH_SPARES, self.warden.receive()).await {
            Ok(received) => received,
            Err(_) => {
                self.supervisor.send(FromChild::Taken, &[])?;
                self.warden.receive().await
            }
        };
        match received?.0 {
            ToRunner::Go(go) => Ok(go),
            other => Err(out_of_turn(&other)),
        }
    }

    /// Forwards input and output until the jail has reported its outcome and all output has been sent.
    async fn run_streams(
        &self,
        jail: &AsyncChannel<ToJail>,
        broker: &Broker,
        output: &Output<'_>,
        streams: CallStreams<'_>,
        RunOptions { feed, timeout, has_spares }: RunOptions,
    ) -> io::Result<Outcome> {
        let mut callers = streams.callers.into_iter().map(Pipe::new);
        let mut next = || callers.next().transpose();
        let (caller_in, caller_out, caller_err) = (next()?, next()?, next()?);
        let (terminal, terminal_setup) =
            streams.terminal.map(|(master, terminal_setup)| (Rc::new(master), terminal_setup)).unzip();
        let input_terminal =
            terminal.clone().filter(|_| terminal_setup.is_some_and(|terminal_setup| terminal_setup.input));
        let input = Input {
            is_terminal: input_terminal.is_some(),
            target: input_terminal.unwrap_or_else(|| Rc::new(streams.stdin)),
            output,
        };
        let (sender, controls) = mpsc::unbounded_channel();
        let (queries, queried) = mpsc::unbounded_channel();
        let controller = Controller {
            supervisor: self.supervisor,
            jail,
            broker,
            output,
            terminal: terminal.as_deref(),
            timeout,
            is_paused: Default::default(),
            limits_output: caller_out.is_none(),
            has_spares,
            input: sender,
            queries,
        };
        let from_terminal = async {
            let (stream, caller) = match terminal_setup.is_some_and(|terminal_setup| terminal_setup.output) {
                true => (Stream::Stdout, &caller_out),
                false => (Stream::Stderr, &caller_err),
            };
            match &terminal {
                Some(master) => output.forward(stream, master.clone(), true, caller.as_ref()).await,
                None => Ok(()),
            }
        };
        let from_stdout = async {
            match streams.event_reader {
                Some(event_reader) => transcript::record(streams.stdout, output, event_reader).await,
                None => {
                    output.forward(Stream::Stdout, Box::new(streams.stdout), false, caller_out.as_ref()).await
                }
            }
        };
        let relayed = async move {
            match streams.relay {
                Some(relay) => relay.run(queried).await,
                None => {
                    drop(queried);
                    Ok(())
                }
            }
        };
        let carried = async {
            let (outcome, stdout, stderr, further, terminal, relayed) = tokio::join!(
                controller.outcome(),
                from_stdout,
                output.forward(Stream::Stderr, Box::new(streams.stderr), false, caller_err.as_ref()),
                streams.further.forward(output),
                from_terminal,
                relayed,
            );
            let mut outcome = stdout.and(stderr).and(further).and(terminal).and(relayed).and(outcome)?;
            // The command may exit before its last output is found to exceed the limit.
            outcome.stop = outcome.stop.or(controller.cuts_output().then_some(Stop::Output));
            Ok(outcome)
        };
        let fed_and_controlled =
            async { tokio::join!(input.feed(feed, caller_in, controls), std::future::pending::<()>()) };
        tokio::select! {
            outcome = carried => outcome,
            error = controller.handle_controls() => Err(error),
            error = output.masks.receive_continuously() => Err(error),
            _ = fed_and_controlled => unreachable!("it never ends"),
        }
    }

    async fn finish(&self, mut outcome: Outcome, masks: &Masking<'_>) -> io::Result<()> {
        masks.receive_pending()?;
        outcome.jail = self.boot.jail.kind.clone().ok();
        report::mask(&mut outcome, masks);
        self.warden.send(FromRunner::Finished(Box::new(outcome)), &[]).await
    }
}

fn mask_source(role: &SecretRole) -> Source<'_> {
    // The command never has a database's password, so masking a common one would only give it away.
    let is_database = role.brokered.as_ref().is_some_and(|rules| rules.delivery == Delivery::Postgres);
    if role.masked == Masked::AsEarlier || is_database {
        Source::Earlier
    } else {
        Source::Own(role.env_name.as_deref())
    }
}
