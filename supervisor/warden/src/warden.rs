//! All that the warden holds. Each module adds the methods of its own subject.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::{Denial, Status};
use habitat_protocol::boot::WardenBoot;
use habitat_protocol::call::{CallControl, Stop};
use habitat_protocol::client::Client;
use habitat_protocol::listen::ListenerKind;
use tokio::time::timeout;

use crate::activity::Activity;
use crate::approvals::Approvals;
use crate::audit::Audit;
use crate::backup::Backup;
use crate::baselines::Baselines;
use crate::calls::{Admission, LongLivedCalls, Process};
use crate::console::SignInCodes;
use crate::conversations::Conversations;
use crate::hosted::Discoveries;
use crate::injections::Injections;
use crate::jobs::Jobs;
use crate::pool::Pool;
use crate::profile_files::ProfileFiles;
use crate::rate::Rates;
use crate::store::Store;
use crate::vault::Vault;

/// How long calls may take to end by themselves when the service stops.
const DRAIN: Duration = Duration::from_secs(10);
/// How long they then have to be stopped, cleaned up after and answered.
const STOPPING: Duration = Duration::from_secs(6);

pub struct Warden {
    pub boot: WardenBoot,
    pub store: Rc<Store>,
    pub audit: Audit,
    pub keeper: Client,
    pub supervisor: Client,
    pub activity: Activity,
    pub admission: Admission,
    pub approvals: Approvals,
    pub backup: Backup,
    pub baselines: Baselines,
    pub conversations: Conversations,
    pub discoveries: Discoveries,
    pub injections: Injections,
    pub jobs: Jobs,
    pub pool: Pool,
    pub profile_files: ProfileFiles,
    pub rates: Rates,
    pub long_lived_calls: LongLivedCalls,
    pub sign_in_codes: SignInCodes,
    pub vault: Vault,
    /// By call id.
    pub running: RefCell<HashMap<i64, Rc<Process>>>,
    /// For each workspace, those of the latest call that had any.
    pub denials: RefCell<HashMap<PathBuf, Vec<Denial>>>,
}

impl Warden {
    pub fn new(boot: WardenBoot, store: Rc<Store>, audit: Audit, keeper: Client, supervisor: Client) -> Self {
        Self {
            boot,
            store,
            audit,
            keeper,
            supervisor,
            activity: Activity::default(),
            admission: Admission::default(),
            approvals: Approvals::default(),
            backup: Backup::default(),
            baselines: Baselines::default(),
            conversations: Conversations::default(),
            discoveries: Discoveries::default(),
            injections: Injections::default(),
            jobs: Jobs::default(),
            pool: Pool::default(),
            profile_files: ProfileFiles::default(),
            rates: Rates::default(),
            long_lived_calls: LongLivedCalls::default(),
            sign_in_codes: SignInCodes::default(),
            vault: Vault::default(),
            running: RefCell::default(),
            denials: RefCell::default(),
        }
    }

    pub fn status(&self) -> Status {
        Status {
            version: habitat_protocol::VERSION.to_owned(),
            service: self.audit.service,
            pid: self.boot.supervisor_pid,
            url: self.boot.bound_addresses.url(ListenerKind::Plain),
            tls_url: self.boot.bound_addresses.url(ListenerKind::Tls),
            proxy_url: self.boot.bound_addresses.url(ListenerKind::Proxy),
            started_at: self.boot.started_at,
            jail: self.boot.jail.map(|kind| kind.to_string()),
            has_cgroups: self.boot.has_cgroups,
            running_calls: self.running.borrow().len() as u32,
            ready_runners: self.pool.ready(),
        }
    }

    /// Takes no more calls, and ends those that there are. Nobody waits for a background process.
    pub async fn drain(&self) {
        self.jobs.close();
        self.admission.close();
        self.approvals.close();
        let stop = |everyone: bool| {
            let running = self.running.borrow();
            let stopped = running.values().filter(|process| everyone || process.is_background());
            stopped.for_each(|process| process.control(CallControl::Stop(Stop::Shutdown)));
        };
        stop(false);
        self.long_lived_calls.stop(|_| true);
        if timeout(DRAIN, self.activity.at_rest()).await.is_err() {
            stop(true);
            let _swept_at_the_next_start = timeout(STOPPING, self.activity.at_rest()).await;
        }
        self.give_up_lease().await;
    }
}
