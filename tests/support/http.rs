//! A small HTTP client for loopback, and a bounded load made with it.

use super::{PATIENCE, eventually};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Below the kernel's own range, so that no outgoing connection takes one of them.
const PORTS: Range<u16> = 12_000..32_000;
const PORTS_PER_CLAIM: u16 = 100;

/// A free port that no other test gets, in this process or in another.
pub fn free_port() -> u16 {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = UNUSED.lock().unwrap();
    loop {
        let Some(port) = unused.next() else {
            *unused = claim_ports();
            continue;
        };
        // Tried by connecting: a trial listener could live on in a process that another test forks.
        if TcpStream::connect(("127.0.0.1", port)).is_err() {
            return port;
        }
    }
}

/// A claim is an abstract socket, which has the same scope as a port and ends with this process.
fn claim_ports() -> Range<u16> {
    for first in PORTS.step_by(PORTS_PER_CLAIM.into()) {
        let name = SocketAddr::from_abstract_name(format!("lameduck-test-ports-{first}")).unwrap();
        if let Ok(claim) = UnixDatagram::bind_addr(&name) {
            std::mem::forget(claim);
            return first..first + PORTS_PER_CLAIM;
        }
    }
    panic!("every port is claimed");
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends `request` and reads until the server closes.
pub fn exchange(mut stream: TcpStream, request: &[u8]) -> String {
    let mut response = Vec::new();
    let _ = stream.set_read_timeout(Some(PATIENCE));
    let _ = stream.write_all(request);
    let _ = stream.read_to_end(&mut response);
    String::from_utf8_lossy(&response).into()
}

/// The status and the body. The status is 0 if the connection was refused, and 1 if it was cut.
pub fn get(port: u16, path: &str) -> (u16, String) {
    let Ok(stream) = TcpStream::connect(("127.0.0.1", port)) else {
        return (0, String::new());
    };
    let response =
        exchange(stream, format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes());
    match response.split_once("\r\n\r\n") {
        Some((head, body)) => (head[9..12].parse().unwrap(), body.trim().into()),
        None => (1, String::new()),
    }
}

/// A connection to the actor's server that is kept alive.
pub struct Kept(TcpStream);

impl Kept {
    /// Idle, after one request of `millis`.
    pub fn idle(port: u16, millis: u32) -> Self {
        let mut kept = Self(connect(port)).asking(millis);
        assert!(kept.is_answered());
        kept
    }

    pub fn asking(mut self, millis: u32) -> Self {
        let request = format!("GET /{millis} HTTP/1.1\r\nConnection: keep-alive\r\n\r\n");
        self.0.write_all(request.as_bytes()).unwrap();
        self
    }

    pub fn is_answered(&mut self) -> bool {
        let mut response = [0; 256];
        let length = self.0.read(&mut response).unwrap_or(0);
        response[..length].ends_with(b"done")
    }
}

#[track_caller]
pub fn await_status(port: u16, path: &str, status: u16) {
    eventually(&format!("{path} gives {status}"), || get(port, path).0 == status);
}

/// Opens 1,000 silent, slow, garbled and oversized connections, and calls `probe` after each 50.
pub fn besiege(port: u16, mut probe: impl FnMut()) -> Vec<TcpStream> {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, soft.max(hard.min(4096)), hard).unwrap();
    let nearly_too_long = format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(8000));
    let openings = [&b""[..], b"GET /rea", b"\0\xff garbage", nearly_too_long.as_bytes()];
    let client = |count: usize| {
        let mut client = connect(port);
        client.write_all(openings[count % openings.len()]).unwrap();
        if count.is_multiple_of(50) {
            probe();
        }
        client
    };
    (1..=1000).map(client).collect()
}

/// Requests at a steady rate, for ten minutes at most.
pub struct Load {
    stop: Arc<AtomicBool>,
    pub answered: Arc<AtomicU32>,
    pub failed: Arc<AtomicU32>,
    clients: Vec<JoinHandle<Vec<(u16, String)>>>,
}

impl Load {
    const CLIENTS: u32 = 40;
    const LONGEST: Duration = Duration::from_secs(600);

    pub fn start(port: u16, path: &'static str, per_second: u32) -> Self {
        let (stop, answered) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
        let failed = Arc::new(AtomicU32::new(0));
        let (began, gap) = (Instant::now(), Duration::from_secs(1) / per_second);
        let client = |index: u32| {
            let (stop, answered, failed) = (stop.clone(), answered.clone(), failed.clone());
            thread::spawn(move || {
                let mut results = Vec::new();
                for turn in (index..).step_by(Self::CLIENTS as usize) {
                    thread::sleep((began + gap * turn).saturating_duration_since(Instant::now()));
                    if stop.load(SeqCst) || began.elapsed() > Self::LONGEST {
                        break;
                    }
                    let result = get(port, path);
                    failed.fetch_add((result.0 != 200).into(), SeqCst);
                    results.push(result);
                    answered.fetch_add(1, SeqCst);
                }
                results
            })
        };
        let clients = (0..Self::CLIENTS).map(client).collect();
        Self { stop, answered, failed, clients }
    }

    /// Waits until `count` more requests have been answered.
    pub fn let_through(&self, count: u32) {
        let goal = self.answered.load(SeqCst) + count;
        eventually("requests are answered", || self.answered.load(SeqCst) >= goal);
    }

    pub fn finish(mut self) -> Vec<(u16, String)> {
        self.stop.store(true, SeqCst);
        self.clients.drain(..).flat_map(|client| client.join().unwrap()).collect()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}
