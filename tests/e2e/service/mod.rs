//! What an operator relies on, as far as it can be shown without installing anything. `tests/vm` has the rest.

mod checklist;
mod manager;
mod packaging;
mod tokens;
