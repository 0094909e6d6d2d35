//! The calls that are running, and the latest denials in each workspace.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use habitat_api::Denial;

use super::Process;

#[derive(Default)]
pub struct Running {
    processes: RefCell<HashMap<i64, Rc<Process>>>,
    /// For each workspace, those of the latest call that had any.
    denials: RefCell<HashMap<PathBuf, Vec<Denial>>>,
}

impl Running {
    pub(crate) fn add(&self, process: &Rc<Process>) {
        self.processes.borrow_mut().insert(process.id, process.clone());
    }

    pub(crate) fn remove(&self, call_id: i64) {
        self.processes.borrow_mut().remove(&call_id);
    }

    pub(crate) fn all(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().values().cloned().collect()
    }

    pub(crate) fn note_denials(&self, workspace: &Path, denials: &[Denial]) {
        if !denials.is_empty() {
            self.denials.borrow_mut().insert(workspace.to_owned(), denials.to_vec());
        }
    }

    pub(crate) fn latest_denials(&self, workspace: &Path) -> Vec<Denial> {
        self.denials.borrow().get(workspace).cloned().unwrap_or_default()
    }
}
