//! The controlling terminal, and which process group is in its foreground.

use super::{descriptors, own_group};
use crate::process::Pid;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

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
        handle
            .or_else(|| open_device().map(Handle::Opened))
            .map(Self)
    }

    /// The terminal, if it is standard input and lameduck is not part of a pipeline.
    pub fn interactive() -> Option<Self> {
        let streams = descriptors::standard_streams();
        unistd::tcgetpgrp(streams[0]).ok()?;
        let piped = streams
            .iter()
            .any(|&fd| descriptors::pipe_inode(fd).is_some());
        (!piped).then_some(Self(Handle::Stream(streams[0])))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Handle::Stream(fd) => *fd,
            Handle::Opened(fd) => fd.as_fd(),
        }
    }

    pub fn foreground(&self) -> Option<Pid> {
        unistd::tcgetpgrp(self.fd()).ok().map(unistd::Pid::as_raw)
    }

    /// Whether lameduck's own group is in the foreground.
    pub fn is_ours(&self) -> bool {
        let group = own_group();
        // Every group outside the PID namespace shows as 0. A read of no bytes tells them apart:
        // it fails in the background.
        let can_read = |device: OwnedFd| unistd::read(device, &mut []) != Err(Errno::EIO);
        self.foreground() == Some(group) && (group != 0 || open_device().is_none_or(can_read))
    }

    /// Works from the background too, because SIGTTOU is blocked.
    pub fn give_to(&self, group: Pid) {
        let _ = unistd::tcsetpgrp(self.fd(), unistd::Pid::from_raw(group));
    }
}

/// Leaves the session, and with it the terminal. A group's founder cannot, so lameduck first
/// moves to `via`, another group of the session.
pub fn leave_session(via: Pid) -> bool {
    let (this, own) = (unistd::Pid::from_raw(0), unistd::getpgrp());
    let left = unistd::setsid().is_ok()
        || (unistd::setpgid(this, unistd::Pid::from_raw(via)).is_ok() && unistd::setsid().is_ok());
    if !left {
        let _ = unistd::setpgid(this, own);
    }
    left
}
