//! Counts each principal's requests against its profile's `limits.calls_per_minute`.

use std::rc::Rc;
use std::time::Instant;

use habitat_api::limits::CALLS_PER_MINUTE;
use habitat_api::{Fault, Request};
use habitat_policy::principal::Principal;
use habitat_policy::rate::Rates;

use crate::profile_files::ProfileFiles;

pub struct RateLimit {
    profiles: Rc<ProfileFiles>,
    buckets: Rates,
}

impl RateLimit {
    pub(crate) fn new(profiles: &Rc<ProfileFiles>) -> Rc<Self> {
        Rc::new(Self { profiles: profiles.clone(), buckets: Rates::default() })
    }

    pub(crate) async fn count_request(&self, principal: &Principal, request: &Request) -> Result<(), Fault> {
        let named = match request {
            Request::CallTool(call) => call.profile.as_deref(),
            Request::Run(run) => run.profile.as_deref(),
            // A stream counts once, as it opens.
            Request::ListEvents(events) if events.waits => return Ok(()),
            // A runaway loop must not keep the owner from looking at it and ending it.
            _ if principal.is_owner() => return Ok(()),
            _ => None,
        };
        self.count_call(principal, named).await
    }

    /// Counts against the rate of the `named` profile, or of the principal's own.
    pub async fn count_call(&self, principal: &Principal, named: Option<&str>) -> Result<(), Fault> {
        let profiles = self.profiles.load().await.ok();
        let profile = profiles.as_ref().and_then(|profiles| principal.profile(profiles, named).ok());
        let (name, per_minute) =
            profile.map_or(("", CALLS_PER_MINUTE), |profile| (&profile.name, profile.calls_per_minute));
        self.buckets.take(&principal.name, name, per_minute, Instant::now())
    }
}
