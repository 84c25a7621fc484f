//! The sockets of this network namespace. Sandboxes that lack socket diagnostics have `/proc/net`.

use super::diag;
use super::diag::Diag;
use crate::types::{Address, Socket, SocketState};
use std::fs::File;
use std::io::{BufRead, BufReader};

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    Listeners,
    Connections,
}

/// Passes each TCP socket to `each`. `None` if the kernel does not list them.
pub fn tcp(which: Which, mut each: impl FnMut(Socket)) -> Option<()> {
    let states = match which {
        Which::Listeners => diag::LISTENING,
        Which::Connections => diag::CONNECTED,
    };
    let from_kernel = Diag::open().and_then(|diag| diag.list(states, &mut each));
    from_kernel.or_else(|| tcp_from_proc(states, each))
}

fn tcp_from_proc(states: u32, mut each: impl FnMut(Socket)) -> Option<()> {
    let parse = |line: &str| parse_tcp(line, states);
    read_table("/proc/net/tcp", parse, &mut each)?;
    // A machine may lack IPv6.
    read_table("/proc/net/tcp6", parse, each);
    Some(())
}

/// `None` for the heading, and for a socket in none of `states`.
fn parse_tcp(line: &str, states: u32) -> Option<Socket> {
    let mut fields = line.split_ascii_whitespace();
    let (ip, port) = fields.nth(1)?.split_once(':')?;
    let state = hex(fields.nth(1)?)?;
    if states & 1u32.checked_shl(state)? == 0 {
        return None;
    }
    let (_unsent, unread) = fields.next()?.split_once(':')?;
    let inode = fields.nth(4)?.parse().ok()?;

    let mut ip_bytes = Vec::new();
    for start in (0..ip.len()).step_by(8) {
        ip_bytes.extend(hex(ip.get(start..start + 8)?)?.to_ne_bytes());
    }
    Some(Socket {
        address: diag::address(&ip_bytes, hex(port)? as u16),
        state: diag::state(state as u8),
        unread: hex(unread)?,
        inode,
        tcp_info: None,
    })
}

/// Passes each named Unix stream socket to `each`. An accepted socket has the name of the listening
/// socket.
pub fn unix(which: Which, each: impl FnMut(Socket)) -> Option<()> {
    read_table("/proc/net/unix", |line| parse_unix(line, which), each)
}

fn parse_unix(line: &str, which: Which) -> Option<Socket> {
    const ACCEPTS: u32 = 1 << 16;
    let mut fields = line.split_ascii_whitespace();
    let is_listener = hex(fields.nth(3)?)? & ACCEPTS != 0;
    let is_datagram = hex(fields.next()?)? == libc::SOCK_DGRAM as u32;
    if is_datagram || is_listener != (which == Which::Listeners) {
        return None;
    }
    let inode = fields.nth(1)?.parse().ok()?;
    let name: Vec<u8> = fields.flat_map(str::bytes).collect();
    if name.is_empty() {
        return None;
    }
    let state = if is_listener { SocketState::Listening } else { SocketState::Established };
    Some(Socket { address: Address::Unix(name), state, inode, unread: 0, tcp_info: None })
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

fn read_table(
    path: &str,
    parse: impl Fn(&str) -> Option<Socket>,
    mut each: impl FnMut(Socket),
) -> Option<()> {
    let lines = BufReader::new(File::open(path).ok()?).split(b'\n').map_while(Result::ok);
    for line in lines {
        if let Some(socket) = parse(&String::from_utf8_lossy(&line)) {
            each(socket);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};

    type Source = fn(&mut dyn FnMut(Socket)) -> Option<()>;

    #[test]
    fn both_sources_agree_on_queued_and_half_closed_connections() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let near = Address::Tcp { ip: 0x7f00_0001, port }; // 127.0.0.1
        // `expected` is the state, whether the connection is accepted, and its unread bytes.
        let assert_shows = |expected: (SocketState, bool, u32)| {
            let shows = |source: Source| {
                let mut found = Vec::new();
                source(&mut |socket| {
                    if socket.address == near {
                        found.push((socket.state, socket.inode != 0, socket.unread));
                    }
                });
                found == [expected]
            };
            // A listing can miss or repeat a line while other tests open sockets.
            assert!((0..1000).any(|_| shows(|each| tcp(Which::Connections, each))));
            assert!((0..1000).any(|_| shows(|each| tcp_from_proc(diag::CONNECTED, each))));
        };
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.write_all(b"abc").unwrap();
        assert_shows((SocketState::Established, false, 3));
        let (mut served, _) = listener.accept().unwrap();
        served.read_exact(&mut [0; 3]).unwrap();
        assert_shows((SocketState::Established, true, 0));
        client.shutdown(Shutdown::Write).unwrap();
        // The FIN counts as one unread byte.
        assert_shows((SocketState::CloseWait, true, 1));
    }
}
