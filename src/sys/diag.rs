//! TCP sockets from the kernel's socket diagnostics, which need no `/proc`.
//!
//! The layouts are `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg` of sock_diag(7), and `tcp_info`.

use crate::types::socket::{Address, Socket, SocketId, SocketState, TcpInfo};
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, sockopt,
};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

const HEADER: usize = 16;
const MESSAGE: usize = 72;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const CLOSURES_AT_ONCE: usize = 512;

/// A mask of the kernel's TCP states.
pub const LISTENING: u32 = 1 << 10;
/// All but those and the two in which nothing more can happen, `TIME_WAIT` and `CLOSE`.
pub const CONNECTED: u32 = 0x1fff & !(LISTENING | 1 << 6 | 1 << 7);

pub(super) fn state(number: u8) -> SocketState {
    match number {
        10 => SocketState::Listening,
        8 => SocketState::CloseWait,
        4 | 9 | 11 => SocketState::FinSent,
        5..=7 => SocketState::FinAcked,
        _ => SocketState::Established,
    }
}

/// IPv4 gets one form, whichever kind of socket carries it.
pub(super) fn address(ip: &[u8], port: u16) -> Address {
    let ip = ip.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte));
    let ip = if ip >> 32 == 0xffff {
        ip & 0xffff_ffff
    } else {
        ip
    };
    Address::Tcp { ip, port }
}

pub struct Diag(OwnedFd);

impl Diag {
    pub fn open() -> Option<Self> {
        let (flags, protocol) = (SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag);
        let fd = socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol);
        fd.ok().map(Self)
    }

    /// One that is told of each TCP socket of the network namespace as it is destroyed.
    pub fn of_closures() -> Option<Self> {
        const IPV4_AND_IPV6: u32 = 0b101;
        let diag = Self::open()?;
        // A server's death closes all its connections at once.
        let _ = socket::setsockopt(&diag.0, sockopt::RcvBuf, &(4 << 20));
        socket::bind(diag.fd(), &NetlinkAddr::new(0, IPV4_AND_IPV6)).ok()?;
        Some(diag)
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Passes on some of those that it has been told of.
    pub fn closures(&self, each: &mut dyn FnMut(Socket)) {
        let _ = self.receive(CLOSURES_AT_ONCE, each);
    }

    /// Passes each socket in one of `states` to `each`. A machine may lack IPv6.
    pub fn list(&self, states: u32, each: &mut dyn FnMut(Socket)) -> Option<()> {
        let mut of_family = |family: libc::c_int| {
            let (family, id) = (family as u8, [0; 12]);
            self.request(SocketId { family, words: id }, states, libc::NLM_F_DUMP)?;
            self.receive(usize::MAX, each).ok()
        };
        of_family(libc::AF_INET)?;
        of_family(libc::AF_INET6);
        Some(())
    }

    /// `None` once it has gone.
    pub fn find(&self, key: SocketId) -> Option<Socket> {
        self.request(key, CONNECTED, 0)?;
        let mut found = None;
        let _ = self.receive(1, &mut |socket| found = Some(socket));
        found
    }

    fn request(&self, key: SocketId, states: u32, flags: libc::c_int) -> Option<()> {
        let mut request = Vec::with_capacity(HEADER + 56);
        request.extend((HEADER as u32 + 56).to_ne_bytes());
        request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request.extend(((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
        request.extend([0; 8]);
        request.extend([
            key.family,
            libc::IPPROTO_TCP as u8,
            1 << (INET_DIAG_INFO - 1),
            0,
        ]);
        for word in [states].iter().chain(&key.words) {
            request.extend(word.to_ne_bytes());
        }
        let sent = socket::send(self.0.as_raw_fd(), &request, MsgFlags::empty());
        sent.ok().map(drop)
    }

    /// Reads to the end of a list, or `most` parts of it. The kernel fills in each part of an answer during the call, so
    /// this never has to wait.
    fn receive(&self, most: usize, each: &mut dyn FnMut(Socket)) -> nix::Result<()> {
        let mut buffer = vec![0; 8 * 1024];
        for _ in 0..most {
            let length = socket::recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
            let mut messages = &buffer[..length];
            while let Some(size) = word(messages, 0) {
                let body = messages.get(HEADER..size as usize).ok_or(Errno::EPROTO)?;
                match half(messages, 4).map(i32::from) {
                    Some(libc::NLMSG_DONE) if word(body, 0) == Some(0) => return Ok(()),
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

fn half(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn parse(body: &[u8]) -> Option<Socket> {
    let (message, mut attributes) = body.split_at_checked(MESSAGE)?;
    let key = SocketId {
        family: message[0],
        words: std::array::from_fn(|index| word(message, 4 + 4 * index).unwrap_or(0)),
    };
    let mut tcp_info = None;
    while let Some((size, kind)) = half(attributes, 0).zip(half(attributes, 2)) {
        let value = attributes.get(4..size.into())?;
        tcp_info = tcp_info.or((kind == INET_DIAG_INFO)
            .then(|| parse_talk(key, value))
            .flatten());
        let next = usize::from(size).next_multiple_of(4);
        attributes = attributes.get(next..).unwrap_or_default();
    }
    let ip_length = if i32::from(key.family) == libc::AF_INET {
        4
    } else {
        16
    };
    Some(Socket {
        address: address(
            &message[8..][..ip_length],
            u16::from_be_bytes([message[4], message[5]]),
        ),
        state: state(message[1]),
        inode: word(message, 68)?.into(),
        unread: word(message, 56)?,
        tcp_info,
    })
}

/// `None` before Linux 4.6.
fn parse_talk(key: SocketId, info: &[u8]) -> Option<TcpInfo> {
    let millis = |at: usize| Some(Duration::from_millis(word(info, at)?.into()));
    Some(TcpInfo {
        id: key,
        since_sent: millis(44)?,
        since_received: millis(52)?,
        since_acknowledged: millis(56)?,
        bytes_unsent: word(info, 144)?,
        segments_received: word(info, 152)?,
        segments_sent: word(info, 156)?,
    })
}
