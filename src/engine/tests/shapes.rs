//! Processes of each kind that the stop rule tells apart, below a command that is pid 10.
//! The rule is in `engine/stop/decide/rules.rs`.

use super::driver::{Driver, catching, process};
use crate::config::Config;
use crate::types::{
    Address, Pipe, Process, Signal, SignalSet, Socket, SocketId, SocketState, Stdin, TcpInfo,
};
use std::time::Duration;

pub const TERM: Signal = Signal::TERM;
pub const KILL: Signal = Signal::KILL;
pub const PORT: Address = Address::Tcp { ip: 0, port: 80 };

/// A process in group 10 that runs the command line `line`. A line with a colon is a title.
pub fn named(pid: i32, parent: i32, line: &str) -> Process {
    let mut process = process(pid, parent, 10);
    process.name = line.split(' ').next().unwrap().into();
    process.details.cmdline =
        if line.contains(':') { line.into() } else { line.replace(' ', "\0").into() };
    if crate::types::is_shell(&process.name) {
        process.details.wchan = crate::types::Wchan::Wait;
    }
    process
}

/// An unknown program that neither listens nor handles any signal.
pub fn job(pid: i32, parent: i32) -> Process {
    named(pid, parent, "job")
}

/// A shell with a trap for SIGTERM.
pub fn trap(pid: i32, parent: i32) -> Process {
    catching(TERM, named(pid, parent, "dash"))
}

/// A known program, with a handler for every signal that any of them uses.
pub fn known(pid: i32, parent: i32, line: &str) -> Process {
    let signals = [TERM, Signal::INT, Signal::QUIT, Signal::USR1];
    signals.into_iter().fold(named(pid, parent, line), |process, signal| catching(signal, process))
}

pub fn listening(mut process: Process) -> Process {
    process.details.listeners.push(PORT);
    process
}

/// An unknown program that listens and handles SIGTERM.
pub fn server(pid: i32, parent: i32) -> Process {
    listening(catching(TERM, job(pid, parent)))
}

pub fn ignoring(signals: &[Signal], mut process: Process) -> Process {
    process.details.ignored = signals.iter().copied().fold(SignalSet::EMPTY, SignalSet::with);
    process
}

pub fn reading(file: &str, pipe: Option<Pipe>, mut process: Process) -> Process {
    process.details.stdin = Some(Stdin { file: file.into(), mode: 0, pipe });
    process
}

/// Gives the process the input that a shell gives a background command.
pub fn background(process: Process) -> Process {
    reading("/dev/null", None, process)
}

pub fn piped(process: Process) -> Process {
    reading("pipe", Some(Pipe::Open), process)
}

/// A connection whose client and server last spoke this many milliseconds ago.
pub fn connection(received: u64, sent: u64) -> Socket {
    let tcp_info = TcpInfo {
        id: SocketId::default(),
        since_received: Duration::from_millis(received),
        since_sent: Duration::from_millis(sent),
        since_acknowledged: Duration::from_millis(received),
        round_trip: Duration::ZERO,
        segments_received: 5,
        segments_sent: 4,
        bytes_received: 1000,
        bytes_acknowledged: 5000,
        bytes_unsent: 0,
    };
    Socket {
        address: Address::Tcp { ip: 1, port: 80 },
        state: SocketState::Established,
        inode: 9,
        unread: 0,
        tcp_info: Some(tcp_info),
    }
}

/// A connection on which the client spoke last, so a request is in flight.
pub fn busy() -> Socket {
    connection(1, 9)
}

/// A connection on which the server spoke last.
pub fn idle() -> Socket {
    connection(9, 1)
}

pub fn with_tcp(mut socket: Socket, change: impl FnOnce(&mut TcpInfo)) -> Socket {
    change(socket.tcp_info.as_mut().unwrap());
    socket
}

/// Gives the socket an id of its own. Word 10 is the low half of the cookie.
pub fn numbered(cookie: u32, socket: Socket) -> Socket {
    with_tcp(socket, |tcp_info| tcp_info.id.words[10] = cookie)
}

/// A driver that has started `config`, and whose scans find `processes`.
pub fn running(config: &Config, processes: impl Into<Vec<Process>>) -> Driver {
    let mut driver = Driver::new(config);
    driver.processes = processes.into();
    driver
}

/// A driver that has received SIGTERM, and has not yet acted on it.
pub fn stopping(config: &Config, processes: impl Into<Vec<Process>>) -> Driver {
    let mut driver = running(config, processes);
    driver.signal(TERM);
    driver
}

/// A server that has had a stop request, with these connections.
pub fn serving(config: &Config, connections: impl Into<Vec<Socket>>) -> Driver {
    let mut driver = stopping(config, [server(10, 1)]);
    driver.connections = Some(connections.into());
    driver
}

/// A reply that has been under way for a while, and has sent this many segments.
pub fn streaming(segments: u32) -> Socket {
    with_tcp(connection(3000, 100), |info| info.segments_sent = segments)
}
