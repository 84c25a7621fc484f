//! Carries the services' output from their pipes to lameduck's own streams and to log files.
//!
//! The only buffers are a pipe for each stream of a service, and a batch for each of lameduck's own
//! streams. A service that writes faster than its destination takes is slowed by its own pipe.

mod log_files;
mod own_streams;
mod recent;

pub use log_files::{LogOperation, RotatingFile, WriteError};

use super::scan::Scanner;
use crate::config::output::{Destination, LogFile};
use crate::config::{LogFormat, ServiceId, ServiceSpec};
use crate::control::reply::{Refusal, Reply};
use crate::engine::{RequestId, ServiceSet};
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::reason;
use crate::sys::spawn::Redirect;
use crate::sys::streams::Stream;
use crate::types::{ExitStatus, FilePath, Pid, Time, earliest};
use log_files::LogFiles;
use own_streams::OwnStreams;
use recent::SharedRecent;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

/// The wait after a read of less than a page. Otherwise a service that writes line by line would
/// have to wake lameduck for each line, which slows it.
const PAUSE: Duration = Duration::from_micros(50);
/// The longest line that waits for its end, so that no other service's line lands inside it.
const MAX_UNFINISHED_LINE: usize = 256 << 10;

/// One of a service's two streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceStream {
    pub service: ServiceId,
    pub stream: Stream,
}

impl ServiceStream {
    pub fn both(service: ServiceId) -> [Self; 2] {
        Stream::BOTH.map(|stream| Self { service, stream })
    }
}

/// A copy of some output, for event listeners.
pub struct Tapped {
    pub from: ServiceStream,
    pub bytes: Vec<u8>,
}

/// The answer to a client's request about a log file.
pub struct FileReply {
    pub client: RequestId,
    pub reply: Reply,
}

/// Which of the streams that are prefixed, or go to a file, are "tapped": their output is also
/// copied for event listeners.
#[derive(Clone, Copy, PartialEq)]
pub enum Taps {
    OfLogEvents,
    All,
}

impl Taps {
    fn cover(self, spec: &ServiceSpec, stream: Stream) -> bool {
        self == Self::All || spec.log_events.contains(&stream)
    }
}

pub struct Capture {
    own_streams: OwnStreams,
    /// `None` until there is a log file.
    log_files: Option<LogFiles>,
    taps: Taps,
    pub recent: SharedRecent,
}

impl Capture {
    pub fn new(log_format: LogFormat, taps: Taps) -> Self {
        let recent = SharedRecent::default();
        Self {
            own_streams: OwnStreams::new(log_format, taps, recent.clone()),
            log_files: None,
            taps,
            recent,
        }
    }

    pub fn plain_pipes(&self) -> usize {
        self.own_streams.plain_pipes()
    }

    /// Makes the log files ahead of the services' starts, so that they can be followed. Lets go of
    /// the pipes of services that have gone. `max_plain_pipes` is how many pipes the limit on
    /// descriptors leaves for plain output.
    pub fn reconcile(&mut self, services: &ServiceSet, max_plain_pipes: usize) {
        for (id, service) in services.iter() {
            if !service.state().has_process() {
                // The service's start tries again, and reports the error.
                let _ = self.open_log_files(id, service.spec());
            }
        }
        if let Some(log_files) = &mut self.log_files {
            log_files.retire_removed(services);
        }
        self.own_streams.reconcile(services, max_plain_pipes);
        self.recent.borrow_mut().retain(|id| services.get(id).is_some());
    }

    fn open_log_files(&mut self, id: ServiceId, spec: &ServiceSpec) -> io::Result<()> {
        let has_file = spec.outputs.iter().any(|output| output.file().is_some());
        if !has_file && self.log_files.is_none() {
            return Ok(());
        }
        let taps = self.taps;
        self.log_files()?.open(id, spec, taps)
    }

    fn log_files(&mut self) -> io::Result<&mut LogFiles> {
        match &mut self.log_files {
            Some(log_files) => Ok(log_files),
            vacant => Ok(vacant.insert(LogFiles::new(self.recent.clone())?)),
        }
    }

    /// Returns a pipe that leads to `file`, for lines of lameduck's own.
    pub fn open_own_log(&mut self, file: LogFile) -> io::Result<OwnedFd> {
        self.log_files()?.open_own(file)
    }

    /// Returns the reply if there is one at once. Otherwise [`Self::take_replies`] has it later.
    pub fn ask_about_file(
        &mut self,
        client: RequestId,
        path: FilePath,
        operation: LogOperation,
    ) -> Option<Reply> {
        match self.log_files() {
            Ok(log_files) => {
                log_files.ask(client, path, operation);
                None
            }
            Err(error) => Some(Reply::Refused(Refusal::BadLog(reason(error)))),
        }
    }

    pub fn take_replies(&mut self) -> Vec<FileReply> {
        self.log_files.as_mut().map(LogFiles::take_replies).unwrap_or_default()
    }

    /// Whether a run has ended whose last output has not been copied for event listeners yet.
    pub fn has_uncopied_output(&self) -> bool {
        self.own_streams.has_uncopied_output()
            || self.log_files.as_ref().is_some_and(LogFiles::has_uncopied_output)
    }

    pub fn has_pipe(&self, from: ServiceStream) -> bool {
        self.own_streams.write_end(from).is_some()
    }

    pub fn take_tapped(&mut self) -> Vec<Tapped> {
        let mut tapped = self.own_streams.take_tapped();
        if let Some(log_files) = &mut self.log_files {
            tapped.append(&mut log_files.take_tapped());
        }
        tapped
    }

    pub fn reopen_files(&mut self) {
        if let Some(log_files) = &mut self.log_files {
            log_files.reopen();
        }
    }

    /// Notes that a child, such as a hook, writes to lameduck's streams directly.
    pub fn on_direct_writer(&mut self) {
        self.own_streams.on_direct_writer();
    }

    /// Where the next run of a service is to write.
    pub fn redirects(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        services: &ServiceSet,
    ) -> io::Result<[Redirect<'_>; 2]> {
        self.open_log_files(id, spec)?;
        self.own_streams.open(id, spec, services)?;
        Ok(ServiceStream::both(id).map(|from| self.redirect(from, spec)))
    }

    fn redirect(&self, from: ServiceStream, spec: &ServiceSpec) -> Redirect<'_> {
        match &spec.outputs[from.stream.index()] {
            Destination::Plain(to) | Destination::Prefixed(to) => {
                match self.own_streams.write_end(from) {
                    Some(pipe) => Redirect::Pipe(pipe),
                    None => Redirect::Stream(*to),
                }
            }
            Destination::File(_) => {
                let pipe = self.log_files.as_ref().and_then(|files| files.write_end(from));
                pipe.map_or(Redirect::Null, Redirect::Pipe)
            }
            Destination::Discard => Redirect::Null,
            Destination::Joined => Redirect::Joined,
        }
    }

    /// Marks the end of a run, so that its last line is passed on even without a newline.
    pub fn on_run_ended(&mut self, id: ServiceId) {
        if let Some(log_files) = &mut self.log_files {
            log_files.on_run_ended(id);
        }
        self.own_streams.on_run_ended(id);
    }

    /// Passes on what the services have written by now, as far as the reader takes it. So a
    /// service's final output comes before the log's line about its exit, and before what starts
    /// next.
    pub fn catch_up(&mut self, now: Time) {
        self.own_streams.catch_up(now);
    }

    /// Whether a slow reader has yet to take plain output of a run that has ended.
    pub fn has_final_output(&self) -> bool {
        self.own_streams.has_final_output()
    }

    /// Marks all that has been written so far as the last output to pass on. Does not wait for it.
    pub fn begin_drain(&mut self) {
        self.own_streams.begin_drain();
        if let Some(log_files) = &mut self.log_files {
            log_files.begin_drain();
        }
    }

    /// A number that grows while the reader or the files take output. `None` once they have taken
    /// all of it.
    pub fn flush_progress(&self) -> Option<u64> {
        let are_files_flushed = self.log_files.as_ref().is_none_or(LogFiles::is_flushed);
        if self.own_streams.is_flushed() && are_files_flushed {
            return None;
        }
        let of_files = self.log_files.as_ref().map_or(0, LogFiles::bytes_written);
        Some(self.own_streams.bytes_written_or_dropped() + of_files)
    }

    /// The services' bytes that lameduck's reader or a log file has yet to take, while it is behind.
    pub fn bytes_waiting(&self) -> usize {
        let for_files = self.log_files.as_ref().map_or(0, LogFiles::bytes_waiting);
        self.own_streams.bytes_waiting() + for_files
    }

    /// Discards the output that is still waiting. Returns how many of the services' bytes have been
    /// dropped in all.
    pub fn give_up(&mut self) -> usize {
        let for_files = self.log_files.take().map_or(0, |files| files.unwritten());
        self.own_streams.give_up() + for_files
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.own_streams.register(poll_set);
        if let Some(log_files) = &self.log_files {
            log_files.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let for_files = self.log_files.as_ref().and_then(LogFiles::next_wake);
        earliest([self.own_streams.next_wake(), for_files])
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        self.own_streams.on_ready(poll_set, now);
        if let Some(log_files) = &mut self.log_files {
            log_files.on_ready(poll_set, now);
        }
    }

    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus) {
        if let Some(log_files) = &mut self.log_files {
            log_files.on_reaped(pid, status);
        }
    }

    /// Starts the child that writes the log files, if one is needed and there is none.
    pub fn ensure_writer(&mut self, folder: &StartFolder, scanner: &mut Scanner, now: Time) {
        let Some(log_files) = &mut self.log_files else {
            return;
        };
        if let Some(pid) = log_files.ensure_writer(folder, now) {
            scanner.add_helper(pid);
        }
    }
}
