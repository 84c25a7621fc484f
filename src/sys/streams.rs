//! Writing to standard output and error without waiting for their reader.
//!
//! The command shares the descriptors, so `O_NONBLOCK` cannot be set on them. Polling first is not
//! enough either: the command may take the room before the write. So an alarm stands by to
//! interrupt the write. Unlike a POSIX timer, it works under any `RLIMIT_SIGPENDING`.

use super::poll::{Interest, PollSet};
use super::signals;
use crate::types::Signal;
use nix::errno::Errno;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The most that a pipe takes in one piece, so that no other writer can split the line.
pub const MAX_LINE: usize = libc::PIPE_BUF;
const WRITE_TIMEOUT: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 1_000 };

static HAS_SWALLOWED_SIGNAL: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output = 1,
    Error = 2,
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        super::descriptors::standard_streams()[*self as usize]
    }
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Output, Self::Error];

    /// Its index in [`Self::BOTH`].
    pub fn index(self) -> usize {
        self as usize - 1
    }

    /// Whether there is room, or an error to be had.
    fn is_ready(self) -> bool {
        let mut poll_set = PollSet::default();
        poll_set.add(self, Interest::Write);
        poll_set.wait(Some(Duration::ZERO));
        poll_set.is_ready(self)
    }

    /// Writes whole lines while there is room, and takes them out of `lines`. After an error, as
    /// when the reader has gone, all are taken out. Returns how many bytes that loses.
    pub fn write_from(self, lines: &mut Vec<u8>) -> usize {
        let (mut alarm, mut rest, mut lost) = (None, &lines[..], 0);
        while !rest.is_empty() && self.is_ready() {
            alarm.get_or_insert_with(Alarm::start);
            let most = &rest[..rest.len().min(MAX_LINE)];
            let last_newline = most.iter().rposition(|&byte| byte == b'\n');
            let length = last_newline.map_or(most.len(), |at| at + 1);
            // SAFETY: `rest` is readable for that length.
            match Errno::result(unsafe {
                libc::write(self as libc::c_int, rest.as_ptr().cast(), length)
            }) {
                Ok(written @ 1..) => rest = &rest[written as usize..],
                Ok(_) | Err(Errno::EINTR | Errno::EAGAIN) => break,
                Err(_) => lost = std::mem::take(&mut rest).len(),
            }
        }
        lines.drain(..lines.len() - rest.len());
        lost
    }
}

extern "C" fn on_alarm(_: libc::c_int, info: *const libc::siginfo_t, _: *const libc::c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid structure.
    if unsafe { (*info).si_code } != libc::SI_KERNEL {
        HAS_SWALLOWED_SIGNAL.store(true, Ordering::Relaxed);
    }
}

/// Interrupts a blocked call every millisecond until it is dropped. It keeps any inherited alarm.
struct Alarm(libc::itimerval);

impl Alarm {
    fn start() -> Self {
        // SAFETY: all zeroes is a valid action, and the handler only stores to an atomic. It has
        // no SA_RESTART, so it ends a blocked write.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_alarm as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGALRM, &action, ptr::null_mut());
        }
        let inherited =
            swap_alarm(libc::itimerval { it_interval: WRITE_TIMEOUT, it_value: WRITE_TIMEOUT });
        signals::unblock(Signal::ALRM);
        Self(inherited)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        swap_alarm(self.0);
        signals::block_all();
        // The handler took a SIGALRM that another process sent, which is still to be forwarded.
        if HAS_SWALLOWED_SIGNAL.swap(false, Ordering::Relaxed) {
            signals::send_to_self(Signal::ALRM);
        }
    }
}

fn swap_alarm(new: libc::itimerval) -> libc::itimerval {
    let mut old = new;
    // SAFETY: both pointers are to live locals.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const new, &raw mut old) };
    old
}
