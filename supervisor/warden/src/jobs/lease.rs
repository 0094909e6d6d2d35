//! A service keeps its jobs for as long as it renews its lease. No two clocks are compared: the holder counts from
//! before it has asked for a renewal, and the others from after they have seen it.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use habitat_api::secret::random;
use habitat_api::{Fault, Job};
use habitat_protocol::call::{CallControl, Stop};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::queue::{RETRY, SERVICE};
use super::rows::read_job;
use super::states::open_attempt;
use crate::store::{Batch, damaged, values};
use crate::warden::Warden;

/// For a holder to end its jobs in, with SIGKILL too.
const GRACE: Duration = Duration::from_secs(4);
const RENEW: &str = "INSERT INTO leases (service, beat, span_ms, started_after) VALUES ($1, $2, $3, $4) \
    ON CONFLICT (service) DO UPDATE SET beat = $2, span_ms = $3, started_after = $4 \
    RETURNING (SELECT count(*) FROM leases WHERE service <> $1)";
const HOLDERS: &str = "SELECT DISTINCT jobs.service, beat, span_ms FROM jobs LEFT JOIN leases ON leases.service = jobs.service \
    WHERE status IN ('queued', 'running', 'paused') AND jobs.service <> $1";
pub(super) const RELEASE: &str = "UPDATE jobs SET service = NULL WHERE status = 'queued' AND service = $1";

#[derive(Default)]
pub struct Lease {
    renewed_at: Cell<Option<Instant>>,
    pub has_peers: Cell<bool>,
    /// This service has taken a job.
    pub(super) is_needed: Notify,
    /// Another may have.
    pub(super) has_news: Notify,
}

impl Warden {
    /// Says whether the job is this service's to start.
    pub(super) async fn claim(&self, job: &Job) -> Result<bool, Fault> {
        self.renew_lease().await?;
        let statement = "UPDATE jobs SET service = $1 WHERE id = $2 AND revision = $3 AND COALESCE(service, $1) = $1 RETURNING id";
        Ok(self.store.one(statement, values![self.audit.service, job.id, job.revision]).await?.is_some())
    }

    /// If it is due.
    pub(super) async fn renew_lease(&self) -> Result<(), Fault> {
        let (lease, now) = (&self.jobs.lease, Instant::now());
        let is_due = |span: &Duration| lease.renewed_at.get().is_none_or(|last| now - last >= *span / 6);
        let Some(span) = self.lease_span().filter(is_due) else { return Ok(()) };
        let row = values![
            self.audit.service,
            i64::from_ne_bytes(random()),
            span.as_millis() as i64,
            self.audit.opened_after
        ];
        lease.has_peers.set(self.store.one(RENEW, row).await?.ok_or_else(damaged)?.take()?);
        lease.renewed_at.set(Some(now));
        Ok(())
    }

    /// Runs for as long as the warden does, and asks nothing while it has no job.
    pub async fn keep_lease(self: Rc<Self>) {
        let (Some(span), lease) = (self.lease_span(), &self.jobs.lease) else { return };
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
                if lease.renewed_at.get() == renewed_at && lease.has_peers.get() {
                    self.stop_all_jobs();
                }
            }
        };
        tokio::join!(renew, give_way);
    }

    /// So that no other service waits for it to lapse.
    pub async fn give_up_lease(&self) {
        let mut batch = Batch::of(RELEASE, values![self.audit.service]);
        batch.add("DELETE FROM leases WHERE service = $1", values![self.audit.service]);
        if self.store.is_connected() {
            let _it_lapses = self.store.commit(batch).await;
        }
    }

    /// Runs for as long as the warden does, and asks nothing while no other service has a job.
    pub async fn watch_leases(self: Rc<Self>) {
        let mut beats = HashMap::new();
        loop {
            match self.check_leases(&mut beats).await {
                Ok(None) => self.jobs.lease.has_news.notified().await,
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
        let (rows, earlier, mut pause) =
            (self.store.query(HOLDERS, values![self.audit.service]).await?, std::mem::take(beats), None);
        for mut row in rows {
            let (holder, beat, span_ms): (i64, Option<i64>, Option<i64>) =
                (row.take()?, row.take()?, row.take()?);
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
            self.jobs.look_again();
        }
        Ok(pause)
    }

    /// Its attempts end as their calls did, or as interrupted. Only what has not started is left to another.
    async fn take_jobs_from(&self, holder: i64, beat: Option<i64>) -> Result<(), Fault> {
        let _lock = self.jobs.lock.lock().await;
        // Read first, so that an attempt which the holder starts after its return is not among them.
        let statement = "SELECT id, state FROM jobs WHERE status IN ('running', 'paused') AND service = $1";
        let rows = self.store.query(statement, values![holder]).await?;
        self.store
            .commit(Batch::of("DELETE FROM leases WHERE service = $1 AND beat = $2", values![holder, beat]))
            .await?;
        if self.store.one("SELECT beat FROM leases WHERE service = $1", values![holder]).await?.is_some() {
            return Ok(());
        }
        tracing::warn!("the lease of service {holder} has ended, and its jobs with it");
        for job in rows.into_iter().filter_map(|mut row| read_job(&mut row, &self.audit.key).ok()) {
            if open_attempt(&job).is_some_and(|attempt| attempt.service == holder) {
                self.end_attempt_of(&job, SERVICE).await?;
            }
        }
        // What is left has a column that its sealed state does not bear out.
        let release = "UPDATE jobs SET service = NULL WHERE status IN ('queued', 'running', 'paused') AND service = $1 \
                       AND NOT EXISTS (SELECT 1 FROM leases WHERE service = $1)";
        self.store.commit(Batch::of(release, values![holder])).await
    }

    fn stop_all_jobs(&self) {
        for (id, live) in self.jobs.live.borrow().iter() {
            if live.wanted.take().is_some() {
                tracing::error!("job {id} is stopped, since the lease could not be renewed");
            }
            live.process().inspect(|process| process.control(CallControl::Stop(Stop::Shutdown)));
        }
    }

    async fn until_it_has_jobs(&self, at_least: Duration) {
        sleep(at_least).await;
        while self.jobs.live.borrow().is_empty() {
            self.jobs.lease.is_needed.notified().await;
        }
    }

    fn lease_span(&self) -> Option<Duration> {
        self.boot.database.as_ref().map(|database| database.lease)
    }
}
