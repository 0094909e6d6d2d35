//! How many calls may run, and how many may wait.

use std::sync::Arc;

use habitat_protocol::api::{Code, Fault};
use habitat_protocol::limits::{
    BACKGROUND_AT_ONCE, BACKGROUND_PER_CONVERSATION, CALLS_AT_ONCE, CALLS_WAITING, RESIDENTS_AT_ONCE,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};

use crate::conversations::Conversation;

pub type Slot = OwnedSemaphorePermit;

/// Background processes have slots of their own, so that servers cannot keep every call waiting.
pub struct Admission {
    foreground: Arc<Semaphore>,
    background: Arc<Semaphore>,
    residents: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            foreground: Semaphore::new(CALLS_AT_ONCE).into(),
            background: Semaphore::new(BACKGROUND_AT_ONCE).into(),
            residents: Semaphore::new(RESIDENTS_AT_ONCE).into(),
            waiting: Semaphore::new(CALLS_WAITING),
        }
    }
}

impl Admission {
    pub async fn foreground(&self) -> Result<Slot, Fault> {
        let _waiting = self.waiting.try_acquire().map_err(|_| {
            too_many(format!(
                "{CALLS_AT_ONCE} calls are running and {CALLS_WAITING} are waiting, which is the limit"
            ))
        })?;
        self.foreground.clone().acquire_owned().await.map_err(|_| stopping())
    }

    pub fn background(&self, conversation: &Conversation) -> Result<Slot, Fault> {
        let full =
            |limit, whose| too_many(format!("{whose} may have {limit} background processes; end one first"));
        if conversation.background().iter().filter(|process| !process.has_ended()).count()
            >= BACKGROUND_PER_CONVERSATION
        {
            return Err(full(BACKGROUND_PER_CONVERSATION, "a conversation"));
        }
        self.background.clone().try_acquire_owned().map_err(|error| match error {
            TryAcquireError::NoPermits => full(BACKGROUND_AT_ONCE, "the service"),
            TryAcquireError::Closed => stopping(),
        })
    }

    pub fn resident(&self) -> Result<Slot, Fault> {
        self.residents.clone().try_acquire_owned().map_err(|error| match error {
            TryAcquireError::NoPermits => too_many(format!(
                "conversations keep {RESIDENTS_AT_ONCE} programs running, which is the limit; close one"
            )),
            TryAcquireError::Closed => stopping(),
        })
    }

    pub fn close(&self) {
        self.residents.close();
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
        let admission = Admission::default();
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
