//! The requests that need the services files, and a reload's checks.
//!
//! Children do all the reading. So a stalled volume, a slow name service, or a file that takes long
//! or much memory, never holds up the loop.

mod checks;
mod helper;
mod preflight;
mod reader;

pub use checks::Checks;

use super::capture::Capture;
use super::health::Responder;
use super::launcher::Launcher;
use super::scan::Scanner;
use crate::config::diff::ConfigDiff;
use crate::config::load::Settings;
use crate::config::{Options, ServiceSpec};
use crate::control::protocol::Reconfigure;
use crate::control::reply::{Refusal, Reply};
use crate::engine::{Engine, Reconfiguration, RequestId};
use crate::output::replies;
use crate::sys::poll::PollSet;
use crate::sys::reason;
use crate::types::Time;
use helper::{Helper, Silent};
use preflight::Preflight;
use reader::{Message, Purpose, Reader, Rest};
use std::collections::VecDeque;
use std::rc::Rc;

const MAX_QUEUED: usize = 256;
const TOO_SLOW: &str = "reading the services file takes too long, or too much memory, \
    or its users take too long to look up";

#[derive(Default)]
pub struct Reloader {
    /// There are `--config` paths, and each is a file or a folder. A pipe can be read only once.
    can_read_again: bool,
    /// Oldest first.
    queue: VecDeque<Job>,
    reading: Option<Reading>,
    /// The request that the engine is working on. The next change waits for its reply.
    applying: Option<RequestId>,
    /// The specs from before that request. They are freed one by one afterwards, because freeing
    /// them all at once could keep probes waiting.
    old_specs: Vec<Rc<ServiceSpec>>,
    /// The settings of the last reading, until they are taken.
    pub settings: Option<Settings>,
}

/// What is wanted of the files.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    Changes,
    Plan,
    Reconfigure(Reconfigure),
}

#[derive(PartialEq)]
struct Job {
    client: RequestId,
    wanted: Wanted,
}

struct Reading {
    job: Job,
    helper: Helper,
    changed: Vec<Rc<ServiceSpec>>,
}

/// How a reading has ended.
enum Verdict {
    Apply(Rest),
    /// Nothing is to be changed.
    Reply(Reply),
}

/// The parts of the runtime that the children work from.
pub struct Parts<'a> {
    pub engine: &'a Engine,
    pub launcher: &'a Launcher,
    pub capture: &'a Capture,
    pub scanner: &'a mut Scanner,
}

/// What has come of a request.
pub enum Finding {
    Reply(RequestId, Reply),
    Apply {
        client: RequestId,
        reconfiguration: Reconfiguration,
        /// The change applies all that the files say, and not just some of their services.
        is_whole: bool,
    },
}

impl Job {
    fn changes_services(&self) -> bool {
        matches!(self.wanted, Wanted::Reconfigure(_))
    }

    fn warn_of(&self, refusal: &Refusal) {
        if self.changes_services() {
            log::warn!("not reloading: {}", replies::refusal(refusal).join("; "));
        }
    }

    fn refuse(&self, refusal: Refusal) -> Finding {
        self.warn_of(&refusal);
        Finding::Reply(self.client, Reply::Refused(refusal))
    }
}

impl Reloader {
    pub fn new(options: &Options) -> Self {
        let files = &options.files;
        let can_read_again =
            !files.is_empty() && files.iter().all(|path| path.is_file() || path.is_dir());
        Self { can_read_again, ..Self::default() }
    }

    /// Returns the reply, if there is one at once.
    pub fn on_request(&mut self, client: RequestId, wanted: Wanted) -> Option<Reply> {
        let job = Job { client, wanted };
        let needs_files = !matches!(job.wanted, Wanted::Reconfigure(Reconfigure::Remove(_)));
        if needs_files && !self.can_read_again {
            job.warn_of(&Refusal::NoFiles);
            return Some(Reply::Refused(Refusal::NoFiles));
        }
        if self.queue.len() >= MAX_QUEUED {
            return Some(Reply::Busy);
        }
        // Signals have no client to tell them apart, so one job in the queue serves them all.
        if !self.queue.contains(&job) {
            self.queue.push_back(job);
        }
        None
    }

    /// The engine has answered this request.
    pub fn on_reply(&mut self, client: RequestId, responder: &Responder) {
        if self.applying == Some(client) {
            self.applying = None;
            while self.old_specs.pop().is_some() {
                responder.serve_if_overdue();
            }
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(reading) = &self.reading {
            reading.helper.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        match &self.reading {
            Some(reading) => Some(reading.helper.deadline()),
            None => self.next_job().map(|_| Time::ZERO),
        }
    }

    /// The place in the queue of the first job that can begin.
    fn next_job(&self) -> Option<usize> {
        self.queue.iter().position(|job| self.applying.is_none() || !job.changes_services())
    }

    pub fn advance(&mut self, parts: Parts<'_>, now: Time) -> Option<Finding> {
        let engine = parts.engine;
        let finding = match self.reading.take() {
            Some(reading) => self.go_on_reading(reading, parts, now)?,
            None => {
                let job = self.queue.remove(self.next_job()?)?;
                self.begin(job, parts, now)?
            }
        };
        if let Finding::Apply { client, .. } = finding {
            self.applying = Some(client);
            self.old_specs = engine.services().specs().cloned().collect();
        }
        Some(finding)
    }

    fn begin(&mut self, job: Job, parts: Parts<'_>, now: Time) -> Option<Finding> {
        let Parts { engine, launcher, capture, scanner } = parts;
        if engine.is_shutting_down() {
            return Some(job.refuse(Refusal::ShuttingDown));
        }
        let purpose = match &job.wanted {
            Wanted::Changes => Purpose::Changes,
            Wanted::Plan => Purpose::Plan,
            Wanted::Reconfigure(Reconfigure::Reload) => Purpose::Reload,
            Wanted::Reconfigure(Reconfigure::Replace(groups)) => Purpose::Replace(groups.clone()),
            Wanted::Reconfigure(Reconfigure::Remove(group)) => {
                let old: Vec<&ServiceSpec> = engine.services().configured().collect();
                let diff = ConfigDiff::replacing(|name| name == group, &old, Vec::new());
                let reconfiguration = Reconfiguration::Replace(diff);
                return Some(Finding::Apply {
                    client: job.client,
                    reconfiguration,
                    is_whole: false,
                });
            }
        };
        let forked = Helper::fork(launcher.folder(), scanner, now, |sender, scanner| {
            let preflight = Preflight::new(engine, &launcher.sockets, scanner);
            Reader { engine, preflight, plain_pipes: capture.plain_pipes() }.run(&purpose, sender);
        });
        match forked {
            Ok(helper) => {
                self.reading = Some(Reading { job, helper, changed: Vec::new() });
                None
            }
            Err(error) => {
                let why = format!("cannot read the services file: {}", reason(error));
                Some(job.refuse(Refusal::BadFiles(why)))
            }
        }
    }

    fn go_on_reading(
        &mut self,
        mut reading: Reading,
        parts: Parts<'_>,
        now: Time,
    ) -> Option<Finding> {
        let verdict = match reading.receive(&mut self.settings, now) {
            _ if parts.engine.is_shutting_down() => {
                Verdict::Reply(Reply::Refused(Refusal::ShuttingDown))
            }
            Ok(Some(verdict)) => verdict,
            Ok(None) => {
                self.reading = Some(reading);
                return None;
            }
            Err(Silent) => Verdict::Reply(Reply::Refused(Refusal::BadFiles(TOO_SLOW.into()))),
        };
        let Reading { job, helper, changed } = reading;
        helper.kill(parts.scanner);

        let Rest { removed, users, warnings } = match verdict {
            Verdict::Apply(rest) => rest,
            Verdict::Reply(Reply::Refused(refusal)) => return Some(job.refuse(refusal)),
            Verdict::Reply(reply) => return Some(Finding::Reply(job.client, reply)),
        };
        users.adopt();
        for warning in warnings {
            log::warn!("{warning}");
        }

        let diff = ConfigDiff { changed, removed };
        let reconfiguration = if job.wanted == Wanted::Reconfigure(Reconfigure::Reload) {
            Reconfiguration::Reload(diff)
        } else {
            Reconfiguration::Replace(diff)
        };
        let is_whole = matches!(
            job.wanted,
            Wanted::Reconfigure(Reconfigure::Reload | Reconfigure::Replace(None))
        );
        Some(Finding::Apply { client: job.client, reconfiguration, is_whole })
    }
}

impl Reading {
    /// Returns the verdict, or `None` until the last message has come.
    fn receive(
        &mut self,
        settings: &mut Option<Settings>,
        now: Time,
    ) -> Result<Option<Verdict>, Silent> {
        for message in self.helper.receive(now)? {
            match message {
                Message::Settings(read) => *settings = Some(*read),
                Message::Changed(spec) => self.changed.push(Rc::new(spec.into_owned())),
                Message::Reply(reply) => return Ok(Some(Verdict::Reply(reply))),
                Message::Apply(rest) => return Ok(Some(Verdict::Apply(rest))),
            }
        }
        Ok(None)
    }
}
