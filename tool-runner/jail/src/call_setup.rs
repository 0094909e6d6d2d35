//! The result of setting up either kind of jail for a call.

use std::ffi::OsString;
use std::fs::File;

use habitat_protocol::confine::FileRules;

use crate::watchdog::Tmp;

/// What either kind of jail has made for a call, short of sealing it.
pub struct Furnished {
    pub rules: FileRules,
    /// Where this jail has `HOME` and the like.
    pub env: Vec<(&'static str, OsString)>,
    pub tmp: Tmp,
    pub locks: Vec<File>,
}
