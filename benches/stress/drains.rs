//! What waiting costs lameduck when the server holds very many idle, kept-alive connections.

use crate::figures::{cpu_time, exit_watch, heading, millis};
use crate::support::{Place, Run, http, processes};
use crate::traffic::client::Client;
use crate::traffic::load::Load;
use crate::traffic::server_folder;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use std::thread::sleep;
use std::time::{Duration, Instant};

const IDLE: usize = 10_000;
/// Fewer than node's backlog, so that no connection has to try twice.
const AT_ONCE: usize = 250;
/// The share is taken over this long from the request. Every drain here lasts longer.
const WINDOW: Duration = Duration::from_millis(3500);

pub fn table() {
    let (_, most) = getrlimit(RLIMIT_NOFILE).unwrap();
    assert!(most > IDLE as u64 + 100, "only {most} files may be open");
    setrlimit(RLIMIT_NOFILE, most, most).unwrap();
    heading(&[
        "Beside 10,000 idle connections, with a 5 s timeout",
        "Share of a core",
        "CPU of the whole stop",
        "Request to exit",
    ]);

    let port = http::free_port();
    let server = Server::start(port, "--drain");
    let mut slow = Client::new(port);
    slow.send(4000);
    server.stop("`--drain`, one request of 4 s");
    assert!(slow.is_answered(), "the slow request was cut");

    let port = http::free_port();
    let server = Server::start(port, "--drain");
    let load = Load { port, connections: 20, per_second: 600, millis: 20 };
    load.during(|| {
        sleep(Duration::from_millis(500));
        server.stop("`--drain`, 600 overlapping requests of 20 ms a second");
    });

    let port = http::free_port();
    Server::start(port, &format!("--drain-port {port}")).stop("`--drain-port`");
}

struct Server {
    run: Run,
    _idle: Vec<Client>,
}

impl Server {
    /// PID 1 reaps nothing, so lameduck's CPU time outlasts it.
    fn start(port: u16, option: &str) -> Self {
        let line = format!(
            "actor [ exec lameduck {option} --drain-timeout 5s node server.js {port} ] hang"
        );
        let mut run = server_folder().run(Place::Pid1, &line);
        run.expect("server listens");
        let mut idle: Vec<Client> = (0..IDLE).map(|_| Client::new(port)).collect();
        // Each has been used once, as in a pool.
        for batch in idle.chunks_mut(AT_ONCE) {
            batch.iter_mut().for_each(|client| client.send(20));
            assert!(batch.iter_mut().all(Client::is_answered));
        }
        Self { run, _idle: idle }
    }

    fn stop(self, title: &str) {
        let [lameduck, node] = processes::descendants(self.run.pid())[..] else {
            panic!("lameduck and node are not alone");
        };
        let (ended, cpu_before) = (exit_watch(lameduck), cpu_time(lameduck));
        let began = Instant::now();
        processes::kill(lameduck, "TERM");
        sleep(WINDOW);
        let share = (cpu_time(lameduck) - cpu_before).div_duration_f64(began.elapsed()) * 100.0;
        assert!(processes::is_alive(node), "the drain ended early");
        let seconds = (ended() - began).as_secs_f64();
        let cpu = millis(cpu_time(lameduck) - cpu_before);
        println!("| {title} | {share:.1}% | {cpu:.0} ms | {seconds:.2} s |");
    }
}
