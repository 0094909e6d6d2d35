//! The jail of the chat worker. It holds Habitat's own loop and nothing else: no program and no workspace.

use habitat_api::{Fault, Section};
use habitat_policy::faults::blocked;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::{Profile, WorkerKind, WorkerSettings};
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::{Driver, HEADER, Target, URL, Worker};
use serde::Deserialize;

use super::Workers;

#[derive(Deserialize)]
struct Llm {
    base_url: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
}

impl Workers {
    /// Also gives the name of the model.
    pub async fn plan_chat(
        &self,
        who: &Principal,
        profile: &Profile,
        request: CallRequest,
    ) -> Result<(PlannedCall, String), Fault> {
        let mut jail = self.planner.jail(who, profile, request.workdir.as_deref()).await?;
        self.machine.require_full_jail("chat")?;
        let llm: Llm = self.settings.read(Section::Llm).await?;
        // What a profile says for another worker does not fit this one.
        let WorkerSettings { model, server, .. } =
            Some(&profile.worker).filter(|own| own.kind == WorkerKind::Chat).cloned().unwrap_or_default();
        let (url, key) = server.map_or((llm.base_url, llm.api_key), |server| (Some(server.url), None));
        let (Some(url), Some(model)) = (url, model.or(llm.model)) else {
            return Err(blocked("chat needs a model; give `base_url` and `model` to `anima config set llm`"));
        };

        // The profile's hosts stay, since they may say how this one is dialled.
        let network = &mut jail.network;
        (network.host_ports, network.host_sockets, network.publish, network.asks) = Default::default();
        self.settings.open_address(&url, network, "it is the chat model's address").await?;
        jail.worker = Some(Worker { program: None, is_attended: false, max_turns: None });
        (jail.driver, jail.without_workspace) = (Some(Driver::Chat), true);

        let bearer = key.filter(|key| !key.trim().is_empty()).map(|key| format!("Bearer {}", key.trim()));
        let mut texts = vec![(Target::Variable(URL.to_owned()), url.as_str())];
        texts
            .extend(bearer.as_deref().map(|text| (Target::Variable(format!("{HEADER}authorization")), text)));
        let secrets = self.secrets.plan_with(who, profile, None, &texts).await?;
        Ok((
            PlannedCall::unattended(profile, request, jail, secrets),
            self.settings.plain_text("`llm.model`", &model).await?,
        ))
    }
}
