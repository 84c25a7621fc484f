//! One log file, which several services may share, and what becomes of bytes that it does not take.

use super::protocol::Counters;
use super::rotation::{RotatingFile, WriteError};
use crate::config::output::LogFile;
use crate::runtime::capture::MAX_UNFINISHED_LINE;
use crate::sys::reason;
use crate::sys::streams::MAX_LINE;

pub struct Output {
    pub file: RotatingFile,
    /// More than one service's pipe leads to the file.
    pub is_shared: bool,
    /// Warnings that have not been sent to lameduck's log yet.
    pub warnings: Vec<String>,
    /// The trouble that was last warned of. A successful write clears it.
    trouble: Option<Trouble>,
    counters: Counters,
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    NoReader,
    Dropping,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stall {
    /// A poll of the file says when it has room again.
    Full,
    /// The file cannot be polled, so the write has to be tried again later.
    Unavailable,
}

/// What a write has left for later.
pub struct Left<'t> {
    pub bytes: &'t [u8],
    pub stall: Option<Stall>,
}

impl Output {
    pub fn new(spec: LogFile, counters: Counters) -> Self {
        let mut file = RotatingFile::new(spec);
        // This makes the file, so that it can be followed. An error is reported with the first line.
        let _ = file.room();
        Self { file, is_shared: false, warnings: Vec::new(), trouble: None, counters }
    }

    /// With `is_last`, no more will come of the line that `text` ends in.
    pub fn write<'t>(&mut self, text: &'t [u8], is_last: bool) -> Left<'t> {
        let finished = memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1);
        let unfinished = text.len() - finished;

        let mut rest = text;
        while !rest.is_empty() {
            let is_held = !is_last && self.holds_back(unfinished, rest.len());
            let length = if is_held { rest.len().saturating_sub(unfinished) } else { rest.len() };
            if length == 0 {
                break;
            }
            match self.write_some(&rest[..length]) {
                Ok(gone) => rest = &rest[gone..],
                Err(stall) => return Left { bytes: rest, stall: Some(stall) },
            }
        }

        if is_last && unfinished > 0 && self.is_shared {
            self.file.end_line();
        }
        Left { bytes: rest, stall: None }
    }

    /// The start of a line waits for its end if another service's line, or a rotation, could come
    /// between the two.
    fn holds_back(&mut self, unfinished: usize, total: usize) -> bool {
        if self.is_shared {
            return unfinished < MAX_UNFINISHED_LINE;
        }
        (1..MAX_LINE).contains(&unfinished)
            && self.file.room().is_ok_and(|room| room < (total + MAX_LINE) as u64)
    }

    /// Returns how many bytes were written or dropped.
    fn write_some(&mut self, bytes: &[u8]) -> Result<usize, Stall> {
        if self.trouble == Some(Trouble::Dropping) {
            self.file.end_line();
        }
        let result = self.file.write(bytes);
        let rotation_error = self.file.rotation_error.take();
        let path = &self.file.spec.path;
        if let Some(error) = rotation_error {
            let why = reason(error);
            self.warnings.push(format!("cannot rotate the log file {path}, so it grows: {why}"));
        }

        match result {
            Ok(written) => {
                self.counters.written.add(written);
                if written > 0 {
                    self.trouble = None;
                }
                Ok(written)
            }
            Err(WriteError::Full) => Err(Stall::Full),
            Err(WriteError::NotYet) => Err(Stall::Unavailable),
            Err(WriteError::NoReader) => {
                let warning =
                    format!("the log file {path} is a FIFO with no reader; waiting for one");
                self.warn_once(Trouble::NoReader, warning);
                Err(Stall::Unavailable)
            }
            Err(WriteError::Failed(error)) => {
                let why = reason(error);
                let warning =
                    format!("cannot write the log file {path}, so output is being dropped: {why}");
                self.warn_once(Trouble::Dropping, warning);
                self.counters.dropped.add(bytes.len());
                Ok(bytes.len())
            }
        }
    }

    fn warn_once(&mut self, trouble: Trouble, warning: String) {
        if self.trouble != Some(trouble) {
            self.trouble = Some(trouble);
            self.warnings.push(warning);
        }
    }
}
