//! How an ACP agent is started, from its entry in the runtime settings.

use std::collections::BTreeMap;
use std::path::Path;

use habitat_api::{Fault, Section};
use habitat_protocol::call::{Driver, Task, Worker};
use serde::Deserialize;

use crate::calls::{Launch, Work};
use crate::faults::blocked;
use crate::principal::Principal;
use crate::profiles::Profile;
use crate::settings::Program;
use crate::warden::Warden;

#[derive(Deserialize)]
struct Agent {
    #[serde(flatten)]
    program: Program,
    enabled: Option<bool>,
}

impl Warden {
    pub async fn plan_acp(
        &self,
        name: &str,
        who: &Principal,
        profile: &Profile,
        mut work: Work,
    ) -> Result<Launch, Fault> {
        let unusable = |problem: &str| blocked(&format!("the ACP agent {name} {problem}"));
        self.require_full_jail(&format!("the ACP agent {name}"))?;
        let Agent { program, enabled } =
            (self.setting::<BTreeMap<String, Agent>>(Section::AcpAgents).await?).remove(name).ok_or_else(
                || unusable("is not set up; add it with `anima config set acp_agents --merge`"),
            )?;
        if enabled == Some(false) {
            return Err(unusable("is not enabled; see `anima config get acp_agents`"));
        }
        if let Some(cwd) = &program.cwd {
            let cwd = self.plain_text("`cwd`", cwd).await?;
            let in_home = Path::new(&cwd).strip_prefix("~").map(|rest| who.context.owner_home.join(rest));
            work.workdir =
                Some(in_home.map_or_else(|_| cwd.clone(), |path| path.to_string_lossy().into_owned()));
        }
        if let Task::Command { choices, .. } = &mut work.task {
            choices.push(program.argv());
        }
        let mut jail = self.jail_plan(who, profile, work.workdir.as_deref().map(Path::new)).await?;
        jail.driver = Some(Driver::Acp);
        jail.worker = Some(Worker { program: None, is_attended: false, max_turns: profile.worker.max_turns });
        let secrets = self.secrets_with(who, profile, work.secrets.as_deref(), &program.texts()).await?;
        let mut launch = Launch::of(profile, work, jail, secrets);
        launch.jail.env.extend(program.literal_env());
        Ok(launch)
    }
}
