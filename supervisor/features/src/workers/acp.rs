//! How an ACP agent is started, from its entry in the runtime settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use habitat_api::{Fault, Section};
use habitat_policy::faults::blocked;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::{Driver, Task, Worker};
use serde::Deserialize;

use super::Workers;
use crate::settings::ProgramSetting;

#[derive(Deserialize)]
struct Agent {
    #[serde(flatten)]
    program: ProgramSetting,
    enabled: Option<bool>,
}

impl Workers {
    pub async fn plan_acp(
        &self,
        name: &str,
        who: &Principal,
        profile: &Profile,
        mut request: CallRequest,
    ) -> Result<PlannedCall, Fault> {
        let unusable = |problem: &str| blocked(&format!("the ACP agent {name} {problem}"));
        self.machine.require_full_jail(&format!("the ACP agent {name}"))?;
        let Agent { program, enabled } = (self
            .settings
            .read::<BTreeMap<String, Agent>>(Section::AcpAgents)
            .await?)
            .remove(name)
            .ok_or_else(|| unusable("is not set up; add it with `anima config set acp_agents --merge`"))?;
        if enabled == Some(false) {
            return Err(unusable("is not enabled; see `anima config get acp_agents`"));
        }
        if let Some(cwd) = &program.cwd {
            let cwd = self.settings.plain_text("`cwd`", cwd).await?;
            let in_home = Path::new(&cwd).strip_prefix("~").map(|rest| who.context.owner_home.join(rest));
            request.workdir = Some(in_home.unwrap_or_else(|_| PathBuf::from(&cwd)));
        }
        if let Task::Command { choices, .. } = &mut request.task {
            choices.push(program.argv());
        }
        let mut jail = self.planner.jail(who, profile, request.workdir.as_deref()).await?;
        jail.driver = Some(Driver::Acp);
        jail.worker = Some(Worker { program: None, is_attended: false, max_turns: profile.worker.max_turns });
        let secrets =
            self.secrets.plan_with(who, profile, request.items.as_deref(), &program.texts()).await?;
        let mut planned = PlannedCall::unattended(profile, request, jail, secrets);
        planned.jail.env.extend(program.literal_env());
        Ok(planned)
    }
}
