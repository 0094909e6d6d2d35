//! How several services keep out of each other's way. All of it rests on advisory locks, which end with their session.

use std::sync::OnceLock;

use habitat_api::Fault;
use tokio::sync::Notify;

use super::Postgres;
use super::pulse::PATIENCE;
use crate::{Batch, raced, values};

/// Each service holds it shared, and what needs the database alone takes it whole. It is "anima" in ASCII.
macro_rules! database {
    () => {
        "418464230753"
    };
}
/// Held from reading the audit's newest id to the commit of the next.
const AUDIT: i64 = 418_464_230_754;
/// With a service's number, it keeps a copy of its home from forking its chain.
const SERVICE: i32 = 0x616e_696d;

pub const ALONE: &str =
    concat!("SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_xact_lock(", database!(), ");");
pub const ALONE_FOR_THE_SESSION: &str =
    concat!("SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_lock(", database!(), ");");
pub const IF_ALONE: &str = concat!("SELECT 1 WHERE pg_try_advisory_xact_lock(", database!(), ")");

const END_EARLIER_SESSIONS: &str = "
    SELECT pg_terminate_backend(earlier.pid) FROM pg_stat_activity earlier, pg_stat_activity own
    WHERE own.pid = pg_backend_pid() AND earlier.backend_start < own.backend_start
        AND (earlier.application_name, earlier.usesysid, earlier.datid) = (own.application_name, own.usesysid, own.datid);";

/// What a service's sessions have in common.
#[derive(Default)]
pub struct Membership {
    number: OnceLock<i64>,
    /// Another service has added to the audit, or may have while there was no session.
    pub news: Notify,
    /// No news comes until a request opens the next.
    pub session_dropped: Notify,
}

impl Membership {
    /// Once it has passed the audit's lock, what an earlier session was committing has happened or never will. A
    /// service that stalls with that lock loses its session before the others lose their patience.
    pub fn opening(&self) -> String {
        format!(
            "{END_EARLIER_SESSIONS}
            SET idle_in_transaction_session_timeout = '{}s';
            SET LOCAL lock_timeout = '3s';
            SELECT pg_advisory_lock_shared({});
            {}
            SET LOCAL lock_timeout = 0;
            SELECT pg_advisory_xact_lock({AUDIT});
            LISTEN habitat;",
            PATIENCE - 2,
            database!(),
            self.own_lock()
        )
    }

    pub fn hear(&self, sender: &str) {
        if sender.parse().ok().as_ref() != self.number.get() {
            self.news.notify_one();
        }
    }

    fn own_lock(&self) -> String {
        let lock = |number| format!("SELECT pg_advisory_lock({SERVICE}, {number});");
        self.number.get().map(lock).unwrap_or_default()
    }
}

impl Postgres {
    pub async fn enrol(&self, number: i64) -> Result<(), Fault> {
        self.membership.number.get_or_init(|| number);
        self.script(&format!("SET LOCAL lock_timeout = '3s'; {}", self.membership.own_lock())).await
    }

    pub async fn news(&self) {
        self.membership.news.notified().await;
    }

    pub async fn session_dropped(&self) {
        self.membership.session_dropped.notified().await;
    }

    pub async fn connected_services(&self) -> Result<Vec<i64>, Fault> {
        let statement = format!(
            "SELECT CAST(objid AS BIGINT) FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {SERVICE} \
             AND objsubid = 2 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        );
        self.query(&statement, values![]).await?.into_iter().map(|mut row| row.take()).collect()
    }

    pub async fn append(&self, build: impl FnOnce(i64) -> Batch) -> Result<(), Fault> {
        let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({AUDIT}); SELECT max(id) FROM audit");
        let end = format!("NOTIFY habitat, '{}'; COMMIT", self.membership.number.get().unwrap_or(&0));
        let committed = self.in_turn(PATIENCE, async |session| {
            let newest = session.last_number(&begin).await?;
            session.finish(build(newest.unwrap_or(0)).0, &end).await
        });
        committed.await?.then_some(()).ok_or_else(raced)
    }
}
