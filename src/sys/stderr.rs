//! Writing to standard error without ever waiting for its reader.
//!
//! The command shares the descriptor, so `O_NONBLOCK` cannot be set on it. Polling first is not
//! enough either: the command may take the room before the write. So a timer stands by to
//! interrupt the write. It sends SIGCHLD, the one signal that is never forwarded and that can be
//! raised again, harmlessly, if the handler swallowed a real one.

use super::poll::{Interest, Watchlist};
use super::signals;
use crate::signal::Signal;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The most that a pipe takes in one piece, so that no other writer can split the line.
pub const LONGEST_LINE: usize = libc::PIPE_BUF;
const PATIENCE: libc::timespec = libc::timespec {
    tv_sec: 0,
    tv_nsec: 1_000_000,
};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_interruption(_: libc::c_int) {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// Writes `line` in one call, or drops it.
pub fn write_or_drop(line: &[u8]) {
    let mut watchlist = Watchlist::default();
    watchlist.add(libc::STDERR_FILENO, Interest::Write);
    watchlist.wait(Some(Duration::ZERO));
    if !watchlist.is_ready(libc::STDERR_FILENO) {
        return;
    }
    let alarm = Alarm::start();
    signals::with_unblocked(Signal::CHLD, || {
        // SAFETY: `line` is readable for its length.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) }
    });
    drop(alarm);
    if INTERRUPTED.swap(false, Ordering::Relaxed) {
        signals::send_to_self(Signal::CHLD);
    }
}

/// Sends SIGCHLD every millisecond until it is dropped. The calls go to the kernel directly,
/// because the C library's would link in its threads.
struct Alarm(libc::c_int);

impl Alarm {
    fn start() -> Option<Self> {
        // SAFETY: all zeroes is valid for both structures, every pointer is to a live local, and
        // the handler only stores to an atomic. It has no SA_RESTART, so it ends a blocked write.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = note_interruption as *const () as libc::sighandler_t;
            libc::sigaction(libc::SIGCHLD, &action, ptr::null_mut());

            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGCHLD;
            let mut timer: libc::c_int = 0;
            if libc::syscall(
                libc::SYS_timer_create,
                libc::CLOCK_MONOTONIC,
                &raw const event,
                &raw mut timer,
            ) != 0
            {
                return None;
            }
            let repeating = libc::itimerspec {
                it_interval: PATIENCE,
                it_value: PATIENCE,
            };
            libc::syscall(
                libc::SYS_timer_settime,
                timer,
                0,
                &raw const repeating,
                ptr::null::<libc::itimerspec>(),
            );
            Some(Self(timer))
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer was created by `start`, and is deleted only here.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
