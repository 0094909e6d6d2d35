//! What must hold for any input. `tests/fuzz` feeds each function from libFuzzer, and the test here feeds it the files
//! in `seeds/`, where each finding stays.

mod brokers;
mod channel;
mod files;
mod network;
mod output;
mod shell;

pub use self::brokers::{databases, key_exchanges, placeholders, pushes, signatures};
pub use self::channel::messages;
pub use self::files::{git_settings, imports, profiles};
pub use self::network::{hosts, names, paths};
pub use self::output::{masking, worker_events};
pub use self::shell::commands;

#[cfg(test)]
mod tests {
    use std::fs;

    macro_rules! replay {
        ($($target:ident),*) => {$(
            #[test]
            fn $target() {
                let seeds = fs::read_dir(concat!("seeds/", stringify!($target))).unwrap();
                let seeds = Vec::from_iter(seeds.map(|seed| seed.unwrap().path()));
                assert!(!seeds.is_empty());
                for seed in seeds {
                    println!("{}", seed.display());
                    super::$target(&fs::read(seed).unwrap());
                }
            }
        )*};
    }

    replay!(commands, git_settings, hosts, imports, masking, messages, names, paths, profiles, worker_events);
    replay!(databases, key_exchanges, placeholders, pushes, signatures);
}
