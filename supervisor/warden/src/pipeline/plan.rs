//! Looks up what a call's jail is made of.

use std::path::Path;
use std::rc::Rc;

use habitat_api::tools::SecretUse;
use habitat_api::{Fault, JailKind};
use habitat_policy::jail::plan_jail;
use habitat_policy::machine::Machine;
use habitat_policy::principal::Principal;
use habitat_policy::profiles::Profile;
use habitat_policy::request::{CallRequest, PlannedCall};
use habitat_policy::secrets::Secrets;
use habitat_protocol::call::JailPlan;

use crate::grants::Grants;
use crate::secrets::SecretPlanner;

pub struct Planner {
    machine: Rc<Machine>,
    grants: Rc<Grants>,
    secrets: Rc<SecretPlanner>,
}

impl Planner {
    pub(crate) fn new(machine: &Rc<Machine>, grants: &Rc<Grants>, secrets: &Rc<SecretPlanner>) -> Rc<Self> {
        Rc::new(Self { machine: machine.clone(), grants: grants.clone(), secrets: secrets.clone() })
    }

    /// `workdir` is absolute, or relative to the workspace.
    pub async fn jail(
        &self,
        who: &Principal,
        profile: &Profile,
        workdir: Option<&Path>,
    ) -> Result<JailPlan, Fault> {
        plan_jail(who, profile, workdir, &self.grants.of(who).await?, &self.machine)
    }

    /// A jail, and the `items` that its call names. Unless that is `None`, it also gets the attached ones.
    pub async fn jail_and_secrets(
        &self,
        who: &Principal,
        profile: &Profile,
        workdir: Option<&Path>,
        items: Option<&[SecretUse]>,
    ) -> Result<(JailPlan, Secrets), Fault> {
        let grants = self.grants.of(who).await?;
        let jail = plan_jail(who, profile, workdir, &grants, &self.machine)?;
        let mut secrets = self.secrets.plan(who, profile, items).await?;
        // The reduced jail has no broker.
        if items.is_some() && self.machine.jail == Some(JailKind::Full) {
            self.secrets.add_granted(&mut secrets, who, profile, &grants).await?;
        }
        Ok((jail, secrets))
    }

    /// A tool's or a job's request, with its profile's jail and the vault items that it names.
    pub async fn plan(
        &self,
        who: &Principal,
        profile: &Profile,
        request: CallRequest,
    ) -> Result<PlannedCall, Fault> {
        let (jail, secrets) =
            self.jail_and_secrets(who, profile, request.workdir.as_deref(), request.items.as_deref()).await?;
        Ok(PlannedCall::unattended(profile, request, jail, secrets))
    }
}
