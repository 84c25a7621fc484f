//! The services' recent output and their logs, as a client gets them.

use crate::sys::streams::Stream;
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// A place in the output of all the services. Later output has a higher cursor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logs {
    pub services: Vec<ServiceLog>,
    /// Asking from here gives only what has come since.
    pub next: Cursor,
    /// Output that a slow reader or volume holds up, and that lameduck has not read yet.
    pub bytes_waiting: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceLog {
    pub name: String,
    /// Oldest first.
    pub chunks: Vec<Chunk>,
    /// By [`Stream::index`].
    pub not_kept: [Option<NotKept>; 2],
}

/// Bytes that were read at one time. A line may span several chunks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub cursor: Cursor,
    pub time: SystemTime,
    /// Two streams that share a pipe both count as the output.
    pub stream: Stream,
    pub bytes: Vec<u8>,
    /// What came just before this chunk was not kept.
    pub follows_gap: bool,
}

/// Why lameduck never sees a stream.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotKept {
    Discarded,
    Terminal,
    /// The service writes straight to lameduck's own stream, as the command does.
    Inherited,
    /// A listener speaks its protocol there.
    Protocol,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogName {
    /// lameduck's own log, if that goes to a file.
    Own,
    Service {
        name: String,
        stream: Stream,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRange {
    pub start: u64,
    pub length: u64,
}

impl LogRange {
    /// The most that one reply holds.
    pub const MAX_LENGTH: u64 = 60 << 10;
    /// For learning only a log's size.
    pub const NOTHING: Self = Self { start: 0, length: 0 };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPiece {
    /// The offset of `bytes`. It is later than was asked for if the bytes before it are not kept.
    pub start: u64,
    pub bytes: Vec<u8>,
    /// The size of the whole log.
    pub size: u64,
    /// The inode changes when the log is rotated.
    pub inode: Option<u64>,
}
