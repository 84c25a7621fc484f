//! `--status`, `--restart` and `--signal`: how one lameduck talks to another that is running.
//!
//! The running one listens on nothing. The client listens, on an abstract socket, and knocks: it
//! queues a SIGURG that carries the socket's name. So only someone who may signal lameduck, in a
//! PID namespace where it has a pid, can ask at all, and no other container can take its place.
//!
//! lameduck connects and sends a byte. Each side then checks the other's credentials. The client
//! sends one line, and lameduck answers with an exit code, a text and a NUL.

pub mod client;
pub mod server;

pub use client::ask;
pub use server::Server;

use crate::config::ControlRequest;
use crate::types::signal::Signal;

fn encode(errand: &ControlRequest) -> String {
    match errand {
        ControlRequest::Status { as_json } => format!("status {as_json}"),
        ControlRequest::Restart(name) => format!("restart {name}"),
        ControlRequest::Signal(name, signal) => format!("{} {name}", signal.number()),
    }
}

fn decode(line: &str) -> Option<ControlRequest> {
    Some(match line.split_once(' ')? {
        ("status", as_json) => ControlRequest::Status {
            as_json: as_json == "true",
        },
        ("restart", name) => ControlRequest::Restart(name.into()),
        (number, name) => ControlRequest::Signal(name.into(), Signal::new(number.parse().ok()?)?),
    })
}
