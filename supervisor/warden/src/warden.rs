//! Builds the warden's parts. Each is handed only the parts that it uses, and these are always built before it.

use std::rc::Rc;
use std::time::Duration;

use habitat_policy::machine::Machine;
use habitat_protocol::boot::WardenBoot;
use habitat_store::Store;

use crate::activity::Activity;
use crate::admission::Admission;
use crate::agent_sessions::AgentSessions;
use crate::approval_events::ApprovalEvents;
use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::backup::Backup;
use crate::baselines::Baselines;
use crate::changes::WorkspaceChanges;
use crate::conversations::Conversations;
use crate::grants::Grants;
use crate::guards::Guards;
use crate::held_back::HeldBackChanges;
use crate::injections::Injections;
use crate::keeper::Keeper;
use crate::long_lived::LongLivedCalls;
use crate::pipeline::{Authorizer, Launcher, Monitor, Planner, Recorder};
use crate::process::Running;
use crate::profile_files::ProfileFiles;
use crate::rate_limit::RateLimit;
use crate::runners::Runners;
use crate::secrets::SecretPlanner;
use crate::sign_in::SignIn;
use crate::supervisor::Supervisor;
use crate::tokens::Tokens;
use crate::vault::Vault;
use crate::watchers::Watchers;

/// The public parts are those that features may use.
pub struct Warden {
    pub machine: Rc<Machine>,
    pub store: Rc<Store>,
    pub audit: Rc<Audit>,
    pub supervisor: Rc<Supervisor>,
    pub activity: Rc<Activity>,
    pub admission: Rc<Admission>,
    pub profiles: Rc<ProfileFiles>,
    pub rate_limit: Rc<RateLimit>,
    pub tokens: Rc<Tokens>,
    pub vault: Rc<Vault>,
    pub grants: Rc<Grants>,
    pub secrets: Rc<SecretPlanner>,
    pub runners: Rc<Runners>,
    pub approvals: Rc<Approvals>,
    pub conversations: Rc<Conversations>,
    pub agent_sessions: Rc<AgentSessions>,
    pub planner: Rc<Planner>,
    pub recorder: Rc<Recorder>,
    pub authorizer: Rc<Authorizer>,
    pub launcher: Rc<Launcher>,
    pub long_lived: Rc<LongLivedCalls>,
    /// Set if the store can be shared with other services.
    pub lease_span: Option<Duration>,
    pub(crate) keeper: Rc<Keeper>,
    pub(crate) approval_events: Rc<ApprovalEvents>,
    pub(crate) running: Rc<Running>,
    pub(crate) sign_in: Rc<SignIn>,
    pub(crate) backup: Rc<Backup>,
    pub(crate) injections: Rc<Injections>,
    pub(crate) baselines: Rc<Baselines>,
    pub(crate) changes: Rc<WorkspaceChanges>,
}

impl Warden {
    pub(crate) fn new(
        boot: &WardenBoot,
        store: Rc<Store>,
        audit: Rc<Audit>,
        keeper: Rc<Keeper>,
        supervisor: Rc<Supervisor>,
    ) -> Self {
        let machine = Rc::new(Machine { home: boot.home.clone(), jail: boot.jail });
        let activity = Rc::<Activity>::default();
        let admission = Rc::<Admission>::default();
        let approval_events = Rc::<ApprovalEvents>::default();
        let running = Rc::<Running>::default();
        let profiles = ProfileFiles::new(&machine, &supervisor);
        let rate_limit = RateLimit::new(&profiles);
        let tokens = Tokens::new(&machine, &store, &audit, &profiles);
        let sign_in = SignIn::new(&profiles, &tokens);
        let vault = Vault::new(&store, &audit, &keeper);
        let backup = Backup::new(&store, &audit, &keeper, &vault);
        let grants = Grants::new(&machine, &store, &audit, &vault);
        let injections = Injections::new(&store, &vault);
        let secrets = SecretPlanner::new(&vault, &grants, &injections);
        let guards = Guards::new(&store, &supervisor);
        let runners = Runners::new(&supervisor, &vault, &guards);
        let held_back = HeldBackChanges::new(&store, &audit, &approval_events, &guards);
        let approvals = Approvals::new(
            &machine,
            &store,
            &audit,
            &supervisor,
            &approval_events,
            &profiles,
            &vault,
            &grants,
            &held_back,
        );
        let baselines = Baselines::new(&store, &audit, &supervisor, &approval_events, &guards, &held_back);
        let conversations = Conversations::new(&activity, &profiles, &runners);
        let planner = Planner::new(&machine, &grants, &secrets);
        let recorder = Recorder::new(&audit, &secrets, &runners);
        let authorizer = Authorizer::new(&machine, &audit, &profiles, &approvals, &recorder);
        let monitor = Monitor::new(&machine, &audit, &activity, &running, &approvals, &baselines);
        let watchers = Watchers::new(&supervisor);
        let changes = WorkspaceChanges::new(&machine, &audit, &profiles, &recorder, &baselines, &watchers);
        let launcher = Launcher::new(
            &store,
            &audit,
            &admission,
            &injections,
            &runners,
            &approvals,
            &baselines,
            &watchers,
            &monitor,
            boot.proxies.clone(),
        );
        let long_lived =
            LongLivedCalls::new(&machine, &audit, &activity, &running, &vault, &baselines, &launcher);
        Self {
            machine,
            store,
            audit,
            supervisor,
            activity,
            admission,
            profiles,
            rate_limit,
            tokens,
            vault,
            grants,
            secrets,
            runners,
            approvals,
            agent_sessions: AgentSessions::new(&conversations),
            conversations,
            planner,
            recorder,
            authorizer,
            launcher,
            long_lived,
            lease_span: boot.database.as_ref().map(|database| database.lease),
            keeper,
            approval_events,
            running,
            sign_in,
            backup,
            injections,
            baselines,
            changes,
        }
    }
}
