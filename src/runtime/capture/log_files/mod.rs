//! The pipes that lead to log files.
//!
//! A write to a stalled volume can block for ever, so a child process does all the writing. The
//! child lasts for the whole run, and is handed each new pipe. lameduck keeps the pipes open too,
//! so nothing in them is lost if the child is killed and has to be replaced.
//!
//! A "tapped" pipe is one whose output is also copied for event listeners: see [`Taps`].

mod child;
mod excerpt;
mod input;
mod output;
mod protocol;
mod requests;
mod rotation;
mod writer;

pub use protocol::LogOperation;
pub use rotation::{RotatingFile, WriteError};

use super::recent::SharedRecent;
use super::{FileReply, ServiceStream, Tapped, Taps};
use crate::config::output::LogFile;
use crate::config::{ServiceId, ServiceSpec};
use crate::control::reply::Reply;
use crate::engine::{RequestId, ServiceSet};
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::{descriptors, reason};
use crate::types::{ExitStatus, FilePath, Pid, Time};
use child::Child;
use protocol::{Counters, Excerpt, FileRequest, Instruction, Notice, PipeId};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// The least time between two tries to start a writer.
const FORK_INTERVAL: Duration = Duration::from_millis(200);
/// How often to try again to send what the writer has had no room for.
const SEND_INTERVAL: Duration = Duration::from_millis(5);
const MAX_REQUESTS: usize = 256;
const HALF_A_PIPE: usize = 32 << 10;

pub struct LogFiles {
    pipes: BTreeMap<PipeId, Pipe>,
    /// The pipe that each stream's next run gets. Any other pipe is retired.
    in_use: BTreeMap<ServiceStream, PipeId>,
    last_id: PipeId,
    writer: WriterState,
    /// No writer is started before this.
    next_fork: Time,
    next_send: Time,
    is_draining: bool,
    counters: Counters,
    tapped: Vec<Tapped>,
    /// The tapped pipes whose run has ended, but whose last output has not been copied here yet.
    awaiting_last_copy: BTreeSet<PipeId>,
    /// The requests that the writer has yet to answer.
    requests: Vec<FileRequest>,
    replies: Vec<FileReply>,
    recent: SharedRecent,
}

struct Pipe {
    /// The stream that writes to the pipe, or `None` for lameduck's own log.
    from: Option<ServiceStream>,
    file: LogFile,
    is_tapped: bool,
    read_end: OwnedFd,
    /// `None` once the pipe is retired.
    write_end: Option<OwnedFd>,
}

enum WriterState {
    Missing {
        has_fork_failed: bool,
    },
    Running(Child),
    /// The writer has drained the pipes, and exited.
    Finished,
}

impl LogFiles {
    pub fn new(recent: SharedRecent) -> io::Result<Self> {
        Ok(Self {
            pipes: BTreeMap::new(),
            in_use: BTreeMap::new(),
            last_id: PipeId(0),
            writer: WriterState::Missing { has_fork_failed: false },
            next_fork: Time::ZERO,
            next_send: Time::ZERO,
            is_draining: false,
            counters: Counters::new()?,
            tapped: Vec::new(),
            awaiting_last_copy: BTreeSet::new(),
            requests: Vec::new(),
            replies: Vec::new(),
            recent,
        })
    }

    /// Gives the service the pipes that its next run needs. Pipes that still fit are kept.
    pub fn open(&mut self, id: ServiceId, spec: &ServiceSpec, taps: Taps) -> io::Result<()> {
        for from in ServiceStream::both(id) {
            let file = spec.outputs[from.stream.index()].file();
            let is_tapped = taps.cover(spec, from.stream);
            let fits = |pipe: &Pipe| Some(&pipe.file) == file && pipe.is_tapped == is_tapped;
            if self.pipe(from).is_some_and(fits) {
                continue;
            }

            // The new pipe is added before the old one is retired, so that if both lead to one
            // file, the writer keeps that file open.
            let old = self.in_use.remove(&from);
            let added = match file {
                Some(file) => self.add(from, file, is_tapped),
                None => Ok(()),
            };
            if let Some(old) = old {
                self.retire(old);
            }
            added?;
        }
        Ok(())
    }

    fn add(&mut self, from: ServiceStream, file: &LogFile, is_tapped: bool) -> io::Result<()> {
        let descriptors::Pipe { read_end, write_end } = descriptors::output_pipe()?;
        let pipe = Pipe {
            from: Some(from),
            file: file.clone(),
            is_tapped,
            read_end,
            write_end: Some(write_end),
        };
        let id = self.insert(pipe);
        self.in_use.insert(from, id);
        Ok(())
    }

    /// Returns a pipe that leads to `file` for the whole run, and on which a write never blocks.
    pub fn open_own(&mut self, file: LogFile) -> io::Result<OwnedFd> {
        let descriptors::Pipe { read_end, write_end } = descriptors::output_pipe()?;
        descriptors::set_nonblocking(&write_end)?;
        let copy = write_end.try_clone()?;
        self.insert(Pipe {
            from: None,
            file,
            is_tapped: false,
            read_end,
            write_end: Some(write_end),
        });
        Ok(copy)
    }

    fn insert(&mut self, pipe: Pipe) -> PipeId {
        let id = self.last_id.next();
        self.last_id = id;
        let instruction =
            Instruction::Add { pipe: id, file: pipe.file.clone(), is_tapped: pipe.is_tapped };
        self.pipes.insert(id, pipe);
        self.tell(instruction);
        id
    }

    /// The reply comes later, from [`Self::take_replies`].
    pub fn ask(&mut self, client: RequestId, path: FilePath, operation: LogOperation) {
        if self.requests.len() >= MAX_REQUESTS {
            self.replies.push(FileReply { client, reply: Reply::Busy });
            return;
        }
        let RequestId(client) = client;
        let request = FileRequest { client, path, operation };
        self.requests.push(request.clone());
        self.tell(Instruction::Answer(request));
    }

    pub fn take_replies(&mut self) -> Vec<FileReply> {
        std::mem::take(&mut self.replies)
    }

    /// Closes lameduck's write end. The pipe is still read while any process can write to it.
    fn retire(&mut self, id: PipeId) {
        if let Some(pipe) = self.pipes.get_mut(&id) {
            pipe.write_end = None;
        }
        self.tell(Instruction::Retire(id));
    }

    pub fn retire_removed(&mut self, services: &ServiceSet) {
        for (from, id) in self.in_use.clone() {
            if services.get(from.service).is_none() {
                self.in_use.remove(&from);
                self.retire(id);
            }
        }
    }

    fn pipe(&self, from: ServiceStream) -> Option<&Pipe> {
        self.pipes.get(self.in_use.get(&from)?)
    }

    pub fn write_end(&self, from: ServiceStream) -> Option<BorrowedFd<'_>> {
        Some(self.pipe(from)?.write_end.as_ref()?.as_fd())
    }

    pub fn reopen(&mut self) {
        self.tell(Instruction::Reopen);
    }

    pub fn begin_drain(&mut self) {
        self.is_draining = true;
        self.tell(Instruction::Drain);
    }

    pub fn on_run_ended(&mut self, id: ServiceId) {
        for from in ServiceStream::both(id) {
            if let Some(&pipe) = self.in_use.get(&from) {
                if self.pipe(from).is_some_and(|pipe| pipe.is_tapped) {
                    self.awaiting_last_copy.insert(pipe);
                }
                self.tell(Instruction::RunEnded(pipe));
            }
        }
    }

    /// Sends `instruction` if a writer is running. A new writer gets its state from `hand_over`.
    fn tell(&mut self, instruction: Instruction) {
        if let WriterState::Running(child) = &mut self.writer {
            child.queue(instruction);
        }
        self.send_queued();
    }

    fn send_queued(&mut self) {
        if let WriterState::Running(child) = &mut self.writer {
            child.flush(|instruction| match instruction {
                Instruction::Add { pipe, .. } => Some(self.pipes.get(pipe)?.read_end.as_fd()),
                _ => None,
            });
        }
    }

    pub fn is_flushed(&self) -> bool {
        match self.writer {
            WriterState::Missing { .. } => self.unread().sum::<usize>() == 0,
            WriterState::Running(_) => false,
            WriterState::Finished => true,
        }
    }

    pub fn bytes_written(&self) -> u64 {
        self.counters.written.get()
    }

    /// How many bytes are in each pipe.
    fn unread(&self) -> impl Iterator<Item = usize> {
        self.pipes.values().map(|pipe| descriptors::unread(&pipe.read_end))
    }

    /// The bytes that are not in a file: those that were dropped, and those that are on their way.
    pub fn unwritten(&self) -> usize {
        self.unread().sum::<usize>() + self.counters.unwritten() as usize
    }

    /// The bytes on their way to a file. Returns 0 unless lameduck is draining the pipes, or some
    /// pipe is more than half full.
    pub fn bytes_waiting(&self) -> usize {
        if self.is_draining || self.unread().any(|bytes| bytes > HALF_A_PIPE) {
            self.unwritten().saturating_sub(self.counters.dropped.get() as usize)
        } else {
            0
        }
    }

    pub fn has_uncopied_output(&self) -> bool {
        !self.awaiting_last_copy.is_empty()
    }

    pub fn take_tapped(&mut self) -> Vec<Tapped> {
        std::mem::take(&mut self.tapped)
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let WriterState::Running(child) = &self.writer {
            child.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        match &self.writer {
            WriterState::Missing { .. } => Some(self.next_fork),
            WriterState::Running(child) if child.has_unsent() => Some(self.next_send),
            WriterState::Running(_) | WriterState::Finished => None,
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        self.send_queued();
        self.next_send = now + SEND_INTERVAL;
        let WriterState::Running(child) = &self.writer else {
            return;
        };
        if child.has_notices(poll_set) {
            self.read_notices();
        }
    }

    /// Returns whether there were any notices.
    fn read_notices(&mut self) -> bool {
        let WriterState::Running(child) = &self.writer else {
            return false;
        };
        let notices = child.take_notices();
        let has_any = !notices.is_empty();
        for notice in notices {
            match notice {
                Notice::Warning(text) => log::warn!("{text}"),
                Notice::Closed(id) => {
                    self.pipes.remove(&id);
                    self.awaiting_last_copy.remove(&id);
                }
                Notice::Tapped(id, bytes) => {
                    if let Some(from) = self.pipes.get(&id).and_then(|pipe| pipe.from) {
                        self.tapped.push(Tapped { from, bytes });
                    }
                }
                Notice::TappedToEnd(id) => {
                    self.awaiting_last_copy.remove(&id);
                }
                Notice::Reply { client, reply } => {
                    self.requests.retain(|request| request.client != client);
                    self.replies.push(FileReply { client: RequestId(client), reply });
                }
                Notice::Excerpt(id, excerpt) => self.keep_excerpt(id, &excerpt),
            }
        }
        has_any
    }

    fn keep_excerpt(&self, id: PipeId, excerpt: &Excerpt) {
        let Some(Pipe { from: Some(from), .. }) = self.pipes.get(&id) else {
            return;
        };
        let mut recent = self.recent.borrow_mut();
        if excerpt.follows_gap {
            recent.add_gap(from.service);
        }
        recent.add(*from, &excerpt.bytes, excerpt.time);
        recent.add_dropped(from.service, excerpt.dropped);
    }

    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus) {
        if !matches!(&self.writer, WriterState::Running(child) if child.pid == pid) {
            return;
        }
        while self.read_notices() {}
        if self.is_draining && status == ExitStatus::Exited(0) {
            self.writer = WriterState::Finished;
            return;
        }

        self.writer = WriterState::Missing { has_fork_failed: false };
        // What the writer had taken from the pipes, and not written, has gone with it.
        self.counters.dropped.set(self.counters.unwritten());
        let how = match status {
            ExitStatus::Exited(code) => format!("exited with code {code}"),
            ExitStatus::Killed(signal) => format!("was killed by {signal}"),
        };
        log::warn!("the writer of the log files {how}; starting another");
    }

    /// Starts a writer if one is missing and a try is due. Returns its pid if it did.
    pub fn ensure_writer(&mut self, folder: &StartFolder, now: Time) -> Option<Pid> {
        let WriterState::Missing { has_fork_failed } = self.writer else {
            return None;
        };
        if now < self.next_fork {
            return None;
        }
        self.next_fork = now + FORK_INTERVAL;

        let child = match Child::fork(folder, self.counters) {
            Ok(child) => child,
            Err(error) => {
                if !has_fork_failed {
                    log::error!(
                        "cannot start the writer of the log files: {}; services that log to files will wait for it",
                        reason(error)
                    );
                }
                self.writer = WriterState::Missing { has_fork_failed: true };
                return None;
            }
        };
        if has_fork_failed {
            log::warn!("the log files are being written again");
        }
        let pid = child.pid;
        self.hand_over(child);
        Some(pid)
    }

    fn hand_over(&mut self, mut child: Child) {
        for (&id, pipe) in &self.pipes {
            let file = pipe.file.clone();
            child.queue(Instruction::Add { pipe: id, file, is_tapped: pipe.is_tapped });
            if pipe.write_end.is_none() {
                child.queue(Instruction::Retire(id));
            }
        }
        for &pipe in &self.awaiting_last_copy {
            child.queue(Instruction::RunEnded(pipe));
        }
        for request in &self.requests {
            child.queue(Instruction::Answer(request.clone()));
        }
        if self.is_draining {
            child.queue(Instruction::Drain);
        }
        self.writer = WriterState::Running(child);
        self.send_queued();
    }
}
