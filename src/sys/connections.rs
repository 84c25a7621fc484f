//! Counting the TCP connections that are open to a local port.
//!
//! The kernel's socket diagnostics need no `/proc`. Sandboxes that lack them have `/proc/net`.

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;

const FIN_WAIT2: u8 = 5;
const TIME_WAIT: u8 = 6;
const CLOSE: u8 = 7;
const LISTEN: u8 = 10;
const NEW_SYN_RECV: u8 = 12;

struct Socket {
    port: u16,
    state: u8,
    /// Some process has it open. Not so while it is queued, or after the server's `close`.
    held: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Connections whose client may still be waiting for something from this side.
    pub open: usize,
    pub listening: usize,
}

impl Tally {
    /// A closed socket with unsent data is open: the data is lost if the network namespace goes.
    fn add(&mut self, socket: &Socket, ports: &[u16]) {
        match socket.state {
            _ if !ports.contains(&socket.port) => {}
            TIME_WAIT | CLOSE => {}
            FIN_WAIT2 if !socket.held => {}
            LISTEN => self.listening += 1,
            _ => self.open += 1,
        }
    }
}

/// `None` when the kernel offers neither source. A machine may lack IPv6 in either.
pub fn count(ports: &[u16]) -> Option<Tally> {
    let from_kernel = ask_kernel(libc::AF_INET, ports, Tally::default())
        .map(|ipv4| ask_kernel(libc::AF_INET6, ports, ipv4).unwrap_or(ipv4));
    from_kernel.or_else(|| {
        let ipv4 = read_table("/proc/net/tcp", ports, Tally::default())?;
        read_table("/proc/net/tcp6", ports, ipv4).or(Some(ipv4))
    })
}

/// The layouts are `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg` of sock_diag(7).
fn ask_kernel(family: libc::c_int, ports: &[u16], mut tally: Tally) -> Option<Tally> {
    const HEADER: usize = 16;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    let every_state = (1u32 << (NEW_SYN_RECV + 1)) - 1;
    let states = every_state & !(1 << TIME_WAIT | 1 << CLOSE);
    let mut request = [0; HEADER + 56];
    request[0..4].copy_from_slice(&(HEADER as u32 + 56).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[HEADER..HEADER + 2].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
    request[HEADER + 4..HEADER + 8].copy_from_slice(&states.to_ne_bytes());

    let (flags, protocol) = (SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag);
    let fd = socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol).ok()?;
    socket::send(fd.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
    let word = |bytes: &[u8], at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut buffer = vec![0; 32 * 1024];
    loop {
        // The kernel fills in each part of the answer during the call, so this never has to wait.
        let length = socket::recv(fd.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT).ok()?;
        let mut messages = &buffer[..length];
        while !messages.is_empty() {
            let size = word(messages, 0)? as usize;
            let body = messages.get(HEADER..size)?;
            match u16::from_ne_bytes([messages[4], messages[5]]) {
                SOCK_DIAG_BY_FAMILY => {}
                kind if i32::from(kind) == libc::NLMSG_DONE && word(body, 0)? == 0 => {
                    return Some(tally);
                }
                _ => return None,
            }
            let held = word(body, 68)? != 0;
            let socket = Socket {
                port: u16::from_be_bytes([body[4], body[5]]),
                state: body[1],
                held,
            };
            tally.add(&socket, ports);
            messages = messages.get(size.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn read_table(path: &str, ports: &[u16], mut tally: Tally) -> Option<Tally> {
    let parse = |line: String| {
        let mut fields = line.split_ascii_whitespace();
        Some(Socket {
            port: u16::from_str_radix(fields.nth(1)?.rsplit(':').next()?, 16).ok()?,
            state: u8::from_str_radix(fields.nth(1)?, 16).ok()?,
            held: fields.nth(5)? != "0",
        })
    };
    let lines = BufReader::new(File::open(path).ok()?)
        .lines()
        .map_while(Result::ok);
    lines
        .filter_map(parse)
        .for_each(|socket| tally.add(&socket, ports));
    Some(tally)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;
    use std::net::{Shutdown, TcpListener, TcpStream};

    #[test]
    fn both_sources_count_queued_and_half_closed_connections() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let ports = [address.port()];
        let assert_open = |expected| {
            // A listing can miss or repeat a line while other tests open sockets.
            let settles = |source: &dyn Fn() -> Option<Tally>| {
                (0..100).any(|_| {
                    source()
                        == Some(Tally {
                            open: expected,
                            listening: 1,
                        })
                })
            };
            assert!(settles(&|| count(&ports)));
            assert!(settles(&|| read_table(
                "/proc/net/tcp",
                &ports,
                Tally::default()
            )));
        };
        assert_open(0);
        let mut client = TcpStream::connect(address).unwrap();
        assert_open(1);
        let (served, _) = listener.accept().unwrap();
        served.shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        assert_open(1);
        drop(client);
        assert_open(0);
    }
}
