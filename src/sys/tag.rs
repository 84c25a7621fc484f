//! A tag that survives `fork`, `setsid`, `execve` and a change of user.
//!
//! It is the soft limit on file locks, which Linux has not enforced since 2.4.25 and which anyone
//! can read. The environment would not do: Redis overwrites it, and reading it can block.

use crate::types::{Pid, Tag};

const TAG_BITS: u32 = 24;

/// With lameduck's pid in it, so that the tags of a nested lameduck are not mistaken for these.
fn base(lameduck: Pid) -> u64 {
    1 << 56 | (lameduck.0 as u64) << TAG_BITS
}

/// Tags the calling process. Under a hard limit it stays untagged.
pub(super) fn set(tag: Tag, lameduck: Pid) {
    let limit =
        libc::rlimit { rlim_cur: base(lameduck) | u64::from(tag.0), rlim_max: libc::RLIM_INFINITY };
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
    (number >> TAG_BITS == 0).then_some(Tag(number as u32))
}
