//! Heuristics about a value: how likely it is to occur by chance, which passwords it contains, and whether it
//! is a plain setting. Masking and importing share these rules.

mod embedded;
mod names;
mod settings;
mod shape;
#[cfg(test)]
mod tests;

pub use self::embedded::{embedded_secrets, named_secrets, secret_in_address};
pub use self::names::names_a_secret;
pub use self::settings::is_plain_setting;
pub use self::shape::{Rarity, SHORTEST_MASKED, has_random_part};
