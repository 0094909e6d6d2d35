//! The store on PostgreSQL: one session, which requests take in turn. Any failure ends it, and the next request
//! opens another, so nothing polls. A commit is on the server's disk before it returns.

mod columns;
mod failure;
mod loader;
mod parameters;
mod pulse;
mod reader;
mod server;
mod session;
mod sharing;
mod tls;
pub mod url;

use std::sync::Arc;
use std::time::Duration;

use habitat_api::Fault;
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::failure::Failure;
pub use self::loader::Loader;
use self::pulse::{LONG_PATIENCE, PATIENCE};
pub use self::reader::Reader;
pub use self::server::{Dial, Server};
use self::session::Session;
pub use self::sharing::IF_ALONE;
use self::sharing::{ALONE, Membership};
use super::batch::Statement;
use super::{Batch, Row, Value, damaged, is_retryable, migrations, raced, values};

/// A failure is reused for as long as it took to detect, up to this. Those who queued behind a request to a silent
/// server are then refused with it, and do not each wait in turn.
const FAILURE_STANDS: Duration = Duration::from_secs(1);

pub struct Postgres {
    server: Server,
    membership: Arc<Membership>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    /// The last failure, and until when new requests get it too.
    outage: Option<(Fault, Instant)>,
}

impl Postgres {
    pub fn new(server: Server) -> Self {
        Self { server, membership: Arc::default(), state: Mutex::default() }
    }

    pub fn is_connected(&self) -> bool {
        self.state.try_lock().is_ok_and(|state| state.session.as_ref().is_some_and(Session::is_open))
    }

    pub async fn migrate(&self) -> anyhow::Result<()> {
        self.script(migrations::PREPARE).await?;
        let applied = self.query(migrations::APPLIED, values![]).await?.pop().ok_or_else(damaged)?.take()?;
        let steps = migrations::steps(applied, migrations::POSTGRES)
            .map_err(|error| error.context(format!("cannot open the store {}", self.server.database)))?;
        for step in steps {
            self.script(&format!("{ALONE} {step}")).await?;
        }
        Ok(())
    }

    pub async fn query(&self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        self.in_turn(PATIENCE, async |session| session.query(statement, values).await).await
    }

    pub async fn commit(&self, batch: Batch) -> Result<(), Fault> {
        let statements =
            [Statement { text: "BEGIN", values: Vec::new(), is_guard: false }].into_iter().chain(batch.0);
        let committed = self.in_turn(PATIENCE, async |session| session.finish(statements, "COMMIT").await);
        committed.await?.then_some(()).ok_or_else(raced)
    }

    /// The server runs statements that come together as one transaction.
    async fn script(&self, statements: &str) -> Result<(), Fault> {
        self.in_turn(LONG_PATIENCE, async |session| session.script(statements).await).await
    }

    /// The session is put back only after success. Work that fails or is dropped half-way takes it along, and the
    /// server rolls back.
    async fn in_turn<T>(
        &self,
        patience: u32,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, Failure>,
    ) -> Result<T, Fault> {
        let (mut state, start) = (self.state.lock().await, Instant::now());
        if let Some((fault, _)) = state.outage.as_ref().filter(|(_, until)| start < *until) {
            return Err(fault.clone());
        }
        let attempt = async {
            let mut session = match state.session.take().filter(Session::is_open) {
                Some(session) => session,
                None => {
                    let session =
                        self.server.session(&self.membership.opening(), self.membership.clone()).await?;
                    self.membership.news.notify_one();
                    session
                }
            };
            let done = session.pulse().unless_silent(patience, work(&mut session)).await?;
            state.session = Some(session);
            Ok(done)
        };
        let done = attempt.await.map_err(|failure: Failure| failure.fault(&self.server.database));
        match (&done, state.outage.take()) {
            (Ok(_), None) => {}
            (Ok(_), Some(_)) => tracing::info!("the store answers again"),
            (Err(fault), earlier) => {
                if earlier.is_none_or(|(earlier, _)| earlier.message != fault.message) {
                    tracing::error!("{fault}");
                }
                let until = Instant::now() + start.elapsed().min(FAILURE_STANDS);
                state.outage = is_retryable(fault).then(|| (fault.clone(), until));
            }
        }
        done
    }
}
