//! Where the end of a service's stream is to be had.

use super::capture::Capture;
use crate::config::output::Destination;
use crate::control::reply::Tail;
use crate::engine::ServiceSet;
use crate::sys::folder::StartFolder;
use crate::sys::streams::Stream;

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
            let (bytes, total) = capture.recent(id, stream).unwrap_or_default();
            Tail::Recent { bytes: bytes.into(), total }
        }
        Destination::Plain(_) | Destination::Discard | Destination::Joined => Tail::Nowhere,
    }
}
