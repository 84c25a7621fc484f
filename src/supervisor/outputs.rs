//! What the outside sees of the lifecycle: the log, the report, the ready file and the endpoint.

use crate::health::Endpoint;
use crate::lifecycle::{Ending, Note, Readiness, Time};
use crate::plan::Plan;
use crate::report::file::Report;
use crate::report::story::Story;
use crate::sys::files;
use crate::sys::folder::StartFolder;
use crate::sys::poll::Watchlist;
use crate::sys::reason;
use std::io;
use std::path::{Path, PathBuf};

pub struct Outputs<'p> {
    plan: &'p Plan,
    story: Story<'p>,
    report: Report,
    report_failed: bool,
    readiness: Readiness,
    endpoint: Option<Endpoint>,
}

fn complaint(option: &str, path: &Path, error: &io::Error) -> String {
    format!("cannot use {option} {}: {}", path.display(), reason(error))
}

impl<'p> Outputs<'p> {
    /// The port comes first: if another lameduck has it, the files are probably that one's too.
    pub fn open(plan: &'p Plan) -> Result<Self, String> {
        let listen = plan.health_listen.as_ref();
        let endpoint = listen.map(Endpoint::open).transpose().map_err(|error| {
            let port = listen
                .and_then(|listen| listen.0.first())
                .map_or(0, |address| address.port());
            format!(
                "cannot listen on --health-listen port {port}: {}",
                reason(&error)
            )
        })?;
        let report = Report::default();
        let prepare = |option: &str,
                       path: &Option<PathBuf>,
                       action: &dyn Fn(&Path) -> io::Result<()>| {
            path.iter()
                .try_for_each(|path| action(path).map_err(|error| complaint(option, path, &error)))
        };
        prepare("--ready-file", &plan.ready_file, &files::check_marker_place)?;
        prepare("--report", &plan.report, &|path| {
            files::overwrite_line(path, &report.to_json())
        })?;
        prepare("--ready-file", &plan.ready_file, &files::remove_marker)?;
        let (story, readiness) = (Story::new(plan), Readiness::Starting);
        Ok(Self {
            plan,
            story,
            report,
            report_failed: false,
            readiness,
            endpoint,
        })
    }

    pub fn watch(&self, watchlist: &mut Watchlist) {
        self.endpoint.iter().for_each(|it| it.watch(watchlist));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.endpoint.as_ref()?.next_wake()
    }

    pub fn serve(&mut self, watchlist: &Watchlist, readiness: Readiness, now: Time) {
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.serve(watchlist, readiness, now);
        }
    }

    pub fn show(&mut self, readiness: Readiness, folder: &StartFolder) {
        if readiness == self.readiness {
            return;
        }
        let was_ready = self.readiness == Readiness::Ready;
        self.readiness = readiness;
        if let Some(path) = &self.plan.ready_file {
            let changed = folder.visit(|| match readiness {
                Readiness::Ready => files::create_marker(path),
                _ if was_ready => files::remove_marker(path),
                _ => Ok(()),
            });
            if let Err(error) = changed {
                log::warn!("{}", complaint("--ready-file", path, &error));
            }
        }
        log::debug!("state: {}", readiness.word());
    }

    pub fn tell(&mut self, note: &Note, folder: &StartFolder, now: Time) {
        if self.plan.report.is_some() && self.report.record(note, now) {
            self.write_report(folder);
        }
        self.story.tell(note, now);
    }

    pub fn end(&mut self, ending: Ending, folder: &StartFolder, now: Time) {
        self.report.end(ending, now);
        self.write_report(folder);
        self.story.end(ending, now);
    }

    fn write_report(&mut self, folder: &StartFolder) {
        let Some(path) = &self.plan.report else {
            return;
        };
        if let Err(error) = folder.visit(|| files::overwrite_line(path, &self.report.to_json()))
            && !std::mem::replace(&mut self.report_failed, true)
        {
            log::warn!("{}", complaint("--report", path, &error));
        }
    }
}
