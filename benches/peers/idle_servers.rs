//! How long an idle server behind a shell waits for its signal. `tini -g` signals the whole group
//! without a look, and so is both the peer and the limit.

use crate::figures::{heading, millis, take_turns};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::programs::output_of;
use crate::support::{Scratch, processes};
use crate::table;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::io::{BufRead, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
struct Shape {
    workers: usize,
    threads: usize,
    connections: usize,
    /// Something else listens in the network namespace, as in a pod with a sidecar.
    has_neighbour: bool,
}

pub fn table(programs: &Programs) {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit).unwrap();
    let server = programs.compile("idle_server");
    let inits = [format!("{:?} --quiet", programs.lameduck()), "tini-static -s -g".to_owned()];
    let one = Shape::default();
    let connected = Shape { connections: 10_000, ..one };
    let shapes = [
        ("One process", one),
        ("32 workers", Shape { workers: 32, ..one }),
        ("500 threads", Shape { threads: 500, ..one }),
        ("10,000 idle connections", connected),
        ("The same, beside another listener", Shape { has_neighbour: true, ..connected }),
    ];

    heading(&["Request to the server's signal, ms", "lameduck", "tini -g"]);
    for (title, shape) in shapes {
        let rounds = if shape.connections > 0 { 5 } else { 9 };
        let figures = take_turns(&inits, rounds, |init| {
            millis(in_own_network(|| time_signal(init, &server, shape)))
        });
        table::row(title, &figures, &[]);
    }
}

fn time_signal(init: &str, server: &Path, shape: Shape) -> Duration {
    let Shape { workers, threads, connections, has_neighbour } = shape;
    let mut neighbours = Vec::new();
    if has_neighbour {
        neighbours.push(TcpListener::bind("127.0.0.1:0").unwrap());
    }
    let script = format!("{server:?} {workers} {threads} {connections}; true");
    let mut stage = Stage::start(Scratch::new(), &format!("{init} -- sh -c '{script}'"));
    let mut port = String::new();
    stage.output.read_line(&mut port).unwrap();
    let mut clients = Vec::new();
    for _ in 0..connections {
        let mut client = TcpStream::connect(format!("127.0.0.1:{}", port.trim())).unwrap();
        client.write_all(b"?").unwrap();
        client.read_exact(&mut [0]).unwrap();
        clients.push(client);
    }
    stage.expect("up", 1);
    // The work of starting must be a small part of the server's life, or it may be a job.
    std::thread::sleep(Duration::from_millis(if connections > 0 { 3000 } else { 500 }));

    let init = stage.processes()[0];
    let began = Instant::now();
    processes::kill(init, "TERM");
    let mut line = String::new();
    while line != "down\n" {
        line.clear();
        assert_ne!(stage.output.read_line(&mut line).unwrap(), 0);
    }
    began.elapsed()
}

/// Runs `work` in a network namespace of its own, as a container has. That takes root.
fn in_own_network<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let entered = || {
        // SAFETY: no memory is involved.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
        output_of(Command::new("ip").args(["link", "set", "lo", "up"]));
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}
