//! Packs the binary's relocations where the C library can load them. Each call starts the binary afresh, and the
//! packed table is a small fraction of the plain one.

use std::env;
use std::process::Command;

/// The first glibc whose loader reads packed relocations.
const GLIBC: (u32, u32) = (2, 36);

fn main() {
    // Set for a binary that will run on other machines, whose glibc may be older.
    println!("cargo::rerun-if-env-changed=ANIMA_PORTABLE");
    let is_for_this_machine =
        env::var_os("ANIMA_PORTABLE").is_none() && env::var("HOST") == env::var("TARGET");
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= GLIBC) {
        // A linker that does not know the option ignores it.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
