//! Hands work to runners.

mod maintenance;
mod pool;

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use habitat_api::network::Proxies;
use habitat_api::{Code, Fault, Json, Wanted};
use habitat_policy::faults::failed;
use habitat_policy::secrets::Secrets;
use habitat_protocol::call::{End, Feed, Go, JailPlan, Outcome, Plan, Prepared, Snapshot, Task, Template};
use habitat_protocol::message::{FromRunner, ToRunner};
use tokio::time::timeout;

pub use self::maintenance::{JailPaths, Maintenance};
use self::pool::Pool;
pub use self::pool::Runner;
use crate::supervisor::Supervisor;
use crate::vault::Vault;

/// A jail takes about a millisecond to finish, unless a file system hangs.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Runners {
    supervisor: Rc<Supervisor>,
    vault: Rc<Vault>,
    pub(crate) pool: Pool,
}

impl Runners {
    pub(crate) fn new(supervisor: &Rc<Supervisor>, vault: &Rc<Vault>) -> Rc<Self> {
        Rc::new(Self { supervisor: supervisor.clone(), vault: vault.clone(), pool: Pool::default() })
    }

    /// A ready runner or, for a call that must share `namespaces`, one that is started in them.
    pub(crate) async fn take(&self, namespaces: Option<Rc<[OwnedFd]>>) -> Result<Runner, Fault> {
        match namespaces {
            Some(namespaces) => self.pool.take_joining(&self.supervisor, &namespaces).await,
            None => self.pool.take().await,
        }
    }

    pub async fn run_maintenance(&self, jail: JailPlan, work: Maintenance) -> Result<Outcome, Fault> {
        let (task, baseline) = match work {
            Maintenance::Sweep(baseline) => (Task::Sweep, baseline),
            Maintenance::Accept(change) => (Task::Accept(change), Vec::new()),
            Maintenance::Explain(path) => (Task::Explain(path), Vec::new()),
            Maintenance::DiscardTmp => (Task::DiscardTmp, Vec::new()),
        };
        self.run_task(jail, task, baseline).await.map(|(_, outcome)| outcome)
    }

    /// The workspace's files that run later, as they are now.
    pub(crate) async fn snapshots(&self, jail: JailPlan) -> Result<Vec<Snapshot>, Fault> {
        self.run_task(jail, Task::Sweep, Vec::new()).await.map(|(prepared, _)| prepared.snapshots)
    }

    async fn run_task(
        &self,
        jail: JailPlan,
        task: Task,
        baseline: Vec<Snapshot>,
    ) -> Result<(Prepared, Outcome), Fault> {
        let runner = self.pool.take().await?;
        let (prepared, _) = self.prepare(&runner, plan_for(jail, task), Vec::new(), Vec::new()).await?;
        let channel = runner.channel;
        let go = ToRunner::Go(Go { call_id: 0, tool: "maintenance".to_owned(), baseline, has_spares: false });
        channel.send(go, &[]).await.map_err(|_| runner_lost())?;
        match timeout(TIMEOUT, channel.receive()).await {
            Ok(Ok((FromRunner::Finished(outcome), _))) => match outcome.end {
                End::Failed(problem) => Err(failed(problem)),
                _ => Ok((prepared, *outcome)),
            },
            _ => Err(runner_lost()),
        }
    }

    /// Has a runner mask `secrets` in `text`, without a jail. The warden cannot, since it never sees their values.
    pub(crate) async fn mask(&self, text: Json, secrets: Secrets) -> Result<Json, Fault> {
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

    /// Sends a runner its plan and its secrets, and waits until its jail is built. Nothing runs before it gets `Go`.
    pub(crate) async fn prepare(
        &self,
        Runner { channel, secret_channel }: &Runner,
        plan: Plan,
        streams: Vec<OwnedFd>,
        wanted: Vec<Wanted>,
    ) -> Result<(Prepared, Vec<OwnedFd>), Fault> {
        let passed: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
        let variables = Vec::from_iter(Template::variables(&plan.templates).map(|(name, _)| name.clone()));
        channel.send(ToRunner::Call(Box::new(plan)), &passed).await.map_err(|_| runner_lost())?;
        drop(streams);
        if !wanted.is_empty() {
            self.vault.deliver(wanted, secret_channel.as_fd()).await?;
        }
        if !variables.is_empty() {
            self.supervisor.read_variables(variables, Some(secret_channel.as_fd())).await?;
        }
        match timeout(TIMEOUT, channel.receive()).await {
            Ok(Ok((FromRunner::Prepared(prepared), namespaces))) => Ok((prepared, namespaces)),
            _ => Err(runner_lost()),
        }
    }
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
