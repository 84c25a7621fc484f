//! The one place where lameduck sleeps.

use std::os::fd::RawFd;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Interest {
    Read,
    Write,
}

/// Descriptors to wait for, and afterwards which of them are ready.
#[derive(Default)]
pub struct PollSet(Vec<libc::pollfd>);

impl PollSet {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn add(&mut self, fd: RawFd, interest: Interest) {
        let events = match interest {
            Interest::Read => libc::POLLIN,
            Interest::Write => libc::POLLOUT,
        };
        self.0.push(libc::pollfd {
            fd,
            events,
            revents: 0,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An error or a hang-up counts as ready: the next call on the descriptor reports it.
    pub fn is_ready(&self, fd: RawFd) -> bool {
        self.0
            .iter()
            .any(|entry| entry.fd == fd && entry.revents != 0)
    }

    pub fn ready(&self) -> impl Iterator<Item = RawFd> {
        let ready = self.0.iter().filter(|entry| entry.revents != 0);
        ready.map(|entry| entry.fd)
    }

    /// Sleeps until a descriptor is ready. With a timeout it may return a little early.
    pub fn wait(&mut self, timeout: Option<Duration>) {
        // The kernel may overshoot by a thousandth, and five in a niced process: 25 ms in 25 s.
        // Waking early leaves a short second sleep, whose overshoot is negligible.
        let timeout = timeout.map(|timeout| {
            let early = Duration::from_millis(timeout.as_millis() as u64 / 128);
            *nix::sys::time::TimeSpec::from(timeout - early).as_ref()
        });
        let timeout = timeout
            .as_ref()
            .map_or(std::ptr::null(), std::ptr::from_ref);
        let count = self.0.len() as libc::nfds_t;
        // SAFETY: the array holds `count` entries, and the timeout is null or outlives the call.
        unsafe { libc::ppoll(self.0.as_mut_ptr(), count, timeout, std::ptr::null()) };
    }
}
