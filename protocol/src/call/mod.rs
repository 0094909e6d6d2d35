//! What the warden, a runner and the jail's pid 1 say to each other about one call.

mod broker;
mod control;
mod driver;
mod driver_request;
mod outcome;
mod plan;
mod snapshot;
mod template;
mod worker;

pub use self::{
    broker::*, control::*, driver::*, driver_request::*, outcome::*, plan::*, snapshot::*, template::*,
    worker::*,
};
