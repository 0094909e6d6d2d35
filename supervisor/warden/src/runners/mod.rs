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
use habitat_protocol::call::{End, Feed, Go, JailPlan, Outcome, Plan, Prepared, Task, Template};
use habitat_protocol::message::{FromRunner, ToRunner};
use tokio::time::timeout;

pub use self::maintenance::{JailPaths, Maintenance};
use self::pool::Pool;
pub use self::pool::Runner;
use crate::guards::Guards;
use crate::supervisor::Supervisor;
use crate::vault::Vault;

/// A jail takes about a millisecond to finish, unless a file system hangs.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Runners {
    supervisor: Rc<Supervisor>,
    vault: Rc<Vault>,
    guards: Rc<Guards>,
    pub(crate) pool: Pool,
}

impl Runners {
    pub(crate) fn new(supervisor: &Rc<Supervisor>, vault: &Rc<Vault>, guards: &Rc<Guards>) -> Rc<Self> {
        Rc::new(Self {
            supervisor: supervisor.clone(),
            vault: vault.clone(),
            guards: guards.clone(),
            pool: Pool::default(),
        })
    }

    /// A ready runner or, for a call that must share `namespaces`, one that is started in them.
    pub(crate) async fn take(&self, namespaces: Option<Rc<[OwnedFd]>>) -> Result<Runner, Fault> {
        match namespaces {
            Some(namespaces) => self.pool.take_joining(&self.supervisor, &namespaces).await,
            None => self.pool.take().await,
        }
    }

    pub async fn run_maintenance(&self, jail: JailPlan, work: Maintenance) -> Result<Outcome, Fault> {
        let task = match work {
            Maintenance::Explain(path) => Task::Explain(path),
            Maintenance::DiscardTmp => Task::DiscardTmp,
        };
        let runner = self.pool.take().await?;
        self.prepare(&runner, plan_for(jail, task), Vec::new(), Vec::new()).await?;
        let channel = runner.channel;
        let go = ToRunner::Go(Go { call_id: 0, tool: "maintenance".to_owned(), has_spares: false });
        channel.send(go, &[]).await.map_err(|_| runner_lost())?;
        match timeout(TIMEOUT, channel.receive()).await {
            Ok(Ok((FromRunner::Finished(outcome), _))) => match outcome.end {
                End::Failed(problem) => Err(failed(problem)),
                _ => Ok(*outcome),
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

    /// Sends a runner its plan and its secrets, and waits until the call may be committed. Nothing runs before it gets `Go`.
    pub(crate) async fn prepare(
        &self,
        Runner { channel, secret_channel }: &Runner,
        plan: Plan,
        mut descriptors: Vec<OwnedFd>,
        wanted: Vec<Wanted>,
    ) -> Result<(Prepared, Vec<OwnedFd>), Fault> {
        let link = plan.task.needs_guard(&plan.jail).then(habitat_protocol::socket::pair).transpose();
        let (jails_end, guards_end) =
            link.map_err(|error| failed(format!("cannot make a socket: {error}")))?.unzip();
        descriptors.extend(jails_end);
        let (workspace, repository) = (plan.jail.workspace.clone(), plan.jail.repository.clone());
        let passed: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let variables = Vec::from_iter(Template::variables(&plan.templates).map(|(name, _)| name.clone()));
        channel.send(ToRunner::Call(Box::new(plan)), &passed).await.map_err(|_| runner_lost())?;
        drop(descriptors);
        if let Some(link) = guards_end {
            self.guards.of(&workspace).join(repository.as_deref(), link).await?;
        }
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
        is_joined: false,
    }
}

fn runner_lost() -> Fault {
    Code::Unavailable.because("the runner ended before the call started; try again")
}
