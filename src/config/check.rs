//! Ready and live checks, and the addresses that they connect to.

use super::types::{Argv, ServiceId};
use crate::types::path_as_bytes;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

/// Where a check connects, or lameduck listens. The first address that works is used.
pub type Addresses = Vec<SocketAddr>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Endpoint {
    Addresses(Addresses),
    /// A host that is looked up for each run, and a port.
    Name(String, u16),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Tcp(Endpoint),
    Http {
        endpoint: Endpoint,
        host: String,
        path: String,
    },
    Unix(#[serde(with = "path_as_bytes")] PathBuf),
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

    /// The addresses that need no lookup.
    pub fn addresses(&self) -> &[SocketAddr] {
        match self.endpoint() {
            Some(Endpoint::Addresses(addresses)) => addresses,
            Some(Endpoint::Name(..)) | None => &[],
        }
    }

    pub fn argv(&self) -> Option<&Argv> {
        match self {
            Self::Exec(argv) => Some(argv),
            Self::Tcp(_) | Self::Http { .. } | Self::Unix(_) | Self::Notify => None,
        }
    }

    /// Looking up a host or a path can block, so a child process does it.
    pub fn needs_process(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::Unix(_))
            || matches!(self.endpoint(), Some(Endpoint::Name(..)))
    }
}

/// What a check's table may set. `None` is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckLimits {
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
    /// How many runs in a row must fail for the check to fail.
    pub failures: Option<u32>,
}

/// The value of a check's key.
pub struct CheckWithLimits {
    pub check: Check,
    pub limits: CheckLimits,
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
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Listen {
    Tcp(Addresses),
    Unix(#[serde(with = "path_as_bytes")] PathBuf),
}

impl Listen {
    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Tcp(addresses) => addresses.first().map(SocketAddr::port),
            Self::Unix(_) => None,
        }
    }

    /// Whether `other` is another address on the same port, which may not be bound beside this one.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Self::Tcp(own), Self::Tcp(others)) = (self, other) else {
            return false;
        };
        let clash = |first: &SocketAddr, second: &SocketAddr| {
            first.port() == second.port()
                && (first.ip() == second.ip()
                    || first.ip().is_unspecified()
                    || second.ip().is_unspecified())
        };
        own != others && own.iter().any(|first| others.iter().any(|second| clash(first, second)))
    }
}
