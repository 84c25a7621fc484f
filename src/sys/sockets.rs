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
    read_table("/proc/net/tcp", parse, &mut each)?;
    read_table("/proc/net/tcp6", parse, each).or(Some(()))
}

/// The same for Unix stream sockets. An accepted one has the name of its listener.
pub fn unix(which: Which, each: impl FnMut(Socket)) -> Option<()> {
    let listening = which == Which::Listeners;
    const ACCEPTS: u32 = 1 << 16;
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let is_listener = hex(fields.nth(3)?)? & ACCEPTS != 0;
        let is_wanted = hex(fields.next()?)? != libc::SOCK_DGRAM as u32 && is_listener == listening;
        let inode = fields.nth(1).filter(|_| is_wanted)?.parse().ok()?;
        let name: Vec<u8> = fields.flat_map(str::bytes).collect();
        (!name.is_empty()).then_some(Socket {
            address: Address::Unix(name),
            state: if listening { SocketState::Listening } else { SocketState::Established },
            inode,
            unread: 0,
            tcp_info: None,
        })
    };
    read_table("/proc/net/unix", parse, each)
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

fn read_table(
    path: &str,
    parse: impl Fn(&str) -> Option<Socket>,
    each: impl FnMut(Socket),
) -> Option<()> {
    let lines = BufReader::new(File::open(path).ok()?).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| parse(&String::from_utf8_lossy(&line))).for_each(each);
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
        let near = Address::Tcp { ip: 0x7f00_0001, port };
        let assert_shows = |expected: (SocketState, bool, u32)| {
            let shows = |source: Source| {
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
        assert_shows((SocketState::CloseWait, true, 1));
    }
}
