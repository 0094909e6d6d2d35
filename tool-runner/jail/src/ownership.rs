//! Changes of a file's owner. A jail has only the owner's account, and the kernel would answer EINVAL for any other,
//! which no program expects.

use habitat_api::JailKind;
use habitat_protocol::confine::syscalls::Argument::{self, IsNot};
use habitat_protocol::confine::syscalls::{RefusalFilter, call_with};
use nix::unistd::{getegid, geteuid};

/// Each call, with the index of its user id. The group id is next.
const CALLS: &[(libc::c_long, u8)] = &[
    (libc::SYS_fchown, 1),
    (libc::SYS_fchownat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, 1),
];
const UNCHANGED: u64 = u32::MAX as u64;

/// For root, giving a file away succeeds and changes nothing, so that `tar x` works. Anyone else gets EPERM, as outside.
pub fn answer_as_outside(kind: JailKind) -> anyhow::Result<()> {
    let (user, group) = (geteuid(), getegid());
    if kind == JailKind::Reduced && !user.is_root() {
        return Ok(());
    }
    let names_another = |index, own: u32| -> &'static [Argument] {
        Vec::leak(vec![IsNot(index, own.into()), IsNot(index, UNCHANGED)])
    };
    let rules = Vec::from_iter(CALLS.iter().flat_map(|&(number, index)| {
        [names_another(index, user.as_raw()), names_another(index + 1, group.as_raw())]
            .map(|conditions| call_with(number, conditions, "the jail has no such account"))
    }));
    RefusalFilter::answering(rules.iter(), if user.is_root() { 0 } else { libc::EPERM })?.apply()
}
