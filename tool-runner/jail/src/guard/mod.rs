//! Pid 1's side of the workspace's guard: it mounts the covers, and asks the guard before a command touches a guarded file.

mod covers;
mod interception;
mod link;
mod mounter;
mod operations;

pub use self::covers::{mount_copies, write_ignore_rules};
pub use self::interception::{intercept, is_possible as can_intercept};
pub use self::link::{GuardLink, SharedLink};
pub use self::mounter::Mounter;
