//! The result of setting up either kind of jail for a call.

use std::ffi::OsString;
use std::fs::File;

use habitat_protocol::confine::FileRules;

use crate::watchdog::Tmp;

/// What the jail has set up for a call, before it is sealed.
pub struct CallSetup {
    pub rules: FileRules,
    /// Variables such as `HOME`, whose values depend on the kind of jail.
    pub env: Vec<(&'static str, OsString)>,
    pub tmp: Tmp,
    pub locks: Vec<File>,
}
