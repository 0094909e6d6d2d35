//! The one way to run something in a jail. Every call takes these steps, whoever has started it:
//!
//! 1. `service::dispatch` authenticates the caller, and checks its scope and its rate.
//! 2. A feature parses the request into a `CallRequest`.
//! 3. [`Authorizer`] has the call permitted, planned by [`Planner`] and decided. It asks the owner if need be.
//! 4. [`Launcher`] takes the `Authorized` call, has a checkpoint taken and its jail built, commits it to the audit
//!    and only then starts it.
//! 5. [`Monitor`] records its output and its end.
//!
//! [`Recorder`] records the calls that do not get as far as a launch, and those that need no jail.

mod authorize;
mod call;
mod launch;
mod monitor;
mod plan;
mod record;

pub use self::authorize::{Authorizer, Waiting};
pub use self::call::{Call, CallInfo, NotStarted};
pub use self::launch::{CallKind, JobStart, Launcher, home_name};
pub use self::monitor::Monitor;
pub use self::plan::Planner;
pub use self::record::Recorder;
