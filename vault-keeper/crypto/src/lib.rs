//! The vault's cryptography, shared by the vault-keeper and the owner's clients. It does no I/O, so that it also
//! compiles to WebAssembly.

pub mod envelope;
pub mod handover;
pub mod master_key;
pub mod seal;
pub mod totp;
#[cfg(test)]
mod vectors;
