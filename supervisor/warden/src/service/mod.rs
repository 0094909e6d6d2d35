//! The running warden: its connections, the routing of requests, and its start and stop.

mod agent_sockets;
mod connections;
mod dispatch;
mod peers;
mod revocation;
mod stop_call;

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use anyhow::bail;
use habitat_api::{Fault, Reply, Request, Status};
use habitat_policy::principal::Principal;
use habitat_protocol::boot::WardenBoot;
use habitat_protocol::call::{CallControl, Stop};
use habitat_protocol::listen::ListenerKind;
use habitat_protocol::message::FromChild;
use habitat_protocol::role::Role;
use habitat_store::reserve;
use tokio::signal::unix::Signal;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_seqpacket::UnixSeqpacketListener;

use crate::caller::Caller;
use crate::warden::Warden;

/// How long calls may take to end by themselves when the service stops.
const DRAIN: Duration = Duration::from_secs(10);
/// How long they then have to be stopped, cleaned up after and answered.
const STOPPING: Duration = Duration::from_secs(6);

/// Tools, jobs, hosted servers, the browser and agents. They get requests that have been authenticated, and can start
/// nothing but through [`crate::pipeline`].
#[expect(async_fn_in_trait, reason = "the warden has one thread, so no future needs to be `Send`")]
pub trait Features: 'static {
    fn new(warden: &Warden) -> Self;

    /// Recovers what a crash has left, and starts background work. No request comes before it has returned.
    async fn start(&self) -> Result<(), Fault>;

    async fn answer(
        &self,
        who: &Principal,
        request: Request,
        descriptors: Vec<OwnedFd>,
        caller: Caller,
    ) -> Result<Reply, Fault>;

    /// The token `principal` has been revoked by `by`.
    async fn cancel_jobs_of(&self, principal: &str, by: &str) -> Result<(), Fault>;

    /// Another service on the same database has changed this job.
    async fn job_changed(&self, id: i64) -> Result<(), Fault>;

    /// The service was about to make way for another, and now stays.
    fn resume(&self);

    /// The service is stopping, so nothing more may start.
    fn close(&self);

    /// All calls have ended.
    async fn finish(&self);
}

pub(crate) struct Service<F> {
    warden: Warden,
    features: F,
    boot: WardenBoot,
}

impl<F: Features> Service<F> {
    /// Returns without an error only when the whole service should end.
    pub async fn run(
        warden: Warden,
        boot: WardenBoot,
        listeners: [OwnedFd; 4],
        mut terminate: Signal,
    ) -> anyhow::Result<()> {
        let [gateway, runners, cli, clients] = listeners;
        let service = Rc::new(Self { features: F::new(&warden), warden, boot });
        let Self { warden, features, boot } = &*service;
        let listen = |listener, role| {
            let listener = UnixSeqpacketListener::try_from(listener)?;
            anyhow::Ok(spawn_local(service.clone().accept(listener, role)))
        };
        listen(runners, Role::Runner)?;
        warden.store.read_only_if_damaged(warden.vault.give_older_items_workspaces().await)?;
        warden.store.read_only_if_damaged(warden.baselines.sweep_after_crash().await)?;
        spawn_local(service.clone().serve_agent_sockets());
        features.start().await?;
        if reserve::fill(&boot.home).is_err() {
            spawn_local(reserve::refill(boot.home.clone()));
        }
        spawn_local(service.clone().follow_peers(warden.audit.opened_after));
        if let (Some(span), audit) = (boot.keep_payloads.span, warden.audit.clone()) {
            spawn_local(async move { audit.keep_for(span).await });
        }
        let (audit, max_mb) = (warden.audit.clone(), boot.keep_payloads.max_mb);
        spawn_local(async move { audit.limit_size(max_mb).await });
        listen(gateway, Role::Gateway)?;
        listen(cli, Role::Cli)?;
        listen(clients, Role::Client)?;
        warden.supervisor.client.tell(FromChild::Ready).await?;

        let serve = async {
            tokio::select! {
                _ = terminate.recv() => {}
                () = warden.activity.not_needed(boot.bound_addresses.is_empty()) => {}
            }
            service.drain().await;
        };
        tokio::select! {
            () = serve => {}
            fault = warden.audit.keep_synced() => bail!(fault),
            () = warden.keeper.0.closed() => bail!("the vault-keeper has stopped"),
        }
        Ok(warden.audit.close().await?)
    }

    fn status(&self) -> Status {
        Status {
            version: habitat_protocol::VERSION.to_owned(),
            service: self.warden.audit.service,
            pid: self.boot.supervisor_pid,
            url: self.boot.bound_addresses.url(ListenerKind::Plain),
            tls_url: self.boot.bound_addresses.url(ListenerKind::Tls),
            proxy_url: self.boot.bound_addresses.url(ListenerKind::Proxy),
            started_at: self.boot.started_at,
            jail: self.boot.jail.map(|kind| kind.to_string()),
            has_cgroups: self.boot.has_cgroups,
            running_calls: self.warden.running.all().len() as u32,
            ready_runners: self.warden.runners.pool.ready(),
        }
    }

    /// Takes no more calls, and ends those that there are. A background process is stopped at once.
    async fn drain(&self) {
        let Warden { admission, approvals, running, long_lived, activity, .. } = &self.warden;
        self.features.close();
        admission.close();
        approvals.close();
        let stop = |everyone: bool| {
            let stopped = running.all().into_iter().filter(|process| everyone || process.is_background());
            stopped.for_each(|process| process.control(CallControl::Stop(Stop::Shutdown)));
        };
        stop(false);
        long_lived.stop(|_| true);
        if timeout(DRAIN, activity.no_work()).await.is_err() {
            stop(true);
            let _swept_at_the_next_start = timeout(STOPPING, activity.no_work()).await;
        }
        self.features.finish().await;
    }
}
