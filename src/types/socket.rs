//! Sockets as plain values: what `sys` finds out and `lifecycle` decides on.

use std::time::Duration;

/// Where a server listens, and so the near end of its connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An IPv4 address is in the last four bytes of `ip`. All zeroes is every address.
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

    /// Whether a listener here accepts the connections whose near end is `near`.
    pub fn covers(&self, near: &Self) -> bool {
        self == near || matches!(self, Self::Tcp { ip: 0, port } if near.port() == Some(*port))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Socket {
    pub address: Address,
    pub state: SocketState,
    /// 0 when no process has it open: while it is queued, or after the server's `close`.
    pub inode: u64,
    /// Bytes that the server has not read.
    pub unread: u32,
    /// Only the kernel's socket diagnostics tell this, and only of TCP.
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
    /// It has acknowledged it.
    FinAcked,
}

/// Who has said how much on a connection, and how long ago. The clock ticks every 1 to 10 ms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TcpInfo {
    pub key: SocketId,
    pub since_received: Duration,
    pub since_sent: Duration,
    pub since_acknowledged: Duration,
    pub segments_received: u32,
    pub segments_sent: u32,
    pub bytes_unsent: u32,
}

/// What names one connection to the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketId {
    pub tree: u8,
    /// `inet_diag_sockid`: the two ends, and a cookie that no other socket will have.
    pub id: [u32; 12],
}

impl SocketId {
    pub fn cookie(&self) -> u64 {
        u64::from(self.id[11]) << 32 | u64::from(self.id[10])
    }
}
