//! Secret files: which they are, and what a jail gets in their place.

pub mod catalogue;
pub mod redact;
pub mod view;
