//! What decisions need to know about this machine.

use habitat_api::{Fault, JailKind};
use habitat_protocol::home::Home;

use crate::faults::blocked;

pub struct Machine {
    pub home: Home,
    /// Absent if no jail can be built.
    pub jail: Option<JailKind>,
}

impl Machine {
    pub fn require_full_jail(&self, what: &str) -> Result<(), Fault> {
        if self.jail == Some(JailKind::Reduced) {
            return Err(blocked(&format!(
                "{what} needs the full jail, which this machine does not give; see `anima doctor`"
            )));
        }
        Ok(())
    }
}
