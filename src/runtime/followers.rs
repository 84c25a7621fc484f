//! The clients of `--logs --follow`, while their next reply is held back.
//!
//! Waiting here and not in the client means that lameduck can still answer them as it exits.

use crate::control::logs::Cursor;
use crate::engine::RequestId;
use crate::types::Time;
use std::collections::VecDeque;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Followers {
    /// Oldest first.
    waiting: VecDeque<Follower>,
}

pub struct Follower {
    pub client: RequestId,
    pub names: Vec<String>,
    pub from: Cursor,
    due_at: Time,
}

impl Followers {
    pub fn add(&mut self, client: RequestId, names: Vec<String>, from: Cursor, now: Time) {
        self.waiting.push_back(Follower { client, names, from, due_at: now + INTERVAL });
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.waiting.front().map(|follower| follower.due_at)
    }

    pub fn take_due(&mut self, by: Time) -> Vec<Follower> {
        let count = self.waiting.partition_point(|follower| follower.due_at <= by);
        self.waiting.drain(..count).collect()
    }
}
