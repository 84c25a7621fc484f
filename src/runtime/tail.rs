//! The services' recent output, for `--logs` and `supervisorctl tail`.

use super::capture::{Capture, ServiceStream};
use crate::config::output::Destination;
use crate::control::logs::{Cursor, Logs, NotKept, ServiceLog};
use crate::control::reply::{Reply, Tail};
use crate::engine::{Service, ServiceSet, resolve_or_all};
use crate::sys::folder::StartFolder;
use crate::sys::streams::Stream;
use std::io::IsTerminal;
use std::os::fd::AsFd;

pub fn tail(
    name: &str,
    stream: Stream,
    services: &ServiceSet,
    capture: &Capture,
    folder: &StartFolder,
) -> Tail {
    let Some((id, service)) = services.iter().find(|(_, service)| service.spec().name == name)
    else {
        return Tail::Nowhere;
    };
    match &service.spec().outputs[stream.index()] {
        Destination::File(file) => Tail::File(folder.absolute(&file.path.path).into()),
        Destination::Prefixed(_) => {
            let end = capture.recent.borrow().end_of(ServiceStream { service: id, stream });
            Tail::Recent { bytes: end.bytes, total: end.total }
        }
        Destination::Plain(_) | Destination::Discard | Destination::Joined => Tail::Nowhere,
    }
}

pub fn logs(names: &[String], from: Cursor, services: &ServiceSet, capture: &Capture) -> Reply {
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
    match spec.outputs[from.stream.index()] {
        _ if spec.is_listener() && from.stream == Stream::Output => Some(NotKept::Protocol),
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
