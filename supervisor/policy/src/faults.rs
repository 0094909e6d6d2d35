//! The faults that end a well-formed call before it runs.

use habitat_api::{Code, Fault, NotRun};

/// A refusal by the policy.
pub fn blocked(problem: &str) -> Fault {
    Code::Conflict.because(format!("blocked: {problem}"))
}

/// The call cannot go on, and the policy is not the cause.
pub fn not_run(status: NotRun, problem: impl Into<String>) -> Fault {
    Fault { status, ..Code::Conflict.because(problem) }
}

/// Trying again will not help, unlike with `Code::Unavailable`.
pub fn failed(problem: impl Into<String>) -> Fault {
    not_run(NotRun::Failed, problem)
}

/// Whether a fault is the final answer to a well-formed call. Such a call is recorded in the audit.
pub fn is_final(fault: &Fault) -> bool {
    matches!(fault.code, Code::Conflict | Code::NotFound)
}
