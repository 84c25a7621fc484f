//! An HTTP server on loopback. `GET /N` answers after N milliseconds, and `GET /status/N` with N.
//! `GET /gate` answers once there is a file named `gate`, and `GET /stream` sends a dot five times a
//! second until then. `GET /tokens` and `GET /download` never end.

use crate::say;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::RwLock;
use std::time::Duration;

/// Each request holds it for reading.
static IN_FLIGHT: RwLock<()> = RwLock::new(());

/// Serves from other threads, which leave every signal to the script's.
pub fn serve(port: u16) {
    accept_on(TcpListener::bind(("127.0.0.1", port)).unwrap());
}

pub fn serve_inherited() {
    assert_eq!(std::env::var("LISTEN_PID"), Ok(std::process::id().to_string()));
    // SAFETY: the variable says that this is a socket for this process.
    accept_on(unsafe { std::os::fd::FromRawFd::from_raw_fd(3) });
}

fn accept_on(listener: TcpListener) {
    lameduck::sys::signals::block_all();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(|| answer(stream));
        }
    });
    lameduck::sys::signals::unblock_all();
}

pub fn finish_requests() {
    std::mem::forget(IN_FLIGHT.write());
}

fn answer(stream: TcpStream) -> Option<()> {
    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
    loop {
        let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let path = head.first()?.split(' ').nth(1)?;
        let _in_flight = IN_FLIGHT.read();
        if path == "/stream" {
            return send_stream(&stream);
        }
        if path == "/tokens" {
            return send_tokens(&stream);
        }
        if path == "/download" {
            return send_download(&stream);
        }
        if path == "/gate" {
            say(format_args!("request began"));
            while !is_gate_open() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        let millis = path[1..].parse().unwrap_or(0);
        if millis >= 500 {
            say(format_args!("request began"));
        }
        std::thread::sleep(Duration::from_millis(millis));
        let status = path.strip_prefix("/status/").unwrap_or("200");
        let keeps_alive = head.iter().any(|line| line == "Connection: keep-alive");
        let connection = if keeps_alive { "keep-alive" } else { "close" };
        let response = format!(
            "HTTP/1.1 {status} X\r\nContent-Length: 4\r\nConnection: {connection}\r\n\r\ndone"
        );
        (&stream).write_all(response.as_bytes()).ok().filter(|()| keeps_alive)?;
    }
}

fn is_gate_open() -> bool {
    std::path::Path::new("gate").exists()
}

fn send_stream(mut stream: &TcpStream) -> Option<()> {
    stream.write_all(b"HTTP/1.0 200 X\r\n\r\n").ok()?;
    while !is_gate_open() {
        std::thread::sleep(Duration::from_millis(200));
        stream.write_all(b".").ok()?;
        say(format_args!("sent a dot"));
    }
    // The last bytes leave with the close, however long a busy machine puts that off.
    let socket = std::os::fd::AsRawFd::as_raw_fd(stream);
    c!(send(socket, b"done".as_ptr().cast(), 4, libc::MSG_MORE));
    None
}

fn send_tokens(mut stream: &TcpStream) -> Option<()> {
    loop {
        stream.write_all(b".").ok()?;
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn send_download(mut stream: &TcpStream) -> Option<()> {
    let block = vec![b'.'; 1 << 16];
    stream.set_nonblocking(true).ok()?;
    while stream.write_all(&block).is_ok() {}
    say(format_args!("the queue is full"));
    stream.set_nonblocking(false).ok()?;
    loop {
        stream.write_all(&block).ok()?;
    }
}
