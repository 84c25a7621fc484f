//! `ppoll`, which is how lameduck sleeps.

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Interest {
    Read,
    Write,
}

/// Descriptors to wait for, and afterwards which of them are ready.
#[derive(Default)]
pub struct PollSet {
    entries: Vec<libc::pollfd>,
    /// Sorted, for a binary search.
    ready: Vec<RawFd>,
}

impl PollSet {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.ready.clear();
    }

    pub fn add(&mut self, fd: impl AsFd, interest: Interest) {
        let events = match interest {
            Interest::Read => libc::POLLIN,
            Interest::Write => libc::POLLOUT,
        };
        self.entries.push(libc::pollfd { fd: fd.as_fd().as_raw_fd(), events, revents: 0 });
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// An error or a hang-up counts as ready: the next call on the descriptor reports it.
    pub fn is_ready(&self, fd: impl AsFd) -> bool {
        self.ready.binary_search(&fd.as_fd().as_raw_fd()).is_ok()
    }

    /// Sleeps until a descriptor is ready. With a timeout it may return a little early.
    pub fn wait(&mut self, timeout: Option<Duration>) {
        // The kernel may overshoot by a thousandth, or by five thousandths in a niced process. A
        // thousandth is 25 ms in 25 s. Waking early leaves a short second sleep, whose overshoot is
        // negligible.
        let timeout = timeout.map(|timeout| {
            let early = Duration::from_millis(timeout.as_millis() as u64 / 128);
            *nix::sys::time::TimeSpec::from(timeout - early).as_ref()
        });
        let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let count = self.entries.len() as libc::nfds_t;
        // SAFETY: the array holds `count` entries, and the timeout is null or outlives the call.
        unsafe { libc::ppoll(self.entries.as_mut_ptr(), count, timeout, std::ptr::null()) };

        self.ready.clear();
        let ready = self.entries.iter().filter(|entry| entry.revents != 0);
        self.ready.extend(ready.map(|entry| entry.fd));
        self.ready.sort_unstable();
    }
}

/// Many descriptors that are waited on for input as one, at no cost for those that are idle.
pub struct Watchlist {
    epoll: Epoll,
    events: Vec<EpollEvent>,
}

impl AsFd for Watchlist {
    fn as_fd(&self) -> BorrowedFd<'_> {
        let Epoll(fd) = &self.epoll;
        fd.as_fd()
    }
}

impl Watchlist {
    pub fn new() -> io::Result<Self> {
        Ok(Self { epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, events: Vec::new() })
    }

    pub fn add(&self, fd: impl AsFd, key: u64) -> io::Result<()> {
        Ok(self.epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, key))?)
    }

    /// Closing `fd` is not enough, since a child may have a copy.
    pub fn remove(&self, fd: impl AsFd) {
        let _ = self.epoll.delete(fd);
    }

    /// The keys of up to `most` descriptors that have input now.
    pub fn ready(&mut self, most: usize) -> impl Iterator<Item = u64> {
        self.events.resize(most.max(1), EpollEvent::empty());
        let count = self.epoll.wait(&mut self.events, 0u8).unwrap_or(0);
        self.events[..count].iter().map(EpollEvent::data)
    }
}
