//! Prints what a listener answers to log events, as the result handler of supervisor-stdout does.

use crate::output::backlog;
use crate::sys::streams::{self, Stream};

#[derive(Default)]
pub struct Printer {
    lines: Vec<u8>,
    /// How many bytes of `lines` have gone to the backlog.
    written: usize,
}

impl Printer {
    /// `result` has the form of a log event's payload. Any other result is not printed.
    pub fn add(&mut self, result: &str) {
        let Some((header, output)) = result.split_once('\n') else {
            return;
        };
        let field = |name: &str| header.split(' ').find_map(|field| field.strip_prefix(name));
        let Some(name) = field("processname:") else {
            return;
        };
        let Some(channel) = field("channel:") else {
            return;
        };
        for line in output.split_terminator('\n') {
            self.lines.extend(format!("{name} {channel} | {line}\n").as_bytes());
        }
    }

    pub fn unwritten(&self) -> usize {
        self.lines.len() - self.written
    }

    /// The backlog drops what it has no room for, so it is given more only once it is empty.
    pub fn flush(&mut self) {
        const MAX_PIECE: usize = 32 << 10;
        while self.unwritten() > 0 && !backlog::has_lines(Stream::Output) {
            let piece = streams::first_lines(&self.lines[self.written..]);
            let piece = &piece[..piece.len().min(MAX_PIECE)];
            backlog::write(Stream::Output, piece);
            self.written += piece.len();
        }
        if self.unwritten() == 0 {
            *self = Self::default();
        }
    }
}
