//! The controlling terminal, and which process group is in its foreground.

use super::{descriptors, group_of, own_group};
use crate::types::{Pgid, Pid};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

pub struct Terminal {
    handle: Handle,
}

enum Handle {
    Stream(BorrowedFd<'static>),
    Opened(OwnedFd),
}

fn open_device() -> Option<OwnedFd> {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    fcntl::open(c"/dev/tty", flags, Mode::empty()).ok()
}

impl Terminal {
    pub fn find() -> Option<Self> {
        let mut streams = descriptors::standard_streams().into_iter();
        let handle = match streams.find(|&fd| unistd::tcgetpgrp(fd).is_ok()) {
            Some(stream) => Handle::Stream(stream),
            None => Handle::Opened(open_device()?),
        };
        Some(Self { handle })
    }

    /// Whether standard input is the terminal, and lameduck is not part of a pipeline.
    pub fn is_interactive() -> bool {
        let streams = descriptors::standard_streams();
        let is_pipe = |&fd: &BorrowedFd<'_>| descriptors::pipe_inode(fd).is_some();
        let [input, ..] = streams;
        unistd::tcgetpgrp(input).is_ok() && !streams.iter().any(is_pipe)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match &self.handle {
            Handle::Stream(fd) => *fd,
            Handle::Opened(fd) => fd.as_fd(),
        }
    }

    pub fn foreground(&self) -> Option<Pgid> {
        let group = unistd::tcgetpgrp(self.fd()).ok()?;
        Some(Pgid(group.as_raw()))
    }

    /// Whether the terminal has a size, as it does once somebody's window shows it.
    pub fn is_sized(&self) -> bool {
        // SAFETY: all zeroes is a valid size, which the call overwrites.
        unsafe {
            let mut size: libc::winsize = std::mem::zeroed();
            libc::ioctl(self.fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size);
            size.ws_row > 0
        }
    }

    /// Whether lameduck's own group is in the foreground.
    pub fn is_ours(&self) -> bool {
        let group = own_group();
        if self.foreground() != Some(group) {
            return false;
        }
        if group != Pgid(0) {
            return true;
        }

        // Every group outside the PID namespace shows as 0. A read of no bytes tells them apart:
        // it fails in the background.
        let Some(device) = open_device() else {
            return true;
        };
        unistd::read(device, &mut []) != Err(Errno::EIO)
    }

    /// Gives the terminal to `group` if `holder` still has it. A script that started lameduck with
    /// `&` may have just ended, and its shell taken the terminal back.
    pub(super) fn take_from(&self, holder: Pid, group: Pgid) {
        if self.foreground() == group_of(holder) {
            self.give_to(group);
        }
    }

    /// Works from the background too, because SIGTTOU is blocked.
    pub fn give_to(&self, Pgid(group): Pgid) {
        let _ = unistd::tcsetpgrp(self.fd(), unistd::Pid::from_raw(group));
    }
}

/// Leaves the session, and with it the terminal. A group leader cannot, so lameduck first
/// moves to `via`, another group of the session.
pub fn leave_session(Pgid(via): Pgid) -> bool {
    let this_process = unistd::Pid::from_raw(0);
    let own_group = unistd::getpgrp();
    if unistd::setsid().is_ok() {
        return true;
    }

    let has_moved = unistd::setpgid(this_process, unistd::Pid::from_raw(via)).is_ok();
    if has_moved && unistd::setsid().is_ok() {
        return true;
    }
    let _ = unistd::setpgid(this_process, own_group);
    false
}
