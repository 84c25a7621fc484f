//! The child process that copies from the services' pipes to their log files.
//!
//! A write to a stalled volume can block for ever, so lameduck's own process never makes one.

use super::rotation::RotatingFile;
use crate::config::output::LogFile;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::MAX_LINE;
use crate::sys::{descriptors, reason};
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub const PIECE: usize = 64 << 10;
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The longest line that is kept whole in a file that several services share.
const MAX_HELD: usize = 256 << 10;

/// lameduck sends the number of a pipe whose writer has ended, or this once every service has. The
/// end of its socket also ends the child, but leaves the pipes for the next one.
pub const DRAIN: RawFd = -1;

/// Bytes that the child has taken from the pipes, has written, and has dropped.
pub type Counters = [AtomicU64; 3];

struct Input<'a> {
    pipe: BorrowedFd<'a>,
    /// Where a copy goes for event listeners, as far as there is room.
    tap: Option<&'a UnixDatagram>,
    /// Its index among the outputs.
    output: usize,
    /// Taken from the pipe, and not yet written.
    held: Vec<u8>,
    is_stalled: bool,
}

struct Output<'a> {
    file: RotatingFile<'a>,
    inputs: usize,
    is_failing: bool,
}

struct FileWriter<'a> {
    inputs: Vec<Input<'a>>,
    outputs: Vec<Output<'a>>,
    /// To lameduck, which logs each line that it gets.
    socket: &'a UnixStream,
    counters: &'a Counters,
    buffer: Vec<u8>,
}

pub fn run<'a>(
    pipes: &[(BorrowedFd<'a>, &'a LogFile, Option<&'a UnixDatagram>)],
    mut socket: &'a UnixStream,
    counters: &'a Counters,
) {
    let mut writer = FileWriter {
        inputs: Vec::new(),
        outputs: Vec::new(),
        socket,
        counters,
        buffer: Vec::new(),
    };
    let mut by_path: HashMap<&Path, usize> = HashMap::new();
    for &(pipe, spec, tap) in pipes {
        let output = *by_path.entry(&spec.path.path).or_insert(writer.outputs.len());
        if output == writer.outputs.len() {
            writer.outputs.push(Output {
                file: RotatingFile::new(spec),
                inputs: 0,
                is_failing: false,
            });
            // So that it is there to be followed. An error is reported with the first line.
            let _ = writer.outputs[output].file.room();
        }
        writer.outputs[output].inputs += 1;
        writer.inputs.push(Input { pipe, tap, output, held: Vec::new(), is_stalled: false });
    }
    // A writer stuck on a volume must not hold lameduck's output open after lameduck has exited.
    descriptors::redirect_streams_to_null();
    let mut poll_set = PollSet::default();
    loop {
        let mut message = [0; size_of::<RawFd>()];
        if poll_set.is_ready(socket) {
            match socket.read_exact(&mut message).map(|()| RawFd::from_ne_bytes(message)) {
                Ok(DRAIN) => return writer.finish(true),
                Ok(pipe) => writer.on_run_ended(pipe),
                Err(_) => return writer.finish(false),
            }
        }
        let taken = counters[0].load(Relaxed);
        for (index, (pipe, ..)) in pipes.iter().enumerate() {
            if writer.inputs[index].is_stalled || poll_set.is_ready(pipe) {
                writer.copy(index);
            }
        }
        if (1..MAX_LINE as u64).contains(&(counters[0].load(Relaxed) - taken)) {
            std::thread::sleep(super::PAUSE);
        }
        poll_set.clear();
        poll_set.add(socket, Interest::Read);
        writer
            .inputs
            .iter()
            .filter(|it| !it.is_stalled)
            .for_each(|it| poll_set.add(it.pipe, Interest::Read));
        poll_set.wait(writer.inputs.iter().any(|it| it.is_stalled).then_some(RETRY_INTERVAL));
    }
}

impl FileWriter<'_> {
    fn on_run_ended(&mut self, pipe: RawFd) {
        if let Some(index) = self.inputs.iter().position(|it| it.pipe.as_raw_fd() == pipe) {
            (0..descriptors::unread(self.inputs[index].pipe).div_ceil(PIECE))
                .for_each(|_| _ = self.copy(index));
            self.end_line(index, true);
        }
    }

    /// Writes what is held. With `has_ended`, no more of that line will come.
    fn end_line(&mut self, index: usize, has_ended: bool) {
        let (input, had_any) = (&self.inputs[index], !self.inputs[index].held.is_empty());
        let output = input.output;
        self.write(index, &[], true);
        if has_ended && had_any && self.outputs[output].inputs > 1 {
            self.outputs[output].file.end_line();
        }
    }

    /// lameduck kills it if a stalled file keeps it from finishing.
    fn finish(&mut self, drains: bool) {
        let mut open = Vec::from_iter(0..self.inputs.len());
        while !open.is_empty() {
            open.retain(|&index| {
                if !(drains && self.copy(index)) {
                    self.end_line(index, drains);
                    return self.inputs[index].is_stalled;
                }
                true
            });
            if open.iter().all(|&it| self.inputs[it].is_stalled) && !open.is_empty() {
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
    }

    /// Returns whether its pipe had anything.
    fn copy(&mut self, index: usize) -> bool {
        let (input, mut buffer) = (&self.inputs[index], std::mem::take(&mut self.buffer));
        buffer.resize(PIECE, 0);
        let length = if input.is_stalled {
            0
        } else {
            nix::unistd::read(input.pipe, &mut buffer).unwrap_or(0)
        };
        if let Some(tap) = input.tap.filter(|_| length > 0) {
            let _ = tap.send(&[&input.pipe.as_raw_fd().to_ne_bytes(), &buffer[..length]].concat());
        }
        self.counters[0].fetch_add(length as u64, Relaxed);
        self.write(index, &buffer[..length], false);
        self.buffer = buffer;
        length > 0
    }

    fn write(&mut self, index: usize, new: &[u8], is_last: bool) {
        let input = &mut self.inputs[index];
        let (output, mut held) = (&mut self.outputs[input.output], std::mem::take(&mut input.held));
        let mut rest = if held.is_empty() {
            new
        } else {
            held.extend_from_slice(new);
            &held[..]
        };
        let unfinished = rest.len() - memchr::memrchr(b'\n', rest).map_or(0, |at| at + 1);
        input.is_stalled = false;
        while !rest.is_empty() {
            // The start of a line waits for its end if another service's line, or a rotation, could
            // come between the two.
            let is_tight =
                output.file.room().is_ok_and(|room| room < (rest.len() + MAX_LINE) as u64);
            let waits = !is_last
                && unfinished < MAX_HELD
                && (output.inputs > 1 || (is_tight && unfinished < MAX_LINE));
            let length = rest.len() - if waits { unfinished.min(rest.len()) } else { 0 };
            if length == 0 {
                break;
            }
            if output.is_failing {
                output.file.end_line();
            }
            let result = output.file.write(&rest[..length]);
            let path = &output.file.spec.path;
            if let Some(error) = output.file.rotation_error.take() {
                let _ = writeln!(
                    self.socket,
                    "cannot rotate the log file {path}, so it grows: {}",
                    reason(error)
                );
            }
            match result {
                Ok(written) => {
                    self.counters[1].fetch_add(written as u64, Relaxed);
                    (rest, output.is_failing) =
                        (&rest[written..], output.is_failing && written == 0);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    input.is_stalled = true;
                    break;
                }
                Err(error) => {
                    if !std::mem::replace(&mut output.is_failing, true) {
                        let _ = writeln!(
                            self.socket,
                            "cannot write the log file {path}, so output is being dropped: {}",
                            reason(error)
                        );
                    }
                    self.counters[2].fetch_add(rest.len() as u64, Relaxed);
                    rest = &[];
                }
            }
        }
        input.held = rest.to_vec();
    }
}
