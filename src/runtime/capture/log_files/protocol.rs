//! What lameduck and the writer of its log files say to each other.

use crate::config::output::LogFile;
use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

/// The most that the writer takes from a pipe at once.
pub const MAX_READ: usize = 64 << 10;
/// Room for such a read, or for any path, in a message.
pub const MAX_MESSAGE: usize = MAX_READ + 64;

/// Names a pipe. A later pipe has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PipeId(pub u64);

/// To the writer, in JSON.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    /// The pipe's read end comes with the message.
    Add { pipe: PipeId, file: LogFile, is_tapped: bool },
    /// No further run will use the pipe.
    Retire(PipeId),
    /// The pipe's last line will get no newline.
    RunEnded(PipeId),
    /// Look up every path again.
    Reopen,
    /// Every service has ended: empty the pipes, and exit.
    Drain,
}

/// From the writer, in postcard's format.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Warning(String),
    /// A retired pipe has reached its end.
    Closed(PipeId),
    Excerpt(PipeId, Excerpt),
}

/// The end of what a pipe has had since its last excerpt.
#[derive(Serialize, Deserialize)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub time: SystemTime,
    /// The pipe has had more than that.
    pub follows_gap: bool,
    /// How many bytes the file has not taken meanwhile.
    pub dropped: u64,
}

/// Bytes of the services' output. The counts are in shared memory, and outlive a writer.
#[derive(Clone, Copy)]
pub struct Counters {
    /// From the pipes.
    pub taken: &'static AtomicU64,
    pub written: &'static AtomicU64,
    pub dropped: &'static AtomicU64,
}

/// A copy of some output for event listeners: the pipe's number, and then the bytes.
pub fn encode_tapped(pipe: PipeId, bytes: &[u8]) -> Vec<u8> {
    [&pipe.0.to_ne_bytes(), bytes].concat()
}

pub fn decode_tapped(message: &[u8]) -> Option<(PipeId, &[u8])> {
    let (number, bytes) = message.split_first_chunk()?;
    Some((PipeId(u64::from_ne_bytes(*number)), bytes))
}
