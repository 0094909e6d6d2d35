//! The runner, which carries out one call, and the jail that holds its command.

mod broker;
pub mod credential_files;
pub mod denials;
mod drivers;
pub mod files;
pub mod guard;
mod jail;
pub mod mask;
mod probe;
mod runner;
mod sys;
mod view;
mod workers;

pub use self::broker::{dns, requests};
pub use self::jail::private_home::PrivateHome;
pub use self::jail::trust::{certificates_in, system_roots};
pub use self::probe::{full_jail_works, probe};
pub use self::runner::run;
pub use self::workers::{Listener, Told};
