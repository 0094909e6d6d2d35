//! The runner's side of building a call's jail. Meanwhile it confines itself to what the call needs.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use habitat_api::network::{Network, Proxies};
use habitat_api::secret::Secret;
use habitat_broker::PendingBroker;
use habitat_protocol::call::{DescriptorKind, JailPlan, JailView, SecretRole, Task};
use habitat_protocol::channel::AsyncChannel;
use habitat_protocol::message::{FromJail, ToJail};
use habitat_protocol::vault::Field;

use crate::template::Templates;
use crate::{Runner, confinement};

/// Mounting takes a few milliseconds, unless a file system hangs.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(30);

/// A jail that knows what it will show. It is complete once [`Runner::await_mounts`] has returned.
pub struct CallJail<'a> {
    pub channel: &'a AsyncChannel<ToJail>,
    pub view: JailView,
    pub namespaces: Vec<OwnedFd>,
    /// The master of the command's terminal.
    pub terminal: Option<OwnedFd>,
    pub pending_broker: PendingBroker,
    pub descriptors: Vec<(DescriptorKind, OwnedFd)>,
    pub variables: Vec<(String, Secret)>,
}

impl CallJail<'_> {
    /// The namespaces, and an agent program's socket.
    pub fn take_for_warden(&mut self) -> Vec<OwnedFd> {
        let socket = self.descriptors.extract_if(.., |(kind, _)| matches!(kind, DescriptorKind::AgentSocket));
        self.namespaces.drain(..).chain(socket.map(|(_, listener)| listener)).collect()
    }
}

impl Runner<'_> {
    pub(crate) async fn plan_jail(
        &self,
        plan: &JailPlan,
        mut task: Task,
        proxies: &Proxies,
        secrets: impl Iterator<Item = (SecretRole, Field)>,
        templates: Templates,
        streams: Vec<OwnedFd>,
    ) -> anyhow::Result<CallJail<'_>> {
        let channel = self.jail.as_ref().map_err(|problem| anyhow!("the jail cannot be made: {problem}"))?;
        let (pending_broker, mut variables) =
            PendingBroker::new(&plan.network, proxies, &self.boot.more_roots, secrets)?;
        templates.apply(&mut task, &mut variables)?;
        let build = ToJail::Build {
            jail: Box::new(plan.clone()),
            task: Box::new(task),
            broker_setup: pending_broker.broker_setup(),
        };
        channel.send(build, &Vec::from_iter(streams.iter().map(AsFd::as_fd))).await?;
        drop(streams);
        // Host sockets are known only once the jail has opened them.
        if plan.network.host_sockets.is_empty() {
            confinement::for_this_call(&plan.network, pending_broker.ports().as_deref(), &[])?;
        }
        let (FromJail::Planned(view), namespaces) = next_step(channel).await? else { bail!(ENDED) };
        Ok(CallJail {
            channel,
            view,
            namespaces,
            terminal: None,
            pending_broker,
            descriptors: Vec::new(),
            variables,
        })
    }

    pub(crate) async fn await_mounts<'a>(
        &self,
        mut jail: CallJail<'a>,
        network: &Network,
    ) -> anyhow::Result<CallJail<'a>> {
        jail.terminal = loop {
            let step = tokio::time::timeout(MOUNT_TIMEOUT, next_step(jail.channel)).await;
            match step.ok().context("the jail's folders could not be mounted in time")?? {
                (FromJail::Descriptors(kinds), passed) => {
                    jail.descriptors.extend(kinds.into_iter().zip(passed))
                }
                (FromJail::Mounted, mut terminal) => break terminal.pop(),
                _ => bail!(ENDED),
            }
        };
        if self.boot.opens_roots {
            jail.descriptors.retain(|(kind, _)| !matches!(kind, DescriptorKind::Roots));
            jail.descriptors.extend(self.roots.take().map(|file| (DescriptorKind::Roots, file.into())));
        }
        if !network.host_sockets.is_empty() {
            let sockets =
                jail.descriptors.iter().filter(|(kind, _)| matches!(kind, DescriptorKind::HostSocket));
            let sockets = Vec::from_iter(sockets.map(|(_, socket)| socket.as_fd()));
            confinement::for_this_call(network, jail.pending_broker.ports().as_deref(), &sockets)?;
        }
        jail.pending_broker.complete(&mut jail.variables, &jail.descriptors);
        Ok(jail)
    }
}

const ENDED: &str = "the jail ended before the command started";

async fn next_step(jail: &AsyncChannel<ToJail>) -> anyhow::Result<(FromJail, Vec<OwnedFd>)> {
    match jail.receive().await.ok().context(ENDED)? {
        (FromJail::Failed(problem), _) => bail!(problem),
        step => Ok(step),
    }
}
