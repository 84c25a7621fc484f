//! The sockets of this network namespace. Sandboxes that lack socket diagnostics have `/proc/net`.

use super::diag;
use super::diag::Diag;
use crate::types::socket::{Address, Socket, SocketState};

type Each<'a> = &'a mut dyn FnMut(Socket);

/// Passes each TCP listener, or else each connection, to `each`. `None` if there is no source.
pub fn tcp(listening: bool, each: Each<'_>) -> Option<()> {
    let states = if listening {
        diag::LISTENING
    } else {
        diag::CONNECTED
    };
    let from_kernel = Diag::open().and_then(|diag| diag.list(states, each));
    from_kernel.or_else(|| tcp_from_proc(states, each))
}

fn tcp_from_proc(states: u32, each: Each<'_>) -> Option<()> {
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (ip, port) = fields.nth(1)?.split_once(':')?;
        let state = hex(fields.nth(1)?).filter(|state| states >> (state & 31) & 1 == 1)?;
        let mut bytes = Vec::new();
        for start in (0..ip.len()).step_by(8) {
            bytes.extend(hex(ip.get(start..start + 8)?)?.to_ne_bytes());
        }
        Some(Socket {
            address: diag::address(&bytes, hex(port)? as u16),
            state: diag::state(state as u8),
            unread: hex(fields.next()?.split_once(':')?.1)?,
            inode: fields.nth(4)?.parse().ok()?,
            tcp_info: None,
        })
    };
    read_table("/proc/net/tcp", &parse, each)?;
    read_table("/proc/net/tcp6", &parse, each).or(Some(()))
}

/// The same for Unix stream sockets. An accepted one has the name of its listener.
pub fn unix(listening: bool, each: Each<'_>) -> Option<()> {
    const ACCEPTS: u32 = 1 << 16;
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let is_listener = hex(fields.nth(3)?)? & ACCEPTS != 0;
        let is_wanted = hex(fields.next()?)? != libc::SOCK_DGRAM as u32 && is_listener == listening;
        let inode = fields.nth(1).filter(|_| is_wanted)?.parse().ok()?;
        let name: Vec<u8> = fields.flat_map(str::bytes).collect();
        (!name.is_empty()).then_some(Socket {
            address: Address::Unix(name),
            state: if listening {
                SocketState::Listening
            } else {
                SocketState::Established
            },
            inode,
            unread: 0,
            tcp_info: None,
        })
    };
    read_table("/proc/net/unix", &parse, each)
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

fn read_table(path: &str, parse: &dyn Fn(&str) -> Option<Socket>, each: Each<'_>) -> Option<()> {
    for line in std::fs::read(path).ok()?.split(|&byte| byte == b'\n') {
        parse(&String::from_utf8_lossy(line))
            .into_iter()
            .for_each(&mut *each);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};

    #[test]
    fn both_sources_agree_on_queued_and_half_closed_connections() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let near = Address::Tcp {
            ip: 0x7f00_0001,
            port,
        };
        let assert_shows = |expected: (SocketState, bool, u32)| {
            let shows = |source: &dyn Fn(Each<'_>) -> Option<()>| {
                let mut found = Vec::new();
                source(&mut |it| {
                    found.extend((it.address == near).then_some((
                        it.state,
                        it.inode != 0,
                        it.unread,
                    )))
                });
                found == [expected]
            };
            // A listing can miss or repeat a line while other tests open sockets.
            assert!((0..1000).any(|_| shows(&|each| tcp(false, each))));
            assert!((0..1000).any(|_| shows(&|each| tcp_from_proc(diag::CONNECTED, each))));
        };
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.write_all(b"abc").unwrap();
        assert_shows((SocketState::Established, false, 3));
        let (mut served, _) = listener.accept().unwrap();
        served.read_exact(&mut [0; 3]).unwrap();
        assert_shows((SocketState::Established, true, 0));
        client.shutdown(Shutdown::Write).unwrap();
        assert_shows((SocketState::CloseWait, true, 1));
    }
}
