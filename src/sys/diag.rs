//! TCP sockets from the kernel's socket diagnostics, which need no `/proc`.
//!
//! The layouts are `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg` of sock_diag(7), and `tcp_info`.

use crate::types::{Address, Socket, SocketId, SocketState, TcpInfo};
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, sockopt,
};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

const HEADER: usize = 16;
const REQUEST: usize = 56;
const MESSAGE: usize = 72;
/// The kernel fills no more than this for one call, and fewer calls make a long dump cheaper.
const DATAGRAM: usize = 32 << 10;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const MAX_CLOSED_PER_TURN: usize = 512;

// The kernel's TCP states.
const FIN_WAIT1: u8 = 4;
const FIN_WAIT2: u8 = 5;
const TIME_WAIT: u8 = 6;
const CLOSE: u8 = 7;
const CLOSE_WAIT: u8 = 8;
const LAST_ACK: u8 = 9;
const LISTEN: u8 = 10;
const CLOSING: u8 = 11;
const ALL_STATES: u32 = 0x1fff;

/// A mask of states.
pub const LISTENING: u32 = 1 << LISTEN;
/// The mask of the states in which something can still happen on a connection.
pub const CONNECTED: u32 = ALL_STATES & !(LISTENING | 1 << TIME_WAIT | 1 << CLOSE);

pub(super) fn state(number: u8) -> SocketState {
    match number {
        LISTEN => SocketState::Listening,
        CLOSE_WAIT => SocketState::CloseWait,
        FIN_WAIT1 | LAST_ACK | CLOSING => SocketState::FinSent,
        FIN_WAIT2 | TIME_WAIT | CLOSE => SocketState::FinAcked,
        _ => SocketState::Established,
    }
}

/// IPv4 gets one form, whichever kind of socket carries it.
pub(super) fn address(ip: &[u8], port: u16) -> Address {
    let ip = ip.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte));
    let ip = if ip >> 32 == 0xffff { ip & 0xffff_ffff } else { ip };
    Address::Tcp { ip, port }
}

pub struct Diag {
    fd: OwnedFd,
}

impl AsFd for Diag {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Diag {
    pub fn open() -> Option<Self> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let protocol = SockProtocol::NetlinkSockDiag;
        let fd =
            socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol).ok()?;
        Some(Self { fd })
    }

    /// Subscribes to the final counters of each TCP socket in the network namespace.
    pub fn for_closed_sockets() -> Option<Self> {
        const IPV4_AND_IPV6: u32 = 0b101;
        let diag = Self::open()?;
        // A server's death closes all its connections at once.
        let _ = socket::setsockopt(&diag.fd, sockopt::RcvBuf, &(4 << 20));
        socket::bind(diag.fd.as_raw_fd(), &NetlinkAddr::new(0, IPV4_AND_IPV6)).ok()?;
        Some(diag)
    }

    /// Passes some of the sockets that have closed to `each`.
    pub fn read_closed(&self, each: impl FnMut(Socket)) {
        let _ = self.receive(MAX_CLOSED_PER_TURN, each);
    }

    /// Passes each socket in one of `states` to `each`. A machine may lack IPv6.
    pub fn list(&self, states: u32, mut each: impl FnMut(Socket)) -> Option<()> {
        let mut of_family = |family: libc::c_int| {
            let any_socket = SocketId { family: family as u8, words: [0; 12] };
            self.request(any_socket, states, libc::NLM_F_DUMP)?;
            self.receive(usize::MAX, &mut each).ok()
        };
        of_family(libc::AF_INET)?;
        of_family(libc::AF_INET6);
        Some(())
    }

    /// `None` once the connection has gone.
    pub fn find(&self, id: SocketId) -> Option<Socket> {
        self.request(id, CONNECTED, 0)?;
        let mut found = None;
        let _ = self.receive(1, |socket| found = Some(socket));
        found
    }

    fn request(&self, id: SocketId, states: u32, flags: libc::c_int) -> Option<()> {
        let mut request = Vec::with_capacity(HEADER + REQUEST);
        request.extend(((HEADER + REQUEST) as u32).to_ne_bytes());
        request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request.extend(((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
        request.extend([0; 8]);
        request.extend([id.family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
        for word in [states].iter().chain(&id.words) {
            request.extend(word.to_ne_bytes());
        }
        let sent = socket::send(self.fd.as_raw_fd(), &request, MsgFlags::empty());
        sent.ok().map(drop)
    }

    /// Reads to the end of a dump, or `limit` datagrams. The kernel produces each one during the
    /// call, so this never has to wait.
    fn receive(&self, limit: usize, mut each: impl FnMut(Socket)) -> nix::Result<()> {
        let mut buffer = vec![0; DATAGRAM];
        for _ in 0..limit {
            let length = socket::recv(self.fd.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
            let mut messages = &buffer[..length];
            while let Some(size) = u32_at(messages, 0) {
                let body = messages.get(HEADER..size as usize).ok_or(Errno::EPROTO)?;
                match u16_at(messages, 4).map(i32::from) {
                    Some(libc::NLMSG_DONE) if u32_at(body, 0) == Some(0) => return Ok(()),
                    Some(libc::NLMSG_DONE | libc::NLMSG_ERROR) => return Err(Errno::EPROTO),
                    _ => each(parse(body).ok_or(Errno::EPROTO)?),
                }
                let next = (size as usize).next_multiple_of(4);
                messages = messages.get(next..).unwrap_or_default();
            }
        }
        Ok(())
    }
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn parse(body: &[u8]) -> Option<Socket> {
    let (message, mut attributes) = body.split_at_checked(MESSAGE)?;
    let id = SocketId {
        family: message[0],
        words: std::array::from_fn(|index| u32_at(message, 4 + 4 * index).unwrap_or(0)),
    };
    let mut tcp_info = None;
    while let Some((size, kind)) = u16_at(attributes, 0).zip(u16_at(attributes, 2)) {
        let value = attributes.get(4..size.into())?;
        if kind == INET_DIAG_INFO {
            tcp_info = parse_tcp_info(id, value);
        }
        let next = usize::from(size).next_multiple_of(4);
        attributes = attributes.get(next..).unwrap_or_default();
    }
    let ip_length = if i32::from(id.family) == libc::AF_INET { 4 } else { 16 };
    Some(Socket {
        address: address(&message[8..][..ip_length], u16::from_be_bytes([message[4], message[5]])),
        state: state(message[1]),
        inode: u32_at(message, 68)?.into(),
        unread: u32_at(message, 56)?,
        tcp_info,
    })
}

/// `None` before Linux 4.6.
fn parse_tcp_info(id: SocketId, info: &[u8]) -> Option<TcpInfo> {
    let millis = |at: usize| Some(Duration::from_millis(u32_at(info, at)?.into()));
    let u64_at = |at: usize| Some(u64::from_ne_bytes(*info.get(at..)?.first_chunk()?));
    Some(TcpInfo {
        id,
        since_sent: millis(44)?,
        since_received: millis(52)?,
        since_acknowledged: millis(56)?,
        bytes_acknowledged: u64_at(120)?,
        bytes_received: u64_at(128)?,
        bytes_unsent: u32_at(info, 144)?,
        round_trip: Duration::from_micros(u32_at(info, 148)?.into()),
        segments_received: u32_at(info, 152)?,
        segments_sent: u32_at(info, 156)?,
    })
}
