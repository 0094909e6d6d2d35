//! How many calls may run, how many may wait, and how many commands may be connected. All of them hold descriptors,
//! so a low limit on open files lowers these numbers: a warden without descriptors could not even take a runner.

use std::sync::Arc;

use habitat_api::limits::{
    BACKGROUND_AT_ONCE, BACKGROUND_PER_CONVERSATION, CALLS_AT_ONCE, CALLS_WAITING, LONG_LIVED_AT_ONCE,
};
use habitat_api::{Code, Fault};
use habitat_protocol::conditions::Conditions;
use habitat_protocol::role::Role;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};

/// For the store, the listeners, ready runners and messages on their way.
const RESERVED_DESCRIPTORS: usize = 64;
/// The runner's channel and secret channel, and the jail's two namespaces.
const DESCRIPTORS_PER_CALL: usize = 4;
/// The streams of an `anima run`.
const DESCRIPTORS_PER_TURN: usize = 3;
/// The kernel counts all descriptors that an account has under way against each sender's limit, often 1,024.
const MOST_TURNS: usize = 2 * CALLS_AT_ONCE;
/// Connections that are kept for the owner, so that tokens' clients cannot use them all and block a revocation.
const OWNERS_CONNECTIONS: usize = 8;

pub struct Slot {
    _own: OwnedSemaphorePermit,
    _lasting: Option<OwnedSemaphorePermit>,
}

/// Background processes have slots of their own, so that servers cannot keep every call waiting.
pub struct Admission {
    open_files: usize,
    calls_at_once: usize,
    foreground: Arc<Semaphore>,
    background: Arc<Semaphore>,
    long_lived_calls: Arc<Semaphore>,
    /// What the descriptors allow of background processes and long-lived calls together.
    lasting: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    connections: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        Self::within(Conditions::ceiling().most_open_files())
    }
}

impl Admission {
    /// Half of the descriptors go to connections, and half to calls.
    fn within(open_files: usize) -> Self {
        let half = open_files.saturating_sub(RESERVED_DESCRIPTORS).min(Semaphore::MAX_PERMITS) / 2;
        // A third for the calls in the foreground. Their turns and the lasting calls share the rest.
        let turns = (half / (3 * DESCRIPTORS_PER_CALL)).min(MOST_TURNS);
        let calls_at_once = turns.min(CALLS_AT_ONCE);
        let lasting = (half - turns * DESCRIPTORS_PER_TURN) / DESCRIPTORS_PER_CALL - calls_at_once;
        Self {
            open_files,
            calls_at_once,
            foreground: Semaphore::new(calls_at_once).into(),
            background: Semaphore::new(BACKGROUND_AT_ONCE).into(),
            long_lived_calls: Semaphore::new(LONG_LIVED_AT_ONCE).into(),
            lasting: Semaphore::new(lasting).into(),
            turns: Semaphore::new(turns).into(),
            connections: Semaphore::new(half).into(),
            waiting: Semaphore::new(CALLS_WAITING),
        }
    }

    /// The service's own roles are always let in.
    pub fn connection(&self, role: Role) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        let kept_free = match role {
            Role::Cli => 0,
            Role::Client | Role::Agent => OWNERS_CONNECTIONS,
            _ => return Ok(None),
        };
        let place = self.connections.clone().try_acquire_owned().ok();
        let place = place.filter(|_| self.connections.available_permits() >= kept_free);
        place.map(Some).ok_or_else(|| self.out_of_descriptors("connected commands"))
    }

    /// An `anima run` waits here first, with no descriptor but its connection.
    pub async fn turn(&self) -> Result<OwnedSemaphorePermit, Fault> {
        self.wait_for(&self.turns).await
    }

    pub async fn foreground(&self) -> Result<Slot, Fault> {
        Ok(Slot { _own: self.wait_for(&self.foreground).await?, _lasting: None })
    }

    pub fn reason_to_wait(&self) -> String {
        let Self { calls_at_once, open_files, .. } = self;
        match *calls_at_once {
            CALLS_AT_ONCE => format!("the service runs {calls_at_once} calls at once"),
            _ => format!(
                "the service runs {calls_at_once} calls at once under its limit of {open_files} open files"
            ),
        }
    }

    async fn wait_for(&self, places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Fault> {
        let _waiting = self.waiting.try_acquire().map_err(|_| {
            let running = self.calls_at_once;
            too_many(format!(
                "{running} calls are running and {CALLS_WAITING} are waiting, which is the limit"
            ))
        })?;
        places.clone().acquire_owned().await.map_err(|_| stopping())
    }

    /// `in_conversation` is how many background processes the call's conversation has already.
    pub fn background(&self, in_conversation: usize) -> Result<Slot, Fault> {
        let full =
            |limit, whose| too_many(format!("{whose} may have {limit} background processes; end one first"));
        if in_conversation >= BACKGROUND_PER_CONVERSATION {
            return Err(full(BACKGROUND_PER_CONVERSATION, "a conversation"));
        }
        let own = self.background.clone().try_acquire_owned().map_err(|error| match error {
            TryAcquireError::NoPermits => full(BACKGROUND_AT_ONCE, "the service"),
            TryAcquireError::Closed => stopping(),
        })?;
        self.lasting(own)
    }

    pub fn long_lived(&self) -> Result<Slot, Fault> {
        let own = self.long_lived_calls.clone().try_acquire_owned().map_err(|error| match error {
            TryAcquireError::NoPermits => too_many(format!(
                "conversations keep {LONG_LIVED_AT_ONCE} programs running, which is the limit; close one"
            )),
            TryAcquireError::Closed => stopping(),
        })?;
        self.lasting(own)
    }

    fn lasting(&self, own: OwnedSemaphorePermit) -> Result<Slot, Fault> {
        let lasting = self.lasting.clone().try_acquire_owned();
        let lasting =
            lasting.map_err(|_| self.out_of_descriptors("background processes and hosted programs"))?;
        Ok(Slot { _own: own, _lasting: Some(lasting) })
    }

    fn out_of_descriptors(&self, what: &str) -> Fault {
        too_many(format!(
            "the service has as many {what} as its limit of {} open files allows, so nothing was started; \
             run fewer at once, or restart it under a higher `ulimit -Hn`",
            self.open_files
        ))
    }

    pub fn close(&self) {
        self.turns.close();
        self.long_lived_calls.close();
        self.foreground.close();
        self.background.close();
    }
}

fn too_many(problem: String) -> Fault {
    Fault { retry_after_seconds: Some(1), ..Code::TooManyCalls.because(problem) }
}

fn stopping() -> Fault {
    Code::Unavailable.because("the service is stopping; try again")
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn poll<F: Future>(call: &mut Pin<Box<F>>) -> Poll<F::Output> {
        call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn calls_run_then_wait_then_are_refused() {
        let admission = Admission::within(4096);
        let mut calls: Vec<_> =
            (0..=CALLS_AT_ONCE + CALLS_WAITING).map(|_| Box::pin(admission.foreground())).collect();
        let mut answers: Vec<Poll<Result<Slot, Fault>>> = calls.iter_mut().map(poll).collect();
        assert!(matches!(answers.pop(), Some(Poll::Ready(Err(fault))) if fault.code == Code::TooManyCalls));
        assert!(answers[..CALLS_AT_ONCE].iter().all(|answer| matches!(answer, Poll::Ready(Ok(_)))));
        assert!(answers[CALLS_AT_ONCE..].iter().all(Poll::is_pending));
        answers[0] = Poll::Pending;
        assert!(matches!(poll(&mut calls[CALLS_AT_ONCE]), Poll::Ready(Ok(_))));
    }
}
