//! Ready and live checks, and the addresses that they connect to.

use super::{Argv, ServiceId};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

/// Where a check connects, or lameduck listens. The first address that works is used.
pub type Addresses = Vec<SocketAddr>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Addresses(Addresses),
    /// A host that is looked up for each run, and a port.
    Name(String, u16),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Tcp(Endpoint),
    Http {
        endpoint: Endpoint,
        host: String,
        path: String,
    },
    Unix(PathBuf),
    Exec(Argv),
    /// The service says so itself, as it would to systemd.
    Notify,
}

impl Check {
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Tcp(endpoint) | Self::Http { endpoint, .. } => Some(endpoint),
            Self::Unix(_) | Self::Exec(_) | Self::Notify => None,
        }
    }

    /// Those that need no lookup.
    pub fn addresses(&self) -> &[SocketAddr] {
        match self.endpoint() {
            Some(Endpoint::Addresses(addresses)) => addresses,
            _ => &[],
        }
    }

    pub fn argv(&self) -> Option<&Argv> {
        match self {
            Self::Exec(argv) => Some(argv),
            _ => None,
        }
    }

    /// Looking up a host or a path can block, so a child process does it.
    pub fn needs_process(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::Unix(_))
            || matches!(self.endpoint(), Some(Endpoint::Name(..)))
    }
}

/// What a check's table may set. `None` is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheckLimits {
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
    /// How many in a row count.
    pub failures: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckId {
    pub service: ServiceId,
    pub kind: CheckKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckKind {
    Ready,
    Live,
}

/// A socket that lameduck binds for a service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listen {
    Tcp(Addresses),
    Unix(PathBuf),
}
