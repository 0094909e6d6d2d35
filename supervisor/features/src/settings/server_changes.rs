//! Which hosted servers a change of the settings affects.

use habitat_store::Batch;
use habitat_warden::approvals::forget_tools;
use serde_json::Value;

pub struct ServerChanges {
    /// Their names, including the removed ones.
    pub changed: Vec<String>,
    removed: Vec<String>,
}

impl ServerChanges {
    pub fn between(old: &Value, new: &Value) -> Self {
        let names = old.as_object().into_iter().flat_map(|servers| servers.keys());
        let changed = Vec::from_iter(names.filter(|name| old[name] != new[name]).cloned());
        Self { removed: changed.iter().filter(|name| new[name].is_null()).cloned().collect(), changed }
    }

    pub fn forget_removed_tools(&self, batch: &mut Batch) {
        self.removed.iter().for_each(|name| forget_tools(name, batch));
    }
}
