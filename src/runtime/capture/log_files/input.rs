//! One service's pipe, as the writer of the log files sees it.

use super::excerpt::PendingExcerpt;
use super::output::{Output, Stall};
use super::protocol::MAX_READ;
use crate::config::output::LogFile;
use crate::sys::descriptors;
use nix::errno::Errno;
use std::os::fd::OwnedFd;

pub struct Input {
    pub pipe: OwnedFd,
    pub file: LogFile,
    /// The output is also copied to lameduck, for event listeners.
    pub is_tapped: bool,
    /// No further run will use the pipe.
    pub is_retired: bool,
    pub excerpt: PendingExcerpt,
    /// Why the file takes nothing for now. The pipe is not read meanwhile.
    pub stall: Option<Stall>,
    /// Taken from the pipe, and not yet written.
    unwritten: Vec<u8>,
    /// How many more bytes are to be read before the point at which a run ended.
    before_end: Option<usize>,
    /// The pipe is empty, and nothing can write to it any more.
    is_at_eof: bool,
}

impl Input {
    pub fn new(pipe: OwnedFd, file: LogFile, is_tapped: bool) -> Self {
        Self {
            pipe,
            file,
            is_tapped,
            is_retired: false,
            excerpt: PendingExcerpt::default(),
            stall: None,
            unwritten: Vec::new(),
            before_end: None,
            is_at_eof: false,
        }
    }

    /// Notes that a run has ended after what is in the pipe now.
    pub fn mark_end(&mut self) {
        self.before_end = Some(descriptors::unread(&self.pipe));
    }

    /// Whether a run has ended whose output has not all been written yet.
    pub fn is_finishing_run(&self) -> bool {
        self.before_end.is_some()
    }

    pub fn is_finished(&self) -> bool {
        self.is_at_eof && !self.is_finishing_run()
    }

    /// Reads into `buffer`, and returns the bytes that were read.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        let wanted = self.before_end.unwrap_or(MAX_READ).min(MAX_READ);
        if self.stall.is_some() || wanted == 0 {
            return &[];
        }
        let length = match nix::unistd::read(&self.pipe, &mut buffer[..wanted]) {
            Ok(length @ 1..) => length,
            Err(Errno::EAGAIN) => 0,
            Ok(0) | Err(_) => {
                self.is_at_eof = true;
                self.mark_end();
                0
            }
        };
        if let Some(left) = &mut self.before_end {
            // The service could have read its own pipe, so the end may never be reached.
            *left = if length == 0 { 0 } else { *left - length };
        }
        &buffer[..length]
    }

    /// Writes what has been waiting and then `bytes`, and keeps what must wait longer.
    pub fn write(&mut self, bytes: &[u8], output: &mut Output) {
        self.excerpt.add(bytes);
        let mut waiting = std::mem::take(&mut self.unwritten);
        let text = if waiting.is_empty() {
            bytes
        } else {
            waiting.extend_from_slice(bytes);
            &waiting
        };
        let is_last = self.before_end == Some(0);
        let left = output.write(text, is_last);
        self.unwritten = left.bytes.to_vec();
        self.stall = left.stall;
        if is_last && self.stall.is_none() {
            self.before_end = None;
            self.excerpt.end_line();
        }
    }
}
