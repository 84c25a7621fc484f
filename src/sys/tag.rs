//! A tag that survives `fork`, `setsid`, `execve` and a change of user.
//!
//! The tag is the soft limit on file locks, which Linux has not enforced since 2.4.25 and which
//! anyone can read. The environment would not do: Redis overwrites it, and reading it can block.

use crate::types::{Pid, Tag};

const TAG_BITS: u32 = 24;

/// The base holds lameduck's pid, so that the tags of a nested lameduck are not mistaken for these.
fn base(Pid(lameduck): Pid) -> u64 {
    (1 << 56) | ((lameduck as u64) << TAG_BITS)
}

/// Tags the calling process. It stays untagged if it has a hard limit on file locks.
pub(super) fn set(Tag(tag): Tag, lameduck: Pid) {
    let limit =
        libc::rlimit { rlim_cur: base(lameduck) | u64::from(tag), rlim_max: libc::RLIM_INFINITY };
    let mut old = limit;
    // SAFETY: both structures are live locals.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_LOCKS, &mut old) == 0 && old.rlim_max == limit.rlim_max {
            libc::setrlimit(libc::RLIMIT_LOCKS, &limit);
        }
    }
}

pub(super) fn from_limit(limit: u64, lameduck: Pid) -> Option<Tag> {
    let number = limit ^ base(lameduck);
    if number >> TAG_BITS == 0 { Some(Tag(number as u32)) } else { None }
}
