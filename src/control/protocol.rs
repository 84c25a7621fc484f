//! Requests, and the form of the messages on the socket.
//!
//! A request is JSON and then a NUL, so a lameduck of any version can tell whether it knows it. A
//! reply may be large, so it is in postcard's format, which only the same version can read.

use super::logs::{Cursor, LogName, LogRange};
use super::reply::Reply;
use crate::types::Signal;
use serde::{Deserialize, Serialize};

/// The `names` in a request are those of services, of replicas or of groups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Query(Query),
    Command(Command),
    Reconfigure(Reconfigure),
    Write(Write),
}

/// A request that changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// With no name, the status of all services.
    Status {
        names: Vec<String>,
        processes: Processes,
    },
    /// With no name, the output of all services.
    Logs {
        names: Vec<String>,
    },
    /// What has come since an earlier reply. lameduck answers after a short while, or as it exits.
    MoreLogs {
        names: Vec<String>,
        from: Cursor,
    },
    /// A piece of one log, be it a file or only what is kept of the recent output.
    ReadLog {
        log: LogName,
        range: LogRange,
    },
    Readiness,
    /// The services as the files had them when they were last read.
    Definitions,
    /// Which groups differ in the files.
    Changes,
    /// What a reload would do, after the checks that it would make.
    ReloadPlan,
}

/// Whether a status lists the processes, which takes a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Processes {
    Yes,
    No,
    /// The processes are listed only for a lone command, and during a stop.
    IfOfInterest,
}

/// A request that starts, stops or signals services, and leaves their keys as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Start {
        names: Vec<String>,
    },
    /// A start that is answered once it has been tried, and not once it has been seen to work.
    Spawn {
        names: Vec<String>,
    },
    Stop {
        names: Vec<String>,
    },
    /// A stop that is answered as soon as it has been accepted.
    BeginStop {
        names: Vec<String>,
    },
    /// Without `rolling`, all the services are stopped before any is started, be they up or down.
    Restart {
        names: Vec<String>,
        rolling: bool,
    },
    Signal {
        signals: Vec<NamedSignal>,
        scope: SignalScope,
    },
    /// As by a first SIGTERM. lameduck answers at once, and never forces a shutdown under way.
    Shutdown,
}

/// A request that changes which services there are, or their keys. One is carried out at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reconfigure {
    /// Applies what has changed in the files, and goes back where that fails.
    Reload,
    /// Stops these groups, or with `None` all, and starts them as the files now have them.
    Replace(Option<Vec<String>>),
    /// Drops this group until the next reload.
    Remove(String),
}

/// A request that writes to a stream or a log, and changes no service's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Write {
    /// Writes to a service that has `input = "open"`.
    Input {
        name: String,
        text: String,
    },
    /// Sends an event to the event listeners.
    Event {
        kind: String,
        text: String,
    },
    ClearLog(LogName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedSignal {
    pub name: String,
    pub signal: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignalScope {
    /// Whoever a forwarded signal would reach.
    Service,
    MainProcess,
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).unwrap_or_default();
        bytes.push(0);
        bytes
    }

    /// `None` while the message is incomplete.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Unreadable> {
        let Some(json) = bytes.strip_suffix(b"\0") else {
            return Ok(None);
        };
        serde_json::from_slice(json).map(Some).or(Err(Unreadable))
    }

    /// Whether the reply may be long in coming.
    pub fn may_wait(&self) -> bool {
        match self {
            Self::Command(
                Command::Start { .. } | Command::Spawn { .. } | Command::Restart { .. },
            )
            | Self::Query(Query::MoreLogs { .. })
            | Self::Reconfigure(_) => true,
            Self::Command(
                Command::Stop { .. }
                | Command::BeginStop { .. }
                | Command::Signal { .. }
                | Command::Shutdown,
            )
            | Self::Query(_)
            | Self::Write(_) => false,
        }
    }
}

/// A reply begins with this, and then with its length.
const REPLY_MARK: &str = concat!("lameduck ", env!("CARGO_PKG_VERSION"), "\n");

/// The message is from another version of lameduck, or from something else.
pub struct Unreadable;

pub fn encode_reply(reply: &Reply) -> Vec<u8> {
    let body = postcard::to_allocvec(reply).unwrap_or_default();
    [REPLY_MARK.as_bytes(), &body.len().to_ne_bytes(), &body].concat()
}

/// `None` while the message is incomplete.
pub fn decode_reply(bytes: &[u8]) -> Result<Option<Reply>, Unreadable> {
    let Some(rest) = bytes.strip_prefix(REPLY_MARK.as_bytes()) else {
        return if REPLY_MARK.as_bytes().starts_with(bytes) { Ok(None) } else { Err(Unreadable) };
    };
    let Some((length, body)) = rest.split_first_chunk() else {
        return Ok(None);
    };
    if body.len() < usize::from_ne_bytes(*length) {
        return Ok(None);
    }
    postcard::from_bytes(body).map(Some).or(Err(Unreadable))
}
