//! What the warden, a runner and the jail's pid 1 say to each other about one call.

mod course;
mod driver;
mod filling;
mod need;
mod outcome;
mod plan;
mod snapshot;
mod wires;
mod worker;

pub use self::{
    course::*, driver::*, filling::*, need::*, outcome::*, plan::*, snapshot::*, wires::*, worker::*,
};
