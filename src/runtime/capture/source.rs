//! The pipe that one service writes one stream to. All its runs share it, so restarts cost nothing.

use super::batch::Batch;
use super::format::Format;
use crate::sys::descriptors;
use nix::errno::Errno;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const MAX_RECENT: usize = 4096;

pub struct Source {
    pub format: Format,
    /// The bytes of output that it has been allowed. Whoever has had the least is read first.
    pub share: u64,
    /// How many bytes of output its last read made of each byte.
    expansion: usize,
    reader: OwnedFd,
    /// `None` once no further run will use it.
    writer: Option<OwnedFd>,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// How many bytes have been read.
    pub position: u64,
    /// The positions at which runs have ended. No line goes on past one.
    ends: VecDeque<u64>,
    /// The last bytes that were read, for `supervisorctl tail`.
    pub recent: Vec<u8>,
    /// What has been read and is still to be passed on to event listeners, if it is to be.
    pub tapped: Option<Vec<u8>>,
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Source {
    pub fn new(format: Format) -> io::Result<Self> {
        let (reader, writer) = descriptors::output_pipe()?;
        Ok(Self {
            format,
            share: 0,
            expansion: 16,
            reader,
            writer: Some(writer),
            partial: Vec::new(),
            position: 0,
            ends: VecDeque::new(),
            recent: Vec::new(),
            tapped: None,
        })
    }

    pub fn writer(&self) -> Option<BorrowedFd<'_>> {
        self.writer.as_ref().map(AsFd::as_fd)
    }

    pub fn close_writer(&mut self) {
        self.writer = None;
    }

    pub fn unwritten(&self) -> usize {
        self.partial.len() + descriptors::unread(&self.reader)
    }

    /// Returns whether there is anything before that end.
    pub fn mark_end(&mut self) -> bool {
        let end = self.position + descriptors::unread(&self.reader) as u64;
        if self.ends.back() != Some(&end) && (end > self.position || !self.partial.is_empty()) {
            self.ends.push_back(end);
        }
        self.has_end_ahead()
    }

    pub fn has_end_ahead(&self) -> bool {
        !self.ends.is_empty()
    }

    /// Adds about `quota` bytes to `batch`. Returns whether any more can ever come.
    pub fn read(&mut self, quota: usize, buffer: &mut [u8], batch: &mut Batch) -> bool {
        let (kept, before) = (self.partial.len(), batch.len());
        let to_end = self.ends.front().map_or(usize::MAX, |end| (end - self.position) as usize);
        let wanted = (quota / self.expansion).max(256).min(to_end).min(buffer.len() - kept);
        buffer[..kept].copy_from_slice(&self.partial);
        let (length, is_open) = match nix::unistd::read(&self.reader, &mut buffer[kept..][..wanted])
        {
            Ok(length) => (length, length > 0 || wanted == 0),
            Err(errno) => (0, errno == Errno::EAGAIN),
        };
        self.position += length as u64;
        let new = &buffer[kept..][..length];
        self.tapped.iter_mut().for_each(|it| it.extend_from_slice(new));
        self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT.saturating_sub(length)));
        self.recent.extend_from_slice(&new[length.saturating_sub(MAX_RECENT)..]);
        // The service could have read its own pipe, so an end may never be reached.
        let has_ended = self.ends.front().is_some_and(|&end| end <= self.position || length == 0);
        if has_ended {
            self.ends.pop_front();
        }
        let rest = self.format.add(&buffer[..kept + length], has_ended || !is_open, batch);
        self.partial.clear();
        self.partial.extend_from_slice(rest);
        let added = batch.len() - before;
        self.share += added.max(length) as u64;
        self.expansion = (added / length.max(1)).max(1);
        is_open
    }
}
