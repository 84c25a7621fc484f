//! What the outside sees of the engine: the log, the report, the ready file and the endpoint.

use super::health::{Endpoint, Responder};
use super::ready_file::ReadyFile;
use super::report_file::ReportFile;
use crate::config::Options;
use crate::control::status::Readiness;
use crate::engine::{Engine, LogEvent, RunResult, StateChanged};
use crate::output::backlog;
use crate::output::messages::Messages;
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::reason;
use crate::types::{Time, earliest};

pub struct Outputs {
    messages: Messages,
    readiness: Readiness,
    report: Option<ReportFile>,
    ready_file: Option<ReadyFile>,
    pub responder: Responder,
}

impl Outputs {
    /// The port comes first: if another lameduck has it, it probably has the files too.
    pub fn open(options: &Options, max_clients: usize) -> Result<Self, String> {
        let mut endpoint = None;
        if let Some(addresses) = &options.health_listen {
            let opened = Endpoint::open(addresses, max_clients).map_err(|error| {
                let port = options.health_port().unwrap_or_default();
                format!("cannot listen on --health-listen port {port}: {}", reason(error))
            })?;
            endpoint = Some(opened);
        }

        let mut ready_file = options.ready_file.clone().map(ReadyFile::check).transpose()?;
        let report = options.report.clone().map(ReportFile::open).transpose()?;
        if let Some(file) = &mut ready_file {
            file.remove_stale()?;
        }

        Ok(Self {
            messages: Messages::new(options),
            readiness: Readiness::Starting,
            report,
            ready_file,
            responder: endpoint.map(Responder::new).unwrap_or_default(),
        })
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.responder.register(poll_set);
        if let Some(file) = &self.ready_file {
            file.register(poll_set);
        }
        backlog::register(poll_set);
    }

    pub fn next_wake(&self) -> Option<Time> {
        earliest([
            self.ready_file.as_ref().and_then(ReadyFile::next_wake),
            self.responder.next_wake(),
        ])
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, readiness: Readiness, now: Time) {
        self.set_readiness(readiness);
        self.responder.serve(poll_set, now);
        if let Some(file) = &mut self.ready_file {
            file.on_ready(poll_set);
        }
        backlog::flush();
        backlog::log_dropped_lines(false);
    }

    pub fn set_readiness(&mut self, readiness: Readiness) {
        if self.readiness == readiness {
            return;
        }
        self.readiness = readiness;
        if let Some(file) = &mut self.ready_file {
            file.set_wanted(readiness == Readiness::Ready);
        }
        self.responder.set_readiness(readiness);
        log::debug!("state: {}", readiness.word());
    }

    /// Call this once the lines about why the readiness changed have been written.
    pub fn log_readiness(&mut self, now: Time) {
        self.messages.on_readiness(self.readiness, now);
    }

    pub fn on_state_changed(&mut self, change: &StateChanged, now: Time) {
        self.messages.on_state_changed(change, now);
    }

    pub fn log(&mut self, event: &LogEvent, engine: &Engine, now: Time) {
        if let Some(file) = &mut self.report {
            file.update(|report| report.record(event, now));
        }
        self.messages.log(event, engine, now);
    }

    /// The report gets the result at once, in case lameduck is killed while it waits for a reader.
    pub fn record_result(&mut self, result: &RunResult, engine: &Engine, now: Time) {
        if let Some(file) = &mut self.report {
            file.update(|report| report.end(result, engine.services(), now));
        }
    }

    pub fn log_outcome(
        &mut self,
        result: &RunResult,
        engine: &Engine,
        dropped_bytes: usize,
        ended_at: Time,
    ) {
        if dropped_bytes > 0 {
            log::warn!(
                "dropped {dropped_bytes} bytes of the services' output, which could not be written"
            );
        }
        if let Some(file) = &mut self.report {
            file.update(|report| report.set_dropped_bytes(dropped_bytes, result.outcome));
        }
        backlog::log_dropped_lines(true);
        self.messages.log_outcome(result, engine.services(), dropped_bytes > 0, ended_at);
    }

    /// This can hang on a stalled volume, so it comes after the signals that are due.
    pub fn write_files(&mut self, folder: &StartFolder, now: Time) {
        if let Some(file) = &mut self.ready_file {
            file.flush(folder, now);
        }
        if let Some(file) = &mut self.report {
            file.flush(folder);
        }
    }
}
