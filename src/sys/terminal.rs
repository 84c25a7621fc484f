//! The controlling terminal, and which process group is in its foreground.

use super::{descriptors, group_of, own_group};
use crate::types::{Pgid, Pid};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

pub struct Terminal(Handle);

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
        let stream = streams.find(|&fd| unistd::tcgetpgrp(fd).is_ok());
        let handle = stream.map(Handle::Stream);
        handle.or_else(|| open_device().map(Handle::Opened)).map(Self)
    }

    /// Whether standard input is the terminal, and lameduck is not part of a pipeline.
    pub fn is_interactive() -> bool {
        let streams = descriptors::standard_streams();
        let is_pipe = |&fd: &BorrowedFd<'_>| descriptors::pipe_inode(fd).is_some();
        unistd::tcgetpgrp(streams[0]).is_ok() && !streams.iter().any(is_pipe)
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Handle::Stream(fd) => *fd,
            Handle::Opened(fd) => fd.as_fd(),
        }
    }

    pub fn foreground(&self) -> Option<Pgid> {
        let group = unistd::tcgetpgrp(self.fd()).ok()?;
        Some(Pgid(group.as_raw()))
    }

    /// Whether it has a size, as it does once somebody's window shows it.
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
        // Every group outside the PID namespace shows as 0. A read of no bytes tells them apart:
        // it fails in the background.
        let can_read = |device: OwnedFd| unistd::read(device, &mut []) != Err(Errno::EIO);
        self.foreground() == Some(group) && (group.0 != 0 || open_device().is_none_or(can_read))
    }

    /// Gives the terminal to `group` if `holder` still has it. A script that started lameduck with
    /// `&` may have just ended, and its shell taken the terminal back.
    pub(super) fn take_from(&self, holder: Pid, group: Pgid) {
        if self.foreground() == group_of(holder) {
            self.give_to(group);
        }
    }

    /// Works from the background too, because SIGTTOU is blocked.
    pub fn give_to(&self, group: Pgid) {
        let _ = unistd::tcsetpgrp(self.fd(), unistd::Pid::from_raw(group.0));
    }
}

/// Leaves the session, and with it the terminal. A group leader cannot, so lameduck first
/// moves to `via`, another group of the session.
pub fn leave_session(via: Pgid) -> bool {
    let (this, own) = (unistd::Pid::from_raw(0), unistd::getpgrp());
    let left = unistd::setsid().is_ok()
        || (unistd::setpgid(this, unistd::Pid::from_raw(via.0)).is_ok()
            && unistd::setsid().is_ok());
    if !left {
        let _ = unistd::setpgid(this, own);
    }
    left
}
