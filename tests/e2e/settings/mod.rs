//! What a call gets of the owner's settings, variables, devices and keys. `cases/settings.toml` has each tool.

mod credentials;
mod devices;
mod edits;
mod signing;
mod variables;
mod worktrees;
