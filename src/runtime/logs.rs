//! Answers the requests for the services' recent output, and for their logs.

use super::capture::{Capture, LogOperation, ServiceStream};
use super::queries::service_named;
use crate::config::output::Destination;
use crate::control::logs::{Cursor, LogPiece, LogRange, Logs, NotKept, ServiceLog};
use crate::control::reply::{Refusal, Reply};
use crate::engine::{RequestId, Service, ServiceSet, resolve_or_all};
use crate::sys::streams::Stream;
use std::io::IsTerminal;
use std::os::fd::AsFd;

/// Reads or clears a service's log. If the stream has no log file, its recent output is used.
/// Returns `None` if it has a file and the reply comes later.
pub fn operate(
    client: RequestId,
    name: &str,
    stream: Stream,
    operation: LogOperation,
    services: &ServiceSet,
    capture: &mut Capture,
) -> Option<Reply> {
    let from = match service_named(name, services) {
        Ok(service) => ServiceStream { service, stream },
        Err(refusal) => return Some(Reply::Refused(refusal)),
    };
    let output = services.spec(from.service).map(|spec| &spec.outputs[from.stream.index()]);
    match (output, operation) {
        (Some(Destination::File(file)), _) => {
            capture.ask_about_file(client, file.path.clone(), operation)
        }
        (Some(Destination::Prefixed(_) | Destination::Plain(_)), LogOperation::Read(range)) => {
            Some(Reply::LogPiece(read_recent(from, range, capture)))
        }
        (Some(Destination::Prefixed(_) | Destination::Plain(_)), LogOperation::Clear) => {
            capture.recent.borrow_mut().clear(from);
            Some(Reply::Done)
        }
        (Some(Destination::Discard | Destination::Joined) | None, _) => {
            Some(Reply::Refused(Refusal::NoLog))
        }
    }
}

fn read_recent(from: ServiceStream, range: LogRange, capture: &Capture) -> LogPiece {
    let end = capture.recent.borrow().end_of(from);
    let first_kept = end.total - end.bytes.len() as u64;
    let start = range.start.clamp(first_kept, end.total);
    let length = range.length.min(LogRange::MAX_LENGTH);
    let bytes = end.bytes.into_iter().skip((start - first_kept) as usize).take(length as usize);
    LogPiece { start, bytes: bytes.collect(), size: end.total, inode: None }
}

pub fn recent(names: &[String], from: Cursor, services: &ServiceSet, capture: &Capture) -> Reply {
    let ids = match resolve_or_all(names, services) {
        Ok(ids) => ids,
        Err(refusal) => return Reply::Refused(refusal),
    };
    let mut recent = capture.recent.borrow_mut();
    let mut logs = Logs {
        services: Vec::new(),
        next: recent.mark_seen(),
        bytes_waiting: capture.bytes_waiting(),
    };
    for id in ids {
        let Some(service) = services.get(id) else {
            continue;
        };
        logs.services.push(ServiceLog {
            name: service.spec().name.clone(),
            chunks: recent.chunks(id).filter(|chunk| chunk.cursor >= from).cloned().collect(),
            not_kept: ServiceStream::both(id).map(|stream| not_kept(stream, service, capture)),
        });
    }
    Reply::Logs(logs)
}

fn not_kept(from: ServiceStream, service: &Service, capture: &Capture) -> Option<NotKept> {
    let spec = service.spec();
    if spec.is_listener() && from.stream == Stream::Output {
        return Some(NotKept::Protocol);
    }
    match spec.outputs[from.stream.index()] {
        Destination::Discard => Some(NotKept::Discarded),
        Destination::Joined => {
            not_kept(ServiceStream { stream: Stream::Output, ..from }, service, capture)
        }
        Destination::Plain(to) if to.as_fd().is_terminal() => Some(NotKept::Terminal),
        Destination::Plain(_) if service.history().starts > 0 && !capture.has_pipe(from) => {
            Some(NotKept::Inherited)
        }
        Destination::Plain(_) | Destination::Prefixed(_) | Destination::File(_) => None,
    }
}
