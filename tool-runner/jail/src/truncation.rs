//! Before its version 3 (Linux 6.2), Landlock lets a process empty a file that it may not write. The full jail's
//! mounts stop that. The reduced jail leaves only the ways that open the file for writing, which Landlock checks.

use habitat_protocol::confine::syscalls::Argument::Masked;
use habitat_protocol::confine::syscalls::{RefusalFilter, Rule, call, call_with};
use habitat_protocol::sys::landlock_abi;
use libc::{O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};

const COVERED_FROM: u32 = 3;
/// The access mode with both bits set, which opens for neither reading nor writing.
const NEITHER: i32 = O_WRONLY | O_RDWR;

macro_rules! truncating {
    ($number:ident, $flags_at:literal, $mode:ident) => {
        call_with(
            libc::$number,
            &[Masked($flags_at, (O_TRUNC | NEITHER) as u64, (O_TRUNC | $mode) as u64)],
            "empty a file without opening it for writing",
        )
    };
}

const REFUSED: &[Rule] = &[
    call(libc::SYS_truncate, "cut a file without opening it"),
    truncating!(SYS_openat, 2, O_RDONLY),
    truncating!(SYS_openat, 2, NEITHER),
    #[cfg(target_arch = "x86_64")]
    truncating!(SYS_open, 1, O_RDONLY),
    #[cfg(target_arch = "x86_64")]
    truncating!(SYS_open, 1, NEITHER),
];
const UNKNOWN: &[Rule] = &[call(libc::SYS_openat2, "a filter cannot see its flags")];

/// Apply it only to the command, because pid 1 needs `openat2`.
pub fn refuse_where_landlock_cannot() -> anyhow::Result<()> {
    if landlock_abi() < Some(COVERED_FROM) {
        RefusalFilter::new(REFUSED.iter())?.apply()?;
        RefusalFilter::answering(UNKNOWN.iter(), libc::ENOSYS)?.apply()?;
    }
    Ok(())
}
