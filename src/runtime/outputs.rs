//! What the outside sees of the lifecycle: the log, the report, the ready file and the endpoint.

use super::health::Endpoint;
use super::ready_file::ReadyFile;
use super::report_file::ReportFile;
use crate::config::Config;
use crate::engine::{LogEvent, Readiness, RunResult, Time};
use crate::output::backlog;
use crate::output::messages::Messages;
use crate::output::report::Report;
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::reason;
use crate::types::text::cannot_use;
use std::io;
use std::path::Path;

pub struct Outputs<'p> {
    config: &'p Config,
    story: Messages<'p>,
    report: Report,
    report_file: Option<ReportFile<'p>>,
    is_report_stale: bool,
    has_report_failed: bool,
    readiness: Readiness,
    ready_file: Option<ReadyFile<'p>>,
    endpoint: Option<Endpoint>,
}

fn complaint(option: &str, path: &Path, error: &io::Error) -> String {
    cannot_use(option, path, &reason(error))
}

impl<'p> Outputs<'p> {
    /// The port comes first: if another lameduck has it, the files are probably that one's too.
    pub fn open(config: &'p Config, most_clients: usize) -> Result<Self, String> {
        let mut outputs = Self {
            config,
            story: Messages::new(config),
            report: Report::default(),
            report_file: None,
            is_report_stale: false,
            has_report_failed: false,
            readiness: Readiness::Starting,
            ready_file: None,
            endpoint: None,
        };
        if let Some(listen) = &config.health_listen {
            let port = listen.port();
            let refuse = |error: io::Error| {
                format!(
                    "cannot listen on --health-listen port {port}: {}",
                    reason(&error)
                )
            };
            outputs.endpoint = Some(Endpoint::open(listen, most_clients).map_err(refuse)?);
        }
        if let Some(path) = &config.ready_file {
            let checked = ReadyFile::check(path);
            outputs.ready_file = Some(checked.map_err(|it| complaint("--ready-file", path, &it))?);
        }
        if let Some(path) = &config.report {
            let opened = ReportFile::open(path, &outputs.report);
            outputs.report_file = Some(opened.map_err(|it| complaint("--report", path, &it))?);
        }
        if let Some((file, path)) = outputs.ready_file.as_mut().zip(config.ready_file.as_ref()) {
            file.make_match()
                .map_err(|it| complaint("--ready-file", path, &it))?;
        }
        Ok(outputs)
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        self.endpoint.iter().for_each(|it| it.watch(poll_set));
        self.ready_file.iter().for_each(|it| it.watch(poll_set));
        backlog::watch(poll_set);
    }

    pub fn next_wake(&self) -> Option<Time> {
        let of_file = self.ready_file.as_ref().and_then(ReadyFile::next_wake);
        let of_endpoint = self.endpoint.as_ref().and_then(Endpoint::next_wake);
        of_file.into_iter().chain(of_endpoint).min()
    }

    pub fn listen(&mut self, poll_set: &PollSet, readiness: Readiness, now: Time) {
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.serve(poll_set, readiness, now);
        }
        if let Some(file) = &mut self.ready_file {
            file.listen(poll_set);
        }
        backlog::flush();
    }

    pub fn show(&mut self, readiness: Readiness) {
        if std::mem::replace(&mut self.readiness, readiness) != readiness {
            if let Some(file) = &mut self.ready_file {
                file.want(readiness == Readiness::Ready);
            }
            log::debug!("state: {}", readiness.word());
        }
    }

    pub fn tell(&mut self, note: &LogEvent, now: Time) {
        self.is_report_stale |= self.report_file.is_some() && self.report.record(note, now);
        self.story.tell(note, now);
    }

    /// The report is written at once, in case the wait for a reader is cut short.
    pub fn record_end(
        &mut self,
        ending: RunResult,
        dropped: usize,
        folder: &StartFolder,
        now: Time,
    ) {
        self.report.end(self.config, ending, dropped, now);
        self.is_report_stale = true;
        self.write_files(folder, now);
    }

    pub fn end(&mut self, ending: RunResult, dropped: usize, folder: &StartFolder, ended_at: Time) {
        if dropped > 0 {
            self.record_end(ending, dropped, folder, ended_at);
        }
        self.story.end(ending, dropped, ended_at);
    }

    /// This can hang on a stalled volume, so it comes after the signals that are due.
    pub fn write_files(&mut self, folder: &StartFolder, now: Time) {
        if let Some(file) = &mut self.ready_file {
            file.flush(folder, now);
        }
        if std::mem::take(&mut self.is_report_stale)
            && let Some(file) = &mut self.report_file
            && let Err(error) = folder.visit(|| file.update(&self.report))
            && !std::mem::replace(&mut self.has_report_failed, true)
        {
            log::warn!("{}", complaint("--report", file.path(), &error));
        }
    }
}
