//! The loop of the child process that copies from the services' pipes to their log files.
//!
//! A "tapped" pipe is one whose output is also copied to lameduck, for event listeners.

use super::input::Input;
use super::output::{Output, Stall};
use super::protocol::{Counters, FileRequest, Instruction, MAX_MESSAGE, Notice, PipeId};
use super::requests;
use crate::runtime::capture::PAUSE;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::MAX_LINE;
use crate::sys::unix;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::Duration;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

pub struct Writer<'a> {
    inputs: BTreeMap<PipeId, Input>,
    outputs: HashMap<PathBuf, Output>,
    /// To and from lameduck.
    socket: &'a UnixDatagram,
    unsent: VecDeque<Notice>,
    /// Requests are answered after the next copy, and so see what the pipes hold by now.
    requests: Vec<FileRequest>,
    /// The pipe whose excerpt was taken last.
    last_excerpt: PipeId,
    counters: Counters,
    is_draining: bool,
}

impl<'a> Writer<'a> {
    pub fn new(socket: &'a UnixDatagram, counters: Counters) -> Self {
        Self {
            inputs: BTreeMap::new(),
            outputs: HashMap::new(),
            socket,
            requests: Vec::new(),
            unsent: VecDeque::new(),
            last_excerpt: PipeId(0),
            counters,
            is_draining: false,
        }
    }

    /// Returns once the pipes are drained. If a file stalls, lameduck's exit kills the writer.
    pub fn run(&mut self) {
        let mut buffer = vec![0; MAX_MESSAGE];
        let mut poll_set = PollSet::default();
        while !self.is_drained() {
            self.wait(&mut poll_set);
            if poll_set.is_ready(self.socket) {
                self.read_instructions(&mut buffer);
            }
            let taken = self.copy(&poll_set, &mut buffer);
            self.close_finished();
            for request in self.requests.drain(..) {
                let reply = requests::answer(&request);
                self.unsent.push_back(Notice::Reply { client: request.client, reply });
            }
            self.send_notices();
            self.send_excerpts();
            if (1..MAX_LINE).contains(&taken) {
                std::thread::sleep(PAUSE);
            }
        }
    }

    fn is_drained(&self) -> bool {
        let is_done = |input: &Input| !input.is_finishing_run() && input.excerpt.is_empty();
        self.is_draining && self.unsent.is_empty() && self.inputs.values().all(is_done)
    }

    fn wait(&self, poll_set: &mut PollSet) {
        poll_set.clear();
        poll_set.add(self.socket, Interest::Read);
        if !self.unsent.is_empty() {
            poll_set.add(self.socket, Interest::Write);
        }
        let mut needs_retry = false;
        let mut has_work = false;
        for input in self.inputs.values() {
            needs_retry |= !input.excerpt.is_empty();
            match input.stall {
                None if input.is_tapped && !self.unsent.is_empty() => {}
                None => {
                    poll_set.add(&input.pipe, Interest::Read);
                    has_work |= input.is_finishing_run();
                }
                Some(stall) => {
                    // Even a full file is tried again, since another file may have taken its place.
                    needs_retry = true;
                    if stall == Stall::Full
                        && let Some(output) = self.outputs.get(&input.file.path.path)
                        && let Some(file) = output.file.descriptor()
                    {
                        poll_set.add(file, Interest::Write);
                    }
                }
            }
        }

        let timeout = if has_work {
            Some(Duration::ZERO)
        } else if needs_retry {
            Some(RETRY_INTERVAL)
        } else {
            None
        };
        poll_set.wait(timeout);
    }

    fn read_instructions(&mut self, buffer: &mut [u8]) {
        while let Ok(message) = unix::receive_with_descriptor(self.socket, buffer) {
            if let Ok(instruction) = serde_json::from_slice(&buffer[..message.length]) {
                self.obey(instruction, message.descriptor);
            }
        }
        self.reconcile_outputs();
    }

    fn obey(&mut self, instruction: Instruction, descriptor: Option<OwnedFd>) {
        match instruction {
            Instruction::Add { pipe, file, is_tapped } => match descriptor {
                Some(read_end) => {
                    self.inputs.insert(pipe, Input::new(read_end, file, is_tapped));
                }
                None => self.unsent.push_back(Notice::Warning(format!(
                    "cannot write the log file {}: too many open files",
                    file.path
                ))),
            },
            Instruction::Retire(pipe) => {
                if let Some(input) = self.inputs.get_mut(&pipe) {
                    input.is_retired = true;
                }
            }
            Instruction::RunEnded(pipe) => {
                if let Some(input) = self.inputs.get_mut(&pipe) {
                    input.mark_end();
                }
            }
            Instruction::Reopen => {
                for output in self.outputs.values_mut() {
                    output.file.reopen();
                }
            }
            Instruction::Answer(request) => self.requests.push(request),
            Instruction::Drain => {
                self.is_draining = true;
                for input in self.inputs.values_mut() {
                    input.mark_end();
                }
            }
        }
    }

    /// Leaves one output for each path that an input leads to, with the limits of its first input.
    fn reconcile_outputs(&mut self) {
        let mut inputs: Vec<&Input> = self.inputs.values().collect();
        inputs.sort_by_key(|input| input.is_retired);
        let mut unused = std::mem::take(&mut self.outputs);
        for input in inputs {
            let path = &input.file.path.path;
            if let Some(output) = self.outputs.get_mut(path) {
                output.is_shared = true;
                continue;
            }
            let mut output = unused
                .remove(path)
                .unwrap_or_else(|| Output::new(input.file.clone(), self.counters));
            output.is_shared = false;
            output.file.spec = input.file.clone();
            self.outputs.insert(path.clone(), output);
        }
    }

    /// Gives each input that needs it one turn. Returns how many bytes were read.
    fn copy(&mut self, poll_set: &PollSet, buffer: &mut [u8]) -> usize {
        let mut taken = 0;
        // No copy is dropped, so a tapped pipe waits until lameduck has taken the earlier copies.
        let is_lameduck_behind = !self.unsent.is_empty();
        for (&id, input) in &mut self.inputs {
            if input.is_tapped && is_lameduck_behind {
                continue;
            }
            let needs_turn =
                poll_set.is_ready(&input.pipe) || input.stall.is_some() || input.is_finishing_run();
            if !needs_turn {
                continue;
            }
            let Some(output) = self.outputs.get_mut(&input.file.path.path) else {
                continue;
            };

            let bytes = input.read(buffer);
            taken += bytes.len();
            self.counters.taken.add(bytes.len());
            if input.is_tapped && !bytes.is_empty() {
                self.unsent.push_back(Notice::Tapped(id, bytes.to_vec()));
            }

            let dropped_before = self.counters.dropped.get();
            let was_finishing_run = input.is_finishing_run();
            input.write(bytes, output);
            if input.is_tapped && was_finishing_run && !input.is_finishing_run() {
                self.unsent.push_back(Notice::TappedToEnd(id));
            }
            input.excerpt.add_dropped(self.counters.dropped.get() - dropped_before);
            self.unsent.extend(output.warnings.drain(..).map(Notice::Warning));
        }
        taken
    }

    fn close_finished(&mut self) {
        let before = self.inputs.len();
        self.inputs.retain(|&id, input| {
            if input.is_finished() {
                self.unsent.push_back(Notice::Excerpt(id, input.excerpt.take()));
                self.unsent.push_back(Notice::Closed(id));
            }
            !input.is_finished()
        });
        if self.inputs.len() < before {
            self.reconcile_outputs();
        }
    }

    /// Excerpts go one at a time, so that few wait when the socket is full. The pipes take turns.
    fn send_excerpts(&mut self) {
        let is_due = |input: &Input| {
            input.excerpt.is_due()
                || (self.is_draining && !input.excerpt.is_empty() && !input.is_finishing_run())
        };
        let due = self.inputs.iter().filter(|(_, input)| is_due(input));
        let mut due: Vec<PipeId> = due.map(|(&id, _)| id).collect();
        let served = due.partition_point(|&id| id <= self.last_excerpt);
        due.rotate_left(served);
        for id in due {
            if !self.unsent.is_empty() {
                break;
            }
            if let Some(input) = self.inputs.get_mut(&id) {
                self.unsent.push_back(Notice::Excerpt(id, input.excerpt.take()));
                self.last_excerpt = id;
                self.send_notices();
            }
        }
    }

    fn send_notices(&mut self) {
        while let Some(notice) = self.unsent.front() {
            let message = postcard::to_allocvec(notice).unwrap_or_default();
            if self.socket.send(&message).is_err() {
                return;
            }
            self.unsent.pop_front();
        }
    }
}
