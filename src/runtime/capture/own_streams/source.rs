//! The pipe that one service writes to. All its runs share it, so restarts cost nothing.

use super::batch::Batch;
use super::format::Format;
use crate::runtime::capture::ServiceStream;
use crate::runtime::capture::recent::RecentOutput;
use crate::sys::descriptors::{self, Pipe};
use crate::types::Time;
use nix::errno::Errno;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, SystemTime};

const MIN_READ: usize = 256;
/// How long an unfinished plain line waits for its end. Many programs write a line in two parts.
const LINE_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Source {
    pub from: ServiceStream,
    pub format: Format,
    /// The bytes of output that this source has passed on. The source with the fewest is read
    /// first.
    pub share: u64,
    /// How many bytes of output the last read made of each byte.
    expansion: usize,
    read_end: OwnedFd,
    /// `None` once no further run will use the pipe.
    write_end: Option<OwnedFd>,
    /// The start of a line whose end has not come.
    unfinished: Vec<u8>,
    /// When the unfinished line is passed on as it is. Only plain output has such a time.
    pub line_deadline: Option<Time>,
    /// How many bytes have been read.
    position: u64,
    /// The positions at which runs have ended. No line goes on past one.
    ends: VecDeque<u64>,
    /// What has been read and not yet passed on to event listeners. `None` if they want no copy.
    pub tapped: Option<Vec<u8>>,
}

/// What a read found in the pipe.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Bytes,
    Nothing,
    /// The pipe is empty, and has no writer left.
    End,
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.read_end.as_fd()
    }
}

impl Source {
    pub fn new(from: ServiceStream, format: Format) -> io::Result<Self> {
        let Pipe { read_end, write_end } = descriptors::output_pipe()?;
        Ok(Self {
            // A prefix can make much of short lines.
            expansion: if format.is_plain() { 1 } else { 16 },
            from,
            format,
            share: 0,
            read_end,
            write_end: Some(write_end),
            unfinished: Vec::new(),
            line_deadline: None,
            position: 0,
            ends: VecDeque::new(),
            tapped: None,
        })
    }

    pub fn write_end(&self) -> Option<BorrowedFd<'_>> {
        self.write_end.as_ref().map(AsFd::as_fd)
    }

    pub fn retire(&mut self) {
        self.write_end = None;
        self.tapped = None;
    }

    pub fn unwritten(&self) -> usize {
        self.unfinished.len() + descriptors::unread(&self.read_end)
    }

    /// How many of the service's bytes have gone into a batch.
    pub fn passed_on(&self) -> u64 {
        self.position - self.unfinished.len() as u64
    }

    /// Notes that a run has ended after what is in the pipe now.
    pub fn mark_end(&mut self) {
        let end = self.position + descriptors::unread(&self.read_end) as u64;
        let has_bytes_before = end > self.position || !self.unfinished.is_empty();
        if has_bytes_before && self.ends.back() != Some(&end) {
            self.ends.push_back(end);
        }
    }

    /// Whether a run has ended whose output has not all gone into a batch yet.
    pub fn is_finishing_run(&self) -> bool {
        !self.ends.is_empty()
    }

    /// Adds about `quota` bytes to `batch`.
    pub fn read(
        &mut self,
        quota: usize,
        buffer: &mut Vec<u8>,
        batch: &mut Batch,
        recent: &mut RecentOutput,
        now: Time,
    ) -> Found {
        let to_end = match self.ends.front() {
            Some(end) => (end - self.position) as usize,
            None => usize::MAX,
        };
        let wanted = (quota / self.expansion).max(MIN_READ).min(to_end);
        let kept = self.unfinished.len();
        if buffer.len() < kept + wanted {
            buffer.resize(kept + wanted, 0);
        }
        buffer[..kept].copy_from_slice(&self.unfinished);

        let result = nix::unistd::read(&self.read_end, &mut buffer[kept..][..wanted]);
        let found = match result {
            Ok(1..) => Found::Bytes,
            Ok(0) if wanted == 0 => Found::Nothing,
            Err(Errno::EAGAIN) => Found::Nothing,
            Ok(0) | Err(_) => Found::End,
        };
        let length = result.unwrap_or(0);
        let fresh = &buffer[kept..][..length];
        self.position += length as u64;
        recent.add(self.from, fresh, SystemTime::now());
        if let Some(tapped) = &mut self.tapped {
            tapped.extend_from_slice(fresh);
        }

        // The service could have read its own pipe, so an end may never be reached.
        let has_run_ended =
            self.ends.front().is_some_and(|&end| end <= self.position || length == 0);
        if has_run_ended {
            self.ends.pop_front();
            recent.end_line(self.from);
        }
        // Only an emptied pipe shows that the read has not stopped inside one write.
        let is_line_overdue = length < wanted
            && self.line_deadline.is_some_and(|deadline| now >= deadline)
            && !fresh.contains(&b'\n');
        let is_last = has_run_ended || is_line_overdue || found == Found::End;

        let before = batch.len();
        let rest = self.format.add(&buffer[..kept + length], is_last, batch);
        let added = batch.len() - before;
        self.keep_unfinished(rest, added > 0, now);
        self.share += added.max(length) as u64;
        if length > 0 && !self.format.is_plain() {
            self.expansion = (added / length).max(1);
        }
        found
    }

    fn keep_unfinished(&mut self, line: &[u8], is_new_line: bool, now: Time) {
        // A new vector, so that one long line does not keep its memory.
        self.unfinished = line.to_vec();
        if line.is_empty() || !self.format.is_plain() {
            self.line_deadline = None;
        } else if is_new_line || self.line_deadline.is_none() {
            self.line_deadline = Some(now + LINE_TIMEOUT);
        }
    }
}
