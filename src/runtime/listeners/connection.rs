//! supervisord's protocol with one run of a listener, which can never make lameduck wait.

use super::events::Event;
use crate::sys::descriptors;
use crate::sys::poll::{Interest, PollSet};
use nix::errno::Errno;
use std::io;
use std::os::fd::OwnedFd;

/// Longer than `READY` or any `RESULT` line.
const MAX_LINE: usize = 32;

pub struct Connection {
    input: OwnedFd,
    output: OwnedFd,
    unsent: Vec<u8>,
    /// The start of the line or of the result that is being read.
    received: Vec<u8>,
    state: State,
    /// What it was sent and has not accepted.
    pub event: Option<Event>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    AwaitingReady,
    Ready,
    AwaitingResult,
    /// With the bytes that are left of it.
    InResult(usize),
    /// It has said something else, and gets no more events.
    Broken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Rejected,
    Broken,
    Gone,
}

impl Connection {
    /// Also returns the listener's standard input and output.
    pub fn new() -> io::Result<(Self, [OwnedFd; 2])> {
        let input = descriptors::input_pipe()?;
        let output = descriptors::output_pipe()?;
        let connection = Self {
            input: input.write_end,
            output: output.read_end,
            unsent: Vec::new(),
            received: Vec::new(),
            state: State::AwaitingReady,
            event: None,
        };
        Ok((connection, [input.read_end, output.write_end]))
    }

    /// One that answers without reading is not sent more.
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready && self.unsent.is_empty() && self.event.is_none()
    }

    pub fn send(&mut self, header: &str, event: Event) {
        self.unsent = [header, &event.payload].concat().into();
        (self.state, self.event) = (State::AwaitingResult, Some(event));
        self.write();
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.output, Interest::Read);
        if !self.unsent.is_empty() {
            poll_set.add(&self.input, Interest::Write);
        }
    }

    fn write(&mut self) {
        match nix::unistd::write(&self.input, &self.unsent) {
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(Errno::EAGAIN) => {}
            Err(_) => self.unsent.clear(),
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet) -> Option<Trouble> {
        if !self.unsent.is_empty() && poll_set.is_ready(&self.input) {
            self.write();
        }
        let mut piece = [0; 4096];
        match poll_set
            .is_ready(&self.output)
            .then(|| nix::unistd::read(&self.output, &mut piece))?
        {
            Err(Errno::EAGAIN) => None,
            Ok(0) | Err(_) => Some(Trouble::Gone),
            Ok(length) => {
                piece[..length].iter().fold(None, |trouble, &byte| self.on_byte(byte).or(trouble))
            }
        }
    }

    fn on_byte(&mut self, byte: u8) -> Option<Trouble> {
        self.received.extend((self.received.len() < MAX_LINE).then_some(byte));
        self.state = match self.state {
            State::Broken => return None,
            State::InResult(left) => State::InResult(left - 1),
            _ if byte != b'\n' && self.received.len() < MAX_LINE => return None,
            state => {
                let line =
                    String::from_utf8_lossy(&std::mem::take(&mut self.received)).into_owned();
                let length = line.strip_prefix("RESULT ").and_then(|it| it.trim().parse().ok());
                match (state, line.trim(), length) {
                    // `echo` ends a result with a newline.
                    (_, "", _) => state,
                    (State::AwaitingReady, "READY", _) => State::Ready,
                    (State::AwaitingResult, _, Some(length)) => State::InResult(length),
                    _ => State::Broken,
                }
            }
        };
        if self.state == State::InResult(0) {
            self.state = State::AwaitingReady;
            if std::mem::take(&mut self.received) == b"FAIL" {
                return Some(Trouble::Rejected);
            }
            self.event = None;
        }
        (self.state == State::Broken).then_some(Trouble::Broken)
    }
}
