//! Answers the queries that the engine cannot answer alone: status, metrics and followed logs.

use super::capture::Capture;
use super::control::ControlServer;
use super::followers::Followers;
use super::health::Responder;
use super::launcher::Launcher;
use super::logs;
use crate::config::ServiceId;
use crate::config::output::Destination;
use crate::control::logs::Cursor;
use crate::control::reply::Refusal;
use crate::control::status::Status;
use crate::engine::{Engine, RequestId, ServiceSet};
use crate::output::metrics;
use crate::types::Time;
use std::path::Path;
use std::time::SystemTime;

pub struct Queries {
    /// When lameduck started, by the wall clock.
    started: SystemTime,
    followers: Followers,
}

/// The parts of the runtime that a status is made from.
pub struct Parts<'a> {
    pub engine: &'a Engine,
    pub launcher: &'a Launcher,
    pub capture: &'a Capture,
}

impl Queries {
    pub fn new(started: SystemTime) -> Self {
        Self { started, followers: Followers::default() }
    }

    /// Adds what the engine does not know.
    pub fn complete_status(&self, status: &mut Status, parts: Parts<'_>) {
        let Parts { engine, launcher, capture } = parts;
        let folder = launcher.folder().path();

        status.started = self.started;
        status.files = engine.options().files.iter().map(|path| folder.join(path).into()).collect();
        status.output_bytes_waiting = capture.bytes_waiting();

        for service in &mut status.services {
            service.dropped_bytes = capture.recent.borrow().dropped(service.id);
            if let Some(spec) = engine.services().spec(service.id) {
                service.log_files = spec.outputs.each_ref().map(|output| log_path(output, &folder));
            }
        }
    }

    /// Makes the page for `/metrics`, if a client is waiting for it.
    pub fn serve_metrics(&self, responder: &Responder, parts: Parts<'_>, now: Time) {
        if !responder.wants_metrics() {
            return;
        }
        let mut status = parts.engine.status(now);
        self.complete_status(&mut status, parts);
        responder.serve_metrics(&metrics::text(&status, self.started));
    }

    /// The reply comes later, from [`Self::answer_followers`].
    pub fn follow(&mut self, client: RequestId, names: Vec<String>, from: Cursor, now: Time) {
        self.followers.add(client, names, from, now);
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.followers.next_wake()
    }

    pub fn answer_followers(
        &mut self,
        due_by: Time,
        services: &ServiceSet,
        capture: &Capture,
        control: &mut ControlServer,
        now: Time,
    ) {
        for follower in self.followers.take_due(due_by) {
            let reply = logs::recent(&follower.names, follower.from, services, capture);
            control.reply(follower.client, &reply, now);
        }
    }
}

fn log_path(output: &Destination, folder: &Path) -> Option<String> {
    let file = output.file()?;
    Some(folder.join(&file.path.path).to_string_lossy().into())
}

/// The service with exactly this name. A group's name does not count.
pub fn service_named(name: &str, services: &ServiceSet) -> Result<ServiceId, Refusal> {
    match services.iter().find(|(_, service)| service.spec().name == name) {
        Some((id, _)) => Ok(id),
        None => Err(Refusal::UnknownName { name: name.into(), known: Vec::new() }),
    }
}
