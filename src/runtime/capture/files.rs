//! The pipes that lead to log files, and the child that writes those.
//!
//! lameduck keeps both ends of each pipe. So the child can be replaced, to take on new files or to
//! open them anew, and nothing is lost in between.

use super::Tapped;
use super::file_writer::{self, Counters, DRAIN, PIECE};
use crate::config::ServiceId;
use crate::config::output::LogFile;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::Stream;
use crate::sys::{descriptors, reason, shared, spawn};
use crate::types::{Pid, Time};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A child that could not be forked, or has died, is replaced after this long.
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

pub struct Files {
    pipes: BTreeMap<(ServiceId, Stream), Pipe>,
    /// Those that no service uses any longer. Each is closed once it is empty.
    retired: Vec<Pipe>,
    child: Option<Child>,
    /// When the next child is to be forked, once the last has gone.
    fork_at: Option<Time>,
    is_draining: bool,
    has_told_to_drain: bool,
    counters: &'static Counters,
    pub tapped: Vec<Tapped>,
}

struct Pipe {
    file: LogFile,
    is_tapped: bool,
    reader: OwnedFd,
    writer: OwnedFd,
}

struct Child {
    socket: UnixStream,
    /// Each message is a pipe's number, and bytes that came from it.
    taps: UnixDatagram,
    /// The start of a message.
    received: Vec<u8>,
}

impl Files {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            pipes: BTreeMap::new(),
            retired: Vec::new(),
            child: None,
            fork_at: None,
            is_draining: false,
            has_told_to_drain: false,
            tapped: Vec::new(),
            counters: shared::counters()?,
        })
    }

    /// With no file, the service has no more use for that pipe.
    pub fn set(
        &mut self,
        key: (ServiceId, Stream),
        file: Option<&LogFile>,
        is_tapped: bool,
    ) -> io::Result<()> {
        if self.pipes.get(&key).map(|it| (&it.file, it.is_tapped)) == file.map(|it| (it, is_tapped))
        {
            return Ok(());
        }
        let pipe = file
            .map(|file| {
                descriptors::output_pipe().map(|(reader, writer)| Pipe {
                    file: file.clone(),
                    is_tapped,
                    reader,
                    writer,
                })
            })
            .transpose()?;
        self.retired.extend(self.pipes.remove(&key));
        self.pipes.extend(pipe.map(|it| (key, it)));
        self.reopen();
        Ok(())
    }

    pub fn retire_all_but(&mut self, is_kept: impl Fn(ServiceId) -> bool) {
        for key in Vec::from_iter(self.pipes.keys().copied().filter(|it| !is_kept(it.0))) {
            let _ = self.set(key, None, false);
        }
    }

    pub fn writer(&self, key: (ServiceId, Stream)) -> Option<BorrowedFd<'_>> {
        self.pipes.get(&key).map(|it| it.writer.as_fd())
    }

    /// Has a new child open every file anew.
    pub fn reopen(&mut self) {
        self.fork_at = Some(Time::ZERO);
        self.child.iter().for_each(|it| _ = it.socket.shutdown(Shutdown::Write));
    }

    /// Every service has ended, so the child is to empty the pipes and exit.
    pub fn drain(&mut self) {
        self.is_draining = true;
        self.has_told_to_drain = self.tell(DRAIN);
    }

    pub fn on_run_ended(&self, key: (ServiceId, Stream)) {
        self.pipes.get(&key).into_iter().for_each(|it| _ = self.tell(it.reader.as_raw_fd()));
    }

    /// A child that is too far behind to hear it is replaced once it has caught up.
    fn tell(&self, message: RawFd) -> bool {
        self.child.as_ref().is_some_and(|Child { socket, .. }| {
            (&*socket)
                .write(&message.to_ne_bytes())
                .inspect_err(|_| _ = socket.shutdown(Shutdown::Write))
                .is_ok()
        })
    }

    pub fn is_flushed(&self) -> bool {
        self.child.is_none() && self.fork_at.is_none()
    }

    pub fn progress(&self) -> u64 {
        self.counters[1].load(Relaxed)
    }

    /// The bytes that are not in a file: those that were dropped, and those that are on their way.
    pub fn unwritten(&self) -> usize {
        let unread: usize = self
            .pipes
            .values()
            .chain(&self.retired)
            .map(|it| descriptors::unread(&it.reader))
            .sum();
        unread + self.counters[0].load(Relaxed).saturating_sub(self.progress()) as usize
    }

    /// The bytes that are held up, if any pipe is more than half full.
    pub fn waiting(&self) -> usize {
        let unread = self.pipes.values().map(|it| descriptors::unread(&it.reader));
        let is_behind = self.is_draining || unread.clone().any(|it| it > 32 << 10);
        if is_behind {
            self.unwritten().saturating_sub(self.counters[2].load(Relaxed) as usize)
        } else {
            0
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.child
            .iter()
            .flat_map(|it| [it.socket.as_fd(), it.taps.as_fd()])
            .for_each(|it| poll_set.add(it, Interest::Read));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.fork_at.filter(|_| self.child.is_none())
    }

    /// Returns the pid of a new child.
    pub fn on_ready(&mut self, poll_set: &PollSet, folder: &StartFolder, now: Time) -> Option<Pid> {
        self.receive_tapped(poll_set);
        if self.child.take_if(|it| poll_set.is_ready(&it.socket) && !it.receive()).is_some()
            && !(self.is_draining && self.has_told_to_drain)
        {
            self.fork_at.get_or_insert(now + RETRY_INTERVAL);
        }
        self.next_wake().filter(|&at| now >= at)?;
        self.retired.retain(|it| descriptors::unread(&it.reader) > 0);
        let forked = self.fork(folder);
        self.fork_at = forked.is_err().then_some(now + RETRY_INTERVAL);
        forked
            .map_err(|error| {
                log::debug!("cannot start the writer of the log files: {}", reason(error))
            })
            .ok()
    }

    fn receive_tapped(&mut self, poll_set: &PollSet) -> Option<()> {
        let child = self.child.as_ref().filter(|it| poll_set.is_ready(&it.taps))?;
        let mut message = vec![0; size_of::<RawFd>() + PIECE];
        let length = child.taps.recv(&mut message).ok()?;
        let (number, bytes) = message[..length].split_first_chunk()?;
        let (&key, _) = self
            .pipes
            .iter()
            .find(|it| it.1.reader.as_raw_fd() == RawFd::from_ne_bytes(*number))?;
        self.tapped.push((key, bytes.into()));
        Some(())
    }

    fn fork(&mut self, folder: &StartFolder) -> io::Result<Pid> {
        let (socket, far_end) = UnixStream::pair()?;
        let (taps, far_taps) = UnixDatagram::pair()?;
        taps.set_nonblocking(true)?;
        far_taps.set_nonblocking(true)?;
        socket.set_nonblocking(true)?;
        far_end.set_nonblocking(true)?;
        let pipes = Vec::from_iter(
            self.retired
                .iter()
                .chain(self.pipes.values())
                .map(|it| (it.reader.as_fd(), &it.file, it.is_tapped.then_some(&far_taps))),
        );
        let kept = Vec::from_iter(
            pipes
                .iter()
                .map(|it| it.0.as_raw_fd())
                .chain([far_end.as_raw_fd(), far_taps.as_raw_fd()]),
        );
        let child = spawn::fork(folder, None, &kept, || {
            file_writer::run(&pipes, &far_end, self.counters);
            (0, String::new())
        })?;
        self.child = Some(Child { socket, taps, received: Vec::new() });
        if self.is_draining {
            self.drain();
        }
        Ok(child.pid)
    }
}

impl Child {
    /// Logs its messages. Returns whether it is still there.
    fn receive(&mut self) -> bool {
        let result = (&self.socket).read_to_end(&mut self.received);
        while let Some(newline) = memchr::memchr(b'\n', &self.received) {
            log::warn!("{}", String::from_utf8_lossy(&self.received[..newline]));
            self.received.drain(..=newline);
        }
        result.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
    }
}
