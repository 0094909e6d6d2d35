//! The jail that a server gets.

use std::path::Path;

use habitat_api::Fault;
use habitat_api::path::tidy;
use habitat_policy::faults::blocked;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_policy::secrets::Secrets;
use habitat_protocol::call::{Driver, HEADER, Part, Target, URL};

use super::{HostedServers, Server};

impl HostedServers {
    pub(super) async fn plan(
        &self,
        who: &Principal,
        callers_profile: &Profile,
        server: &Server,
    ) -> Result<PlannedCall, Fault> {
        let (profiles, program, mut who) = (self.profiles.load().await?, &server.program, who.clone());
        let profile = match &server.profile {
            Some(name) => profiles
                .get(name)
                .ok_or_else(|| blocked(&format!("there is no profile {name:.100?} in profiles.yaml")))?,
            None => callers_profile,
        };
        let without_workspace = server.url.is_some() || server.workspace == Some(false);
        let mut workdir = who.workspace()?.to_owned();
        if let Some(cwd) = &program.cwd {
            if without_workspace {
                return Err(blocked("a server without a workspace has no `cwd`"));
            }
            let cwd = self.settings.plain_text("`cwd`", cwd).await?;
            let in_home = Path::new(&cwd).strip_prefix("~").map(|rest| who.context.owner_home.join(rest));
            workdir = tidy(&in_home.unwrap_or_else(|_| workdir.join(&cwd)));
            // A relative one must not lead out of each caller's workspace.
            if cwd.starts_with(['/', '~']) && !workdir.starts_with(who.workspace()?) {
                (who.context.workspace, who.context.repository) = (Some(workdir.clone()), None);
            }
        }
        let mut jail = self.planner.jail(&who, profile, Some(&workdir)).await?;
        jail.without_workspace = without_workspace;
        // The ports and the attached items of a caller's profile are for the caller's own commands.
        let attached = server.profile.is_some().then_some(&[][..]);
        jail.network.publish.retain(|_| server.profile.is_some());

        let (mut texts, mut choices) = (Vec::new(), Vec::new());
        if let Some(url) = &server.url {
            self.machine.require_full_jail("a remote server")?;
            self.settings.open_address(url, &mut jail.network, "it is the hosted server's address").await?;
            jail.driver = Some(Driver::RemoteMcp);
            texts.push((Target::Variable(URL.to_owned()), url.as_str()));
            texts.extend(
                server
                    .headers
                    .iter()
                    .map(|(name, text)| (Target::Variable(format!("{HEADER}{name}")), text.as_str())),
            );
        } else {
            let is_stateless = self.discoveries.is_stateless(&server.name);
            jail.driver = Some(if is_stateless { Driver::StatelessMcp } else { Driver::Mcp });
            texts = program.texts();
            choices.push(program.argv());
        }
        let secrets = self.secrets.plan_with(&who, profile, attached, &texts).await?;
        refuse_placeholder_in_url(&secrets)?;
        let mut planned = PlannedCall::unattended(profile, CallRequest::long_lived(choices), jail, secrets);
        planned.jail.env.extend(program.literal_env());
        Ok(planned)
    }
}

fn refuse_placeholder_in_url(secrets: &Secrets) -> Result<(), Fault> {
    let url = secrets.templates.iter().filter(|template| template.target == Target::Variable(URL.to_owned()));
    let brokered = url.flat_map(|url| &url.parts).find_map(|part| {
        let Part::Secret(slot) = part else { return None };
        secrets
            .roles
            .iter()
            .find(|role| role.env_name.as_ref() == Some(slot))?
            .brokered
            .as_ref()
            .filter(|brokering| brokering.query.is_none() && !brokering.in_path)
    });
    brokered.map_or(Ok(()), |brokering| {
        let id = brokering.item;
        Err(blocked(&format!(
            "this brokered item works only in a header; for `url`, run `anima vault edit {id}` with `--query NAME`, \
             `--in-path` or `--inject`"
        )))
    })
}
