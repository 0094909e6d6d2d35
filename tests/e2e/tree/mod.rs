//! The process tree: its shape, each role's confinement, and what holds when a part of it fails.

mod audit_chain;
mod conditions;
mod confinement;
mod crashes;
mod jail_layers;
mod lifecycle;
mod lost_answers;
mod messages;
mod overload;
mod residue;
mod shape;
mod soak;
pub mod support;
