//! `output = "prefixed"`: a service's lines, each behind its name.
//!
//! A pipe is read only while little is waiting to be written. So a slow reader fills the pipe and
//! slows the service, and the loop never waits.

use crate::config::ServiceSpec;
use crate::sys;
use crate::sys::descriptors;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::{MAX_LINE, Stream};
use crate::types::{printable, shorten};
use nix::errno::Errno;
use std::io;
use std::os::fd::OwnedFd;

const PIECE: usize = 64 * 1024;
const MAX_NAME: usize = 64;

#[derive(Default)]
pub struct Prefixer {
    sources: Vec<Source>,
    /// Whole lines, for standard output and for standard error.
    unwritten: [Vec<u8>; 2],
    piece: Vec<u8>,
    /// The bytes that could not be written.
    lost: usize,
}

struct Source {
    pipe: OwnedFd,
    stream: Stream,
    service: String,
    prefix: String,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
}

impl Prefixer {
    /// The standard output and error for one run of `service`. If lameduck's own two are one
    /// file there is one pipe too, which keeps the lines in order.
    pub fn pipes_for(&mut self, service: &ServiceSpec) -> io::Result<[OwnedFd; 2]> {
        let mut name = printable(&service.name);
        shorten(&mut name, MAX_NAME);
        let mut open = |stream: Stream| {
            let (pipe, end) = descriptors::output_pipe()?;
            let is_its = |it: &Source| it.stream == stream && it.service == service.name;
            let earlier = self.sources.iter().position(is_its);
            let partial = earlier.map(|at| self.sources.remove(at).move_into(&end));
            let (prefix, partial) = (format!("{name} | "), partial.unwrap_or_default());
            self.sources.push(Source {
                service: service.name.clone(),
                pipe,
                stream,
                prefix,
                partial,
            });
            io::Result::Ok(end)
        };
        let output = open(Stream::Output)?;
        let error =
            if descriptors::are_outputs_one() { output.try_clone()? } else { open(Stream::Error)? };
        Ok([output, error])
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for stream in Stream::BOTH.into_iter().filter(|&it| !self.unwritten[it.index()].is_empty())
        {
            poll_set.add(stream, Interest::Write);
        }
        for source in self.sources.iter().filter(|it| self.unwritten[it.stream.index()].is_empty())
        {
            poll_set.add(&source.pipe, Interest::Read);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet) {
        if !self.is_done() {
            self.pump(|source| poll_set.is_ready(&source.pipe), false);
        }
    }

    /// Every writer has gone, or is given up on. Takes in what is left, as far as there is room.
    pub fn drain(&mut self) {
        self.pump(|_| true, true);
    }

    pub fn is_done(&self) -> bool {
        self.sources.is_empty() && self.unwritten.iter().all(Vec::is_empty)
    }

    pub fn is_waiting_for_reader(&self) -> bool {
        !self.unwritten.iter().all(Vec::is_empty)
    }

    /// Returns how many bytes that loses.
    pub fn give_up(&mut self) -> usize {
        let Self { sources, unwritten, lost, .. } = std::mem::take(self);
        let unread = sources.iter().map(|it| it.partial.len() + descriptors::unread(&it.pipe));
        unread.chain(unwritten.iter().map(Vec::len)).sum::<usize>() + lost
    }

    fn pump(&mut self, is_ready: impl Fn(&Source) -> bool, is_last: bool) {
        let (piece, mut read) = (&mut self.piece, 0);
        self.sources.retain_mut(|source| {
            let lines = &mut self.unwritten[source.stream.index()];
            if !is_ready(source) || lines.len() >= PIECE {
                return true;
            }
            read += 1;
            piece.resize(PIECE, 0);
            match nix::unistd::read(&source.pipe, piece) {
                Ok(length @ 1..) => source.take(&piece[..length], lines),
                Err(Errno::EAGAIN) if !is_last => {}
                _ => {
                    source.take(if source.partial.is_empty() { b"" } else { b"\n" }, lines);
                    return false;
                }
            }
            true
        });
        // So that a talkative service cannot keep the others waiting.
        let turns = read.min(self.sources.len());
        self.sources.rotate_left(turns);
        for (stream, lines) in Stream::BOTH.into_iter().zip(&mut self.unwritten) {
            let lost = stream.write_from(lines);
            if lost > 0 && self.lost == 0 {
                log::warn!("the services' output cannot be written, and is being dropped");
            }
            self.lost += lost;
        }
    }
}

impl Source {
    /// Moves the last run's unread output into the next run's pipe, so that a slow reader slows
    /// that run too and no pipes pile up. Returns the older part that did not fit.
    fn move_into(mut self, pipe: &OwnedFd) -> Vec<u8> {
        let mut rest = vec![0; descriptors::unread(&self.pipe)];
        let length = nix::unistd::read(&self.pipe, &mut rest).unwrap_or(0);
        self.partial.extend_from_slice(&rest[..length]);
        self.partial.extend(self.partial.last().filter(|&&it| it != b'\n').map(|_| b'\n'));
        let kept = self.partial.len().saturating_sub(descriptors::capacity(pipe));
        if nix::unistd::write(pipe, &self.partial[kept..]).is_ok() {
            self.partial.truncate(kept);
        }
        self.partial
    }

    /// A line that would not go through a pipe in one piece is split, between two characters.
    fn take(&mut self, bytes: &[u8], lines: &mut Vec<u8>) {
        let room = MAX_LINE - self.prefix.len() - 1;
        self.partial.extend_from_slice(bytes);
        let mut rest = &self.partial[..];
        loop {
            let (line, after) = match sys::find_newline(&rest[..rest.len().min(room + 1)]) {
                Some(end) => (&rest[..end], &rest[end + 1..]),
                None if rest.len() <= room => break,
                None => rest.split_at(
                    (room - 3..=room).rfind(|&at| rest[at] & 0xc0 != 0x80).unwrap_or(room),
                ),
            };
            lines.extend_from_slice(self.prefix.as_bytes());
            lines.extend_from_slice(line);
            lines.push(b'\n');
            rest = after;
        }
        self.partial = rest.to_vec();
    }
}
