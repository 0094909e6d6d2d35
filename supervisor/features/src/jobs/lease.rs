//! A service keeps its jobs for as long as it renews its lease. No two clocks are compared: the holder counts from
//! before it has asked for a renewal, and the others from after they have seen it.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::secret::random;
use habitat_api::{Fault, Job};
use habitat_protocol::call::{CallControl, Stop};
use habitat_store::tables::leases::JobHolder;
use habitat_store::{Batch, tables};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::rows::read_job;
use super::states::open_attempt;
use super::{Jobs, RETRY, SERVICE};

/// The time that a service has to end its jobs after its lease has lapsed, with SIGKILL if need be.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Lease {
    renewed_at: Cell<Option<Instant>>,
    /// This service has taken a job.
    pub(super) is_needed: Notify,
    /// Another service may have taken a job.
    pub(super) has_news: Notify,
}

impl Jobs {
    /// Says whether the job is this service's to start.
    pub(super) async fn claim(&self, job: &Job) -> Result<bool, Fault> {
        self.renew_lease().await?;
        tables::jobs::claim(&self.store, self.audit.service, job.id, job.revision).await
    }

    /// Does nothing unless a renewal is due.
    pub(super) async fn renew_lease(&self) -> Result<(), Fault> {
        let (lease, now) = (&self.lease, Instant::now());
        let is_due = |span: &Duration| lease.renewed_at.get().is_none_or(|last| now - last >= *span / 6);
        let Some(span) = self.lease_span.filter(is_due) else { return Ok(()) };
        let (audit, heartbeat) = (&self.audit, i64::from_ne_bytes(random()));
        let renewal = tables::leases::renew(
            &self.store,
            audit.service,
            heartbeat,
            span.as_millis() as i64,
            audit.opened_after,
        );
        audit.has_peers.set(renewal.await?);
        lease.renewed_at.set(Some(now));
        Ok(())
    }

    /// Runs for as long as the warden does, and asks nothing while it has no job.
    pub async fn keep_lease(self: Rc<Self>) {
        let (Some(span), lease) = (self.lease_span, &self.lease) else { return };
        let renew = async {
            loop {
                self.until_it_has_jobs(span / 6).await;
                let _tried_again = self.renew_lease().await;
            }
        };
        let give_way = async {
            loop {
                self.until_it_has_jobs(span / 6).await;
                let renewed_at = lease.renewed_at.get();
                sleep_until(renewed_at.unwrap_or_else(Instant::now) + span).await;
                if lease.renewed_at.get() == renewed_at && self.audit.has_peers.get() {
                    self.stop_all_jobs();
                }
            }
        };
        tokio::join!(renew, give_way);
    }

    /// Ends the lease at once, so that no other service has to wait for it to lapse.
    pub async fn give_up_lease(&self) {
        let mut batch = Batch::default();
        tables::jobs::release_queued(self.audit.service, &mut batch);
        tables::leases::delete(self.audit.service, &mut batch);
        if self.store.is_connected() {
            let _it_lapses = self.store.commit(batch).await;
        }
    }

    /// Runs for as long as the warden does, and asks nothing while no other service has a job.
    pub async fn watch_leases(self: Rc<Self>) {
        let mut beats = HashMap::new();
        loop {
            match self.check_leases(&mut beats).await {
                Ok(None) => self.lease.has_news.notified().await,
                Ok(Some(pause)) => sleep(pause).await,
                Err(_the_store_is_away) => {
                    // Nobody could renew meanwhile.
                    beats.clear();
                    sleep(RETRY).await;
                }
            }
        }
    }

    /// `beats` has each holder's last, and since when it is known. Gives when to look again.
    async fn check_leases(
        &self,
        beats: &mut HashMap<i64, (Option<i64>, Instant)>,
    ) -> Result<Option<Duration>, Fault> {
        let (rows, earlier, mut pause) = (
            tables::leases::other_job_holders(&self.store, self.audit.service).await?,
            std::mem::take(beats),
            None,
        );
        for JobHolder { service: holder, heartbeat: beat, span_ms } in rows {
            let span = span_ms.map(|span| Duration::from_millis(span.unsigned_abs()));
            let since = earlier
                .get(&holder)
                .filter(|(seen, _)| *seen == beat)
                .map_or_else(Instant::now, |(_, since)| *since);
            if span.is_none_or(|span| since.elapsed() >= span + GRACE) {
                self.take_jobs_from(holder, beat).await?;
            }
            beats.insert(holder, (beat, since));
            pause = Some(RETRY);
        }
        // A claim may have been given up, of which no entry tells.
        if !earlier.is_empty() || pause.is_some() {
            self.wake_queue();
        }
        Ok(pause)
    }

    /// Its attempts end as their calls did, or as interrupted. Only what has not started is left to another.
    async fn take_jobs_from(&self, holder: i64, beat: Option<i64>) -> Result<(), Fault> {
        let _lock = self.lock.lock().await;
        // Read first, so that an attempt which the holder starts after its return is not among them.
        let rows = tables::jobs::started_by(&self.store, holder).await?;
        if !tables::leases::expire(&self.store, holder, beat).await? {
            return Ok(());
        }
        tracing::warn!("the lease of service {holder} has ended, and its jobs with it");
        for job in rows.iter().filter_map(|row| read_job(row, &self.audit.key).ok()) {
            if open_attempt(&job).is_some_and(|attempt| attempt.service == holder) {
                self.end_attempt_of(&job, SERVICE).await?;
            }
        }
        // Any job that still names this service has a column that contradicts its sealed state.
        tables::jobs::release_all(&self.store, holder).await
    }

    fn stop_all_jobs(&self) {
        for (id, live) in self.live.borrow().iter() {
            if live.wanted.take().is_some() {
                tracing::error!("job {id} is stopped, since the lease could not be renewed");
            }
            live.process().inspect(|process| process.control(CallControl::Stop(Stop::Shutdown)));
        }
    }

    async fn until_it_has_jobs(&self, at_least: Duration) {
        sleep(at_least).await;
        while self.live.borrow().is_empty() {
            self.lease.is_needed.notified().await;
        }
    }
}
