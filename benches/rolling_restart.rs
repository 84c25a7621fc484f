//! Restarts two containers in turn behind HAProxy, under load, and counts the failed requests.
//! The server has no signal handler. Needs Docker, haproxy and tini.
//!
//!     cargo bench --bench rolling_restart [-- RESTARTS]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::path::Path;
use support::docker::{self, Container, HARDENED};
use support::http::{Load, free_port, get};
use support::{Place, Scratch, eventually};

const REQUESTS_PER_SECOND: u32 = 400;
/// Each request takes 50 ms.
const PATH: &str = "/50";

struct Replica {
    container: Container,
    port: u16,
    /// Where HAProxy asks for `/readyz`.
    check_port: u16,
}

impl Replica {
    fn start(image: &str, init: &str) -> Self {
        let (port, health) = (free_port(), free_port());
        let (check_port, options) = match init {
            "lameduck" => (
                health,
                format!(
                    "--health-listen 127.0.0.1:{health} --ready-check tcp:{port} --pre-stop-delay 1s --drain-port {port}"
                ),
            ),
            _ => (port, String::new()),
        };
        let line = format!("{HARDENED} {image} /{init} {options} -- /actor serve:{port} hang");
        Self {
            container: Container::start(&line),
            port,
            check_port,
        }
    }
}

/// Retries and kept-alive connections would hide dropped requests.
fn haproxy_config(front: u16, stats: u16, replicas: &[Replica]) -> String {
    let server = |(index, replica): (usize, &Replica)| {
        let Replica {
            port, check_port, ..
        } = replica;
        format!(
            "  server replica{index} 127.0.0.1:{port} check port {check_port} inter 200ms fall 2 rise 2\n"
        )
    };
    format!(
        "global\n  maxconn 1000\n\
         defaults\n  mode http\n  retries 0\n  option http-server-close\n  \
         timeout connect 5s\n  timeout client 10s\n  timeout server 10s\n  timeout check 5s\n\
         listen stats\n  bind 127.0.0.1:{stats}\n  stats uri /\n\
         listen web\n  bind 127.0.0.1:{front}\n  balance roundrobin\n  option httpchk GET /readyz\n{}",
        replicas.iter().enumerate().map(server).collect::<String>()
    )
}

/// Returns how many requests were sent, and how many failed.
fn roll(image: &str, init: &str, restarts: usize) -> (usize, usize) {
    let replicas = [Replica::start(image, init), Replica::start(image, init)];
    let (front, stats, scratch) = (free_port(), free_port(), Scratch::new());
    scratch.write("haproxy.cfg", haproxy_config(front, stats, &replicas));
    let _haproxy = scratch.run(Place::Wrapper, "haproxy -db -f haproxy.cfg");
    let both_are_up = || {
        let table = get(stats, "/;csv").1;
        let is_up = |row: &&str| {
            row.starts_with("web,replica") && row.contains(",UP,") && row.contains("L7OK")
        };
        table.lines().filter(is_up).count() == 2
            && replicas
                .iter()
                .all(|replica| get(replica.check_port, "/readyz").0 == 200)
    };
    eventually("both replicas are up", both_are_up);
    let load = Load::start(front, PATH, REQUESTS_PER_SECOND);
    for replica in replicas.iter().cycle().take(restarts) {
        load.let_through(REQUESTS_PER_SECOND);
        replica.container.docker("restart -t 30");
        eventually("both replicas are up", both_are_up);
    }
    load.let_through(REQUESTS_PER_SECOND);
    let results = load.finish();
    let failed = results
        .iter()
        .filter(|&result| *result != (200, "done".into()));
    (results.len(), failed.count())
}

fn main() {
    let restarts = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(10);
    let dockerfile = "FROM scratch\nCOPY lameduck actor /\nCOPY tini-static /tini\n";
    let image = docker::build(
        "lameduck-test-rolling",
        dockerfile,
        &[Path::new("/usr/bin/tini-static")],
    );
    println!("| Init | Restarts | Requests | Failed |\n|---|---|---|---|");
    let [ours, theirs] = ["lameduck", "tini"].map(|init| {
        let (sent, failed) = roll(&image, init, restarts);
        println!("| {init} | {restarts} | {sent} | {failed} |");
        failed
    });
    assert_eq!(ours, 0, "lameduck lost requests");
    assert!(theirs > 0, "tini lost nothing, so this run shows nothing");
}
