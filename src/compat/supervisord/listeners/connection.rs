//! supervisord's protocol with one run of a listener, which can never make lameduck wait.

use super::events::Event;
use crate::sys::descriptors;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::spawn::Pipes;
use crate::sys::write_queue::WriteQueue;
use nix::errno::Errno;
use std::io;
use std::os::fd::OwnedFd;

/// Longer than `READY` or any `RESULT` line.
const MAX_LINE: usize = 32;
/// The limit on a result that is printed, which is more than any log event holds.
const MAX_RESULT: usize = 1 << 20;

pub struct Connection {
    input: WriteQueue,
    output: OwnedFd,
    /// The start of the line or of the result that is being read.
    received: Vec<u8>,
    keeps_results: bool,
    state: State,
    /// The event that the listener was sent and has not accepted.
    pub event: Option<Event>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    AwaitingReady,
    Ready,
    AwaitingResult,
    InResult {
        bytes_left: usize,
    },
    /// The listener has broken the protocol, and gets no more events.
    Broken,
}

#[derive(PartialEq)]
pub enum Outcome {
    /// Holds the result, if results are kept.
    Accepted(String),
    Rejected,
    Broken,
    Gone,
}

/// The two ends of a new connection.
pub struct Ends {
    pub connection: Connection,
    /// The listener's standard input and output.
    pub pipes: Pipes,
}

impl Connection {
    pub fn open(keeps_results: bool) -> io::Result<Ends> {
        let input = descriptors::input_pipe()?;
        let output = descriptors::output_pipe()?;
        let connection = Self {
            input: WriteQueue::new(input.write_end),
            output: output.read_end,
            received: Vec::new(),
            keeps_results,
            state: State::AwaitingReady,
            event: None,
        };
        let pipes = Pipes { input: Some(input.read_end), output: Some(output.write_end) };
        Ok(Ends { connection, pipes })
    }

    /// A listener that answers without reading is not sent more.
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready && self.input.unsent() == 0 && self.event.is_none()
    }

    pub fn is_broken(&self) -> bool {
        self.state == State::Broken
    }

    pub fn send(&mut self, header: &str, event: Event) {
        let _ = self.input.write([header, &event.payload].concat().as_bytes());
        self.state = State::AwaitingResult;
        self.event = Some(event);
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.output, Interest::Read);
        self.input.register(poll_set);
    }

    pub fn on_ready(&mut self, poll_set: &PollSet) -> Vec<Outcome> {
        let _ = self.input.flush();
        if !poll_set.is_ready(&self.output) {
            return Vec::new();
        }
        let mut piece = [0; 16 << 10];
        match nix::unistd::read(&self.output, &mut piece) {
            Err(Errno::EAGAIN) => Vec::new(),
            Ok(0) | Err(_) => vec![Outcome::Gone],
            Ok(length) => {
                let mut outcomes = Vec::new();
                for &byte in &piece[..length] {
                    if let Some(outcome) = self.on_byte(byte) {
                        outcomes.push(outcome);
                    }
                }
                outcomes
            }
        }
    }

    fn on_byte(&mut self, byte: u8) -> Option<Outcome> {
        let is_kept_result = self.keeps_results && matches!(self.state, State::InResult { .. });
        let limit = if is_kept_result { MAX_RESULT } else { MAX_LINE };
        if self.received.len() < limit {
            self.received.push(byte);
        }

        self.state = match self.state {
            State::Broken => return None,
            State::InResult { bytes_left } => State::InResult { bytes_left: bytes_left - 1 },
            State::AwaitingReady | State::Ready | State::AwaitingResult => {
                if byte != b'\n' && self.received.len() < MAX_LINE {
                    return None;
                }
                self.take_line()
            }
        };
        match self.state {
            State::InResult { bytes_left: 0 } => Some(self.on_result()),
            State::Broken => Some(Outcome::Broken),
            State::AwaitingReady
            | State::Ready
            | State::AwaitingResult
            | State::InResult { .. } => None,
        }
    }

    /// Takes the line that has been received, and returns the state that it leads to.
    fn take_line(&mut self) -> State {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.received)).into_owned();
        // `echo` ends a result with a newline.
        if line.trim().is_empty() {
            return self.state;
        }
        match self.state {
            State::AwaitingReady if line.trim() == "READY" => State::Ready,
            State::AwaitingResult => match result_length(&line) {
                Some(length) => State::InResult { bytes_left: self.in_bytes(length) },
                None => State::Broken,
            },
            State::AwaitingReady | State::Ready | State::InResult { .. } | State::Broken => {
                State::Broken
            }
        }
    }

    /// Converts a result's length to bytes. A listener that echoes the payload counts characters.
    fn in_bytes(&self, length: usize) -> usize {
        match &self.event {
            Some(event) if self.keeps_results && event.payload.chars().count() == length => {
                event.payload.len()
            }
            _ => length,
        }
    }

    fn on_result(&mut self) -> Outcome {
        self.state = State::AwaitingReady;
        let result = std::mem::take(&mut self.received);
        if result == b"FAIL" {
            return Outcome::Rejected;
        }
        self.event = None;
        if !self.keeps_results {
            return Outcome::Accepted(String::new());
        }
        Outcome::Accepted(String::from_utf8_lossy(&result).into())
    }
}

/// The number in a line such as `RESULT 2`.
fn result_length(line: &str) -> Option<usize> {
    line.strip_prefix("RESULT ")?.trim().parse().ok()
}
