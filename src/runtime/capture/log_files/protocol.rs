//! What lameduck and the writer of its log files say to each other.

use crate::config::output::LogFile;
use crate::control::logs::LogRange;
use crate::control::reply::Reply;
use crate::sys::shared;
use crate::types::FilePath;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

/// The most that the writer takes from a pipe at once.
pub const MAX_READ: usize = 64 << 10;
/// Room for such a read, or for any path, in a message.
pub const MAX_MESSAGE: usize = MAX_READ + 64;

/// Names a pipe. A later pipe has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PipeId(pub u64);

impl PipeId {
    pub fn next(self) -> Self {
        let Self(number) = self;
        Self(number + 1)
    }
}

/// A message from lameduck to the writer, in JSON.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    /// The pipe's read end comes with the message.
    Add {
        pipe: PipeId,
        file: LogFile,
        is_tapped: bool,
    },
    /// No further run will use the pipe.
    Retire(PipeId),
    /// The pipe's last line will get no newline.
    RunEnded(PipeId),
    /// Look up every path again.
    Reopen,
    /// Every service has ended: empty the pipes, and exit.
    Drain,
    Answer(FileRequest),
}

/// What a control client wants of a log file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRequest {
    pub client: u32,
    pub path: FilePath,
    pub operation: LogOperation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LogOperation {
    Read(LogRange),
    Clear,
}

/// A message from the writer to lameduck, in postcard's format.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Warning(String),
    /// A retired pipe has reached its end.
    Closed(PipeId),
    Excerpt(PipeId, Excerpt),
    /// A copy of one read from a tapped pipe, which is a pipe whose output event listeners want.
    Tapped(PipeId, Vec<u8>),
    /// The copies have reached the point at which the pipe's last run ended.
    TappedToEnd(PipeId),
    Reply {
        client: u32,
        reply: Reply,
    },
}

/// The latest output from a pipe since its last excerpt.
#[derive(Serialize, Deserialize)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub time: SystemTime,
    /// Some output before `bytes` was left out.
    pub follows_gap: bool,
    /// How many bytes were dropped since the last excerpt, because the file could not be written.
    pub dropped: u64,
}

/// Bytes of the services' output. The counts are in shared memory, and outlive a writer.
#[derive(Clone, Copy)]
pub struct Counters {
    /// Read from the pipes.
    pub taken: Counter,
    pub written: Counter,
    pub dropped: Counter,
}

#[derive(Clone, Copy)]
pub struct Counter {
    bytes: &'static AtomicU64,
}

impl Counters {
    pub fn new() -> io::Result<Self> {
        let [taken, written, dropped] =
            shared::counters()?.each_ref().map(|bytes| Counter { bytes });
        Ok(Self { taken, written, dropped })
    }

    /// The bytes that have left the pipes, and are not in a file.
    pub fn unwritten(&self) -> u64 {
        self.taken.get().saturating_sub(self.written.get())
    }
}

impl Counter {
    pub fn get(self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn set(self, bytes: u64) {
        self.bytes.store(bytes, Relaxed);
    }

    pub fn add(self, bytes: usize) {
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}
