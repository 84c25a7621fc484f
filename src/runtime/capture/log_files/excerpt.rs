//! The latest output from a pipe, kept until the writer of the log files sends it for `--logs`.
//!
//! An excerpt is passed on only now and then, so a flood costs lameduck little. The end of the
//! output is never left out.

use super::protocol::Excerpt;
use crate::runtime::capture::recent::MAX_PER_SERVICE;
use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

const INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct PendingExcerpt {
    bytes: VecDeque<u8>,
    /// When the last of the bytes was read.
    time: Option<SystemTime>,
    follows_gap: bool,
    dropped: u64,
    is_mid_line: bool,
    last_taken: Option<Instant>,
}

impl PendingExcerpt {
    /// `bytes` comes from a single read of the pipe.
    pub fn add(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else {
            return;
        };
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(MAX_PER_SERVICE);
        self.bytes.drain(..excess.min(self.bytes.len()));
        self.bytes.extend(bytes);
        self.follows_gap |= excess > 0;
        self.is_mid_line = last != b'\n';
        self.time = Some(SystemTime::now());
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.add(b"\n");
        }
    }

    pub fn add_dropped(&mut self, bytes: u64) {
        self.dropped += bytes;
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.dropped == 0
    }

    pub fn is_due(&self) -> bool {
        !self.is_empty() && self.last_taken.is_none_or(|taken| taken.elapsed() >= INTERVAL)
    }

    pub fn take(&mut self) -> Excerpt {
        self.last_taken = Some(Instant::now());
        Excerpt {
            bytes: std::mem::take(&mut self.bytes).into(),
            time: self.time.unwrap_or(SystemTime::UNIX_EPOCH),
            follows_gap: std::mem::take(&mut self.follows_gap),
            dropped: std::mem::take(&mut self.dropped),
        }
    }
}
