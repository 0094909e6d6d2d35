//! What the warden, a runner and the jail's pid 1 say to each other about one call.

mod course;
mod outcome;
mod plan;
mod wires;
mod worker;

pub use self::{course::*, outcome::*, plan::*, wires::*, worker::*};
