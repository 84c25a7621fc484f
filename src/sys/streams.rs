//! Writing to standard output and error without waiting for their reader.
//!
//! The command shares the descriptors, so `O_NONBLOCK` cannot be set on them. Polling first is not
//! enough either: the command may take the room before the write. So an alarm stands by to
//! interrupt the write. Unlike a POSIX timer, it works under any `RLIMIT_SIGPENDING`.

use super::poll::{Interest, PollSet};
use super::{descriptors, signals};
use crate::types::Signal;
use nix::errno::Errno;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The most that a pipe takes in one piece, so that no other writer can split the line.
pub const MAX_LINE: usize = libc::PIPE_BUF;
/// The most bytes in one write to a file, a terminal or a socket.
const MAX_OTHER_WRITE: usize = 64 << 10;
const WRITE_TIMEOUT: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 1_000 };

static HAS_SWALLOWED_SIGNAL: AtomicBool = AtomicBool::new(false);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Stream {
    Output = 1,
    Error = 2,
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        descriptors::standard_streams()[*self as usize]
    }
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Output, Self::Error];

    pub fn name(self) -> &'static str {
        match self {
            Self::Output => "stdout",
            Self::Error => "stderr",
        }
    }

    /// The stream's index in [`Self::BOTH`].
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
}

/// The whole lines at the start of `text` that a pipe takes in one piece. If the first line is
/// longer than that, the first line alone.
pub fn first_lines(text: &[u8]) -> &[u8] {
    if text.len() <= MAX_LINE {
        return text;
    }
    let newline = memchr::memrchr(b'\n', &text[..MAX_LINE]).or_else(|| memchr::memchr(b'\n', text));
    match newline {
        Some(newline) => &text[..=newline],
        None => text,
    }
}

/// Makes a series of writes to one stream.
pub struct Writer {
    stream: Stream,
    alarm: Option<Alarm>,
    /// The bytes that are thought to fit without a wait.
    room: usize,
    is_pipe: bool,
}

impl Writer {
    pub fn new(stream: Stream) -> Self {
        Self { stream, alarm: None, room: 0, is_pipe: false }
    }

    /// The room is 0 only if a write would have to wait.
    pub fn room(&mut self) -> usize {
        if self.room < MAX_LINE {
            let free_in_pipe = descriptors::free_in_pipe(self.stream);
            self.is_pipe = free_in_pipe.is_some();
            let free = match free_in_pipe {
                // A pipe has room by pages, and its first and last pages may be only partly used.
                Some(free) => free.saturating_sub(2 * MAX_LINE),
                None => MAX_OTHER_WRITE,
            };
            self.room = if self.stream.is_ready() { free.max(MAX_LINE) } else { 0 };
        }
        self.room
    }

    /// Returns 0 if there is no room.
    pub fn write(&mut self, bytes: &[u8]) -> nix::Result<usize> {
        if self.room() == 0 {
            return Ok(0);
        }
        let written = match self.write_once(bytes) {
            Err(Errno::EINTR | Errno::EAGAIN) => 0,
            result => result?,
        };
        self.room =
            if written < bytes.len() { 0 } else { self.room.saturating_sub(written.max(MAX_LINE)) };
        Ok(written)
    }

    fn write_once(&mut self, bytes: &[u8]) -> nix::Result<usize> {
        if self.is_pipe {
            let result = write_without_waiting(self.stream, bytes);
            if matches!(result, Ok(_) | Err(Errno::EAGAIN)) {
                return result;
            }
        }
        if self.alarm.is_none() {
            self.alarm = Some(Alarm::start());
        }
        nix::unistd::write(self.stream, bytes)
    }
}

/// A pipe takes `RWF_NOWAIT` since Linux 6.4, which saves the alarm's five calls.
fn write_without_waiting(stream: Stream, bytes: &[u8]) -> nix::Result<usize> {
    let fd = stream as libc::c_int;
    let piece = std::io::IoSlice::new(bytes);
    let at_end: libc::c_long = -1;
    let flags = libc::RWF_NOWAIT;
    // SAFETY: an `IoSlice` has the layout of an `iovec`, and the bytes outlive the call.
    let written = unsafe {
        libc::syscall(libc::SYS_pwritev2, fd, &raw const piece, 1, at_end, at_end, flags)
    };
    Ok(Errno::result(written)? as usize)
}

extern "C" fn on_alarm(_: libc::c_int, info: *const libc::siginfo_t, _: *const libc::c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid structure.
    if unsafe { (*info).si_code } != libc::SI_KERNEL {
        HAS_SWALLOWED_SIGNAL.store(true, Ordering::Relaxed);
    }
}

/// Interrupts a blocked call every millisecond until it is dropped.
struct Alarm {
    /// The timer that lameduck inherited, which is put back afterwards.
    inherited: libc::itimerval,
}

impl Alarm {
    fn start() -> Self {
        // SAFETY: all zeroes is a valid action, and the handler only stores to an atomic. The
        // action has no SA_RESTART, so it ends a blocked write.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_alarm as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGALRM, &action, ptr::null_mut());
        }
        let inherited =
            swap_alarm(libc::itimerval { it_interval: WRITE_TIMEOUT, it_value: WRITE_TIMEOUT });
        signals::unblock(Signal::ALRM);
        Self { inherited }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        swap_alarm(self.inherited);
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
