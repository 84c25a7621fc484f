//! lameduck's own lines, while their stream has no room for them. The oldest are lost first.

use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::{MAX_LINE, Stream, Writer};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const MAX_SIZE: usize = 64 << 10;

struct Backlog {
    lines: Vec<u8>,
    /// The first line has been written in part.
    is_mid_line: bool,
    /// A service's line has been written in part, and must be finished first.
    is_paused: bool,
    /// A service has left a line without its end, so lameduck's next line needs a newline first.
    needs_newline: bool,
    dropped_lines: usize,
}

const EMPTY: Backlog = Backlog {
    lines: Vec::new(),
    is_mid_line: false,
    is_paused: false,
    needs_newline: false,
    dropped_lines: 0,
};
static BACKLOGS: Mutex<[Backlog; 2]> = Mutex::new([EMPTY, EMPTY]);

fn with_backlog<T>(stream: Stream, action: impl FnOnce(&mut Backlog) -> T) -> T {
    let mut backlogs = BACKLOGS.lock().unwrap_or_else(PoisonError::into_inner);
    action(&mut backlogs[stream.index()])
}

impl Backlog {
    fn line_end(&self, from: usize) -> usize {
        match memchr::memchr(b'\n', &self.lines[from..]) {
            Some(offset) => from + offset + 1,
            None => self.lines.len(),
        }
    }

    fn is_waiting(&self) -> bool {
        !self.lines.is_empty() && !self.is_paused
    }

    /// Queues the newline that a service's line lacks, ahead of lameduck's own lines.
    fn add_needed_newline(&mut self) {
        if self.needs_newline {
            self.lines.insert(0, b'\n');
            self.needs_newline = false;
        }
    }

    fn add(&mut self, line: &[u8]) {
        self.lines.extend(line);
        if self.lines.len() > MAX_SIZE {
            // Drops a quarter at a time, so that a flood of lines does not move all the rest for
            // each.
            let start = if self.is_mid_line { self.line_end(0) } else { 0 };
            let dropped = self.lines.drain(start..self.line_end(start + MAX_SIZE / 4));
            self.dropped_lines += dropped.filter(|&byte| byte == b'\n').count();
        }
    }

    /// Writes whole lines while there is room. After an error, as when the reader has gone, all the
    /// lines are lost.
    fn write_to(&mut self, stream: Stream) {
        self.add_needed_newline();

        let mut writer = Writer::new(stream);
        let mut rest = &self.lines[..];
        while !rest.is_empty() {
            match writer.write(next_piece(rest)) {
                Ok(0) => break,
                Ok(length) => {
                    self.is_mid_line = rest[length - 1] != b'\n';
                    rest = &rest[length..];
                }
                Err(_) => rest = &[],
            }
        }
        self.lines.drain(..self.lines.len() - rest.len());
    }
}

/// The whole lines that fit in one atomic write, or else as much of the first line as fits.
fn next_piece(lines: &[u8]) -> &[u8] {
    let most = &lines[..lines.len().min(MAX_LINE)];
    match memchr::memrchr(b'\n', most) {
        Some(newline) => &most[..=newline],
        None => most,
    }
}

pub fn write(stream: Stream, line: &[u8]) {
    with_backlog(stream, |backlog| backlog.add(line));
    flush();
}

pub fn has_lines(stream: Stream) -> bool {
    with_backlog(stream, |backlog| !backlog.lines.is_empty())
}

pub fn set_paused(stream: Stream, is_paused: bool) {
    with_backlog(stream, |backlog| backlog.is_paused = is_paused);
}

/// A service's output has been written to the stream, and `last_byte` was the end of it.
pub fn on_foreign_write(stream: Stream, last_byte: u8) {
    with_backlog(stream, |backlog| backlog.needs_newline = last_byte != b'\n');
}

/// The rest of a service's line will never come. Standard error gets the newline at once, even if
/// lameduck has no line to follow it. Standard output stays as the service left it.
pub fn end_foreign_line(stream: Stream) {
    with_backlog(stream, |backlog| {
        backlog.is_paused = false;
        backlog.needs_newline = stream == Stream::Error;
        backlog.add_needed_newline();
    });
}

/// Says in the log how many lines were lost, once there is room for that or with `is_last`.
pub fn log_dropped_lines(is_last: bool) {
    for stream in Stream::BOTH {
        let count = with_backlog(stream, |backlog| {
            let has_room = is_last || backlog.lines.len() < MAX_SIZE / 2;
            if has_room { std::mem::take(&mut backlog.dropped_lines) } else { 0 }
        });
        if count > 0 {
            log::error!("dropped {count} lines of this log, which its reader did not take");
        }
    }
}

fn waiting() -> impl Iterator<Item = Stream> {
    Stream::BOTH.into_iter().filter(|&stream| with_backlog(stream, |backlog| backlog.is_waiting()))
}

pub fn is_empty() -> bool {
    waiting().next().is_none()
}

pub fn register(poll_set: &mut PollSet) {
    for stream in waiting() {
        poll_set.add(stream, Interest::Write);
    }
}

pub fn flush() {
    for stream in waiting() {
        with_backlog(stream, |backlog| backlog.write_to(stream));
    }
}

/// Writes out the backlog, waiting up to `limit`. For use when no main loop is running.
pub fn wait_for_reader(limit: Duration) {
    let began = Instant::now();
    while let Some(left) = limit.checked_sub(began.elapsed()) {
        if is_empty() {
            return;
        }
        let mut poll_set = PollSet::default();
        register(&mut poll_set);
        poll_set.wait(Some(left));
        flush();
    }
}
