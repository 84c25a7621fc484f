//! Answers supervisorctl's questions, which need no scan and change nothing.

use super::capture::Capture;
use crate::config::ServiceId;
use crate::config::output::Destination;
use crate::control::programs::{CannotRun, Listing, Program, State, Tail};
use crate::control::protocol::{Order, ReplyText};
use crate::engine::{Engine, Service, Unit};
use crate::output::json_line;
use crate::sys::folder::StartFolder;
use crate::sys::spawn::{NOT_EXECUTABLE, NOT_FOUND};
use crate::sys::streams::Stream;
use crate::types::Time;

/// `None` for any other order.
pub fn answer(
    order: &Order,
    engine: &Engine,
    capture: &Capture,
    folder: &StartFolder,
    now: Time,
) -> Option<ReplyText> {
    let mut services = engine.services().iter().filter(|it| !it.1.spec().is_command());
    let output = match order {
        Order::Programs => json_line(&Listing {
            files: engine
                .options()
                .files
                .iter()
                .filter_map(|it| folder.visit(|| std::path::absolute(it)).ok())
                .collect(),
            programs: services.map(|(id, it)| program(engine, id, it, now)).collect(),
        }),
        Order::Tail(name, stream) => {
            let service = services.find(|it| it.1.spec().name == *name);
            json_line(
                &service
                    .and_then(|(id, it)| tail(id, it, *stream, capture, folder))
                    .unwrap_or(Tail::Nowhere),
            )
        }
        _ => return None,
    };
    Some(ReplyText { output, ..ReplyText::default() })
}

pub fn state(engine: &Engine, id: ServiceId, service: &Service) -> State {
    match engine.state_of(id, service) {
        "waiting" | "stopped" => State::Stopped,
        "starting" => State::Starting,
        "ready" | "unready" | "running" => State::Running,
        "restarting" if service.failed_starts() > 0 => State::Backoff,
        "restarting" if service.trial().is_some() => State::Stopped,
        "stopping" => State::Stopping,
        "failed" => State::Fatal,
        _ => State::Exited,
    }
}

fn program(engine: &Engine, id: ServiceId, service: &Service, now: Time) -> Program {
    let state = state(engine, id, service);
    let cannot_run = |why: &str| CannotRun {
        why: why.into(),
        is_missing: service.last_exit().is_some_and(|it| it.0.code() == NOT_FOUND),
        is_not_executable: why.contains(NOT_EXECUTABLE),
    };
    Program {
        name: service.spec().name.clone(),
        group: service.spec().group().into(),
        // A script that has just started lameduck must not see it as down for the moment that its turn takes.
        state: if state == State::Stopped && service.awaits_turn() && !engine.is_shutting_down() {
            State::Starting
        } else {
            state
        },
        will_restart: engine.state_of(id, service) == "restarting",
        pid: engine.tracker().main(Unit::Service(id)).map_or(0, |it| it.0),
        uptime_seconds: now.saturating_sub(service.started_at()).as_secs(),
        exited_seconds_ago: service.last_exit().map(|it| now.saturating_sub(it.1).as_secs()),
        cannot_run: service.cannot_run().map(cannot_run),
    }
}

fn tail(
    id: ServiceId,
    service: &Service,
    stream: Stream,
    capture: &Capture,
    folder: &StartFolder,
) -> Option<Tail> {
    match &service.spec().outputs[stream.index()] {
        Destination::File(file) => {
            folder.visit(|| std::path::absolute(&file.path.path)).ok().map(Tail::File)
        }
        Destination::Prefixed(_) => {
            let (bytes, total) = capture.recent(id, stream).unwrap_or_default();
            Some(Tail::Recent(bytes.into(), total))
        }
        _ => None,
    }
}
