//! Sockets as plain values: `sys` reads them, and the engine decides on them.

use std::time::Duration;

/// Where a server listens. The connections that it accepts have the same local address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    /// An IPv4 address is in the last four bytes of `ip`. An `ip` of 0 means every address.
    Tcp {
        ip: u128,
        port: u16,
    },
    Unix(Vec<u8>),
}

impl Address {
    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Tcp { port, .. } => Some(*port),
            Self::Unix(_) => None,
        }
    }

    /// Whether a socket listening on this address accepts connections to the address `local`.
    pub fn covers(&self, local: &Self) -> bool {
        match self {
            Self::Tcp { ip: 0, port } => local.port() == Some(*port),
            Self::Tcp { .. } | Self::Unix(_) => self == local,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Socket {
    pub address: Address,
    pub state: SocketState,
    /// 0 when no process has the socket open: before `accept`, or after the server's `close`.
    pub inode: u64,
    /// Bytes that the server has not read.
    pub unread: u32,
    /// `None` for a Unix socket, and where the kernel has no sock_diag.
    pub tcp_info: Option<TcpInfo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketState {
    Listening,
    Established,
    /// The client has closed its side.
    CloseWait,
    /// The server has closed its side, and the client has yet to acknowledge that.
    FinSent,
    /// The server has closed its side, and the client has acknowledged that.
    FinAcked,
}

/// Part of the kernel's `tcp_info`. The times come from a clock that ticks every 1 to 10 ms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TcpInfo {
    pub id: SocketId,
    pub since_received: Duration,
    pub since_sent: Duration,
    pub since_acknowledged: Duration,
    /// The shortest round trip that was measured.
    pub round_trip: Duration,
    pub segments_received: u32,
    pub segments_sent: u32,
    pub bytes_received: u64,
    pub bytes_acknowledged: u64,
    pub bytes_unsent: u32,
}

/// The kernel's name for one connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketId {
    pub family: u8,
    /// `inet_diag_sockid`: the two ends, and a cookie that no other socket will have.
    pub words: [u32; 12],
}

impl SocketId {
    pub fn cookie(&self) -> u64 {
        let [.., low, high] = self.words;
        (u64::from(high) << 32) | u64::from(low)
    }
}
