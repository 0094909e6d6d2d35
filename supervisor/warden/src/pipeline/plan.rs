//! Looks up what a call's jail is made of.

use std::path::Path;
use std::rc::Rc;

use habitat_api::Fault;
use habitat_policy::jail::plan_jail;
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_protocol::call::JailPlan;

use crate::grants::Grants;
use crate::held_back::HeldBackChanges;
use crate::secrets::SecretPlanner;

pub struct Planner {
    machine: Rc<Machine>,
    grants: Rc<Grants>,
    secrets: Rc<SecretPlanner>,
    held_back: Rc<HeldBackChanges>,
}

impl Planner {
    pub(crate) fn new(
        machine: &Rc<Machine>,
        grants: &Rc<Grants>,
        secrets: &Rc<SecretPlanner>,
        held_back: &Rc<HeldBackChanges>,
    ) -> Rc<Self> {
        Rc::new(Self {
            machine: machine.clone(),
            grants: grants.clone(),
            secrets: secrets.clone(),
            held_back: held_back.clone(),
        })
    }

    /// `workdir` is absolute, or relative to the workspace.
    pub async fn jail(
        &self,
        who: &Principal,
        profile: &Profile,
        workdir: Option<&Path>,
    ) -> Result<JailPlan, Fault> {
        let workspace = who.workspace()?;
        let jail = plan_jail(who, profile, workdir, &self.grants.of(who).await?, &self.machine)?;
        Ok(JailPlan { known: self.held_back.known(workspace).await?, ..jail })
    }

    /// A tool's or a job's request, with its profile's jail and the vault items that it names.
    pub async fn plan(
        &self,
        who: &Principal,
        profile: &Profile,
        request: CallRequest,
    ) -> Result<PlannedCall, Fault> {
        let jail = self.jail(who, profile, request.workdir.as_deref()).await?;
        let secrets = self.secrets.plan(who, profile, request.items.as_deref()).await?;
        Ok(PlannedCall::unattended(profile, request, jail, secrets))
    }
}
