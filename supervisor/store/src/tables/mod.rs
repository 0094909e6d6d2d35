//! One module for each subject. A function that takes a `Batch` only adds to it, and the caller commits it, usually
//! together with an audit entry.

pub mod approvals;
pub mod audit;
pub mod audit_index;
pub mod audit_sizes;
pub mod baselines;
pub mod grants;
pub mod held_back;
pub mod injections;
pub mod items;
pub mod jobs;
pub mod keys;
pub mod leases;
pub mod settings;
pub mod tokens;
