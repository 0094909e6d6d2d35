//! The faults that many subjects share.

use habitat_api::{Code, Fault, JailKind, NotRun};

use crate::warden::Warden;

/// Policy's answer to a well-formed call.
pub fn blocked(problem: &str) -> Fault {
    Code::Conflict.because(format!("blocked: {problem}"))
}

/// A well-formed call cannot go on, and policy is not the cause.
pub fn not_run(status: NotRun, problem: impl Into<String>) -> Fault {
    Fault { status, ..Code::Conflict.because(problem) }
}

/// Trying again will not help, unlike with `Code::Unavailable`.
pub fn failed(problem: impl Into<String>) -> Fault {
    not_run(NotRun::Failed, problem)
}

pub fn supervisor_stopped() -> Fault {
    Code::Unavailable.because("the supervisor has stopped")
}

impl Warden {
    pub fn require_full_jail(&self, what: &str) -> Result<(), Fault> {
        if self.boot.jail == Some(JailKind::Reduced) {
            return Err(blocked(&format!(
                "{what} needs the full jail, which this machine does not give; see `anima doctor`"
            )));
        }
        Ok(())
    }
}
