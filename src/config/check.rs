//! Ready and live checks, and the addresses that they connect to.

use super::{Argv, ServiceId};
use std::net::SocketAddr;

/// Where a check connects, or the health endpoint listens. The first address that works is used.
pub type Addresses = Vec<SocketAddr>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Tcp(Addresses),
    Http {
        addresses: Addresses,
        host: String,
        path: String,
    },
    Exec(Argv),
    /// The service says so itself, as it would to systemd.
    Notify,
}

impl Check {
    pub fn addresses(&self) -> &[SocketAddr] {
        match self {
            Self::Tcp(addresses) | Self::Http { addresses, .. } => addresses,
            Self::Exec(_) | Self::Notify => &[],
        }
    }

    pub fn argv(&self) -> Option<&Argv> {
        match self {
            Self::Exec(argv) => Some(argv),
            _ => None,
        }
    }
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
