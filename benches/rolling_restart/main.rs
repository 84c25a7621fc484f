//! Restarts two node servers in turn behind HAProxy, under load on kept-alive connections, and
//! counts the lost requests. The servers have no shutdown code. Needs haproxy, nodejs and tini.
//!
//!     TEST_BINARY=dist/lameduck-linux-x86_64 cargo bench --bench rolling_restart [-- RESTARTS ROW...]

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../figures/mod.rs"]
mod figures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
#[allow(dead_code, reason = "another benchmark uses the rest")]
#[path = "../traffic/mod.rs"]
mod traffic;

mod balancer;
mod replica;

use balancer::Balancer;
use replica::{Init, Replica};
use std::thread::sleep;
use std::time::Duration;
use traffic::load::Load;

/// The name that chooses a row, HAProxy's mode, and the requests a second.
const ROWS: [(&str, &str, u32); 3] =
    [("http", "http", 400), ("tcp-100", "tcp", 100), ("tcp-400", "tcp", 400)];
const BETWEEN_RESTARTS: Duration = Duration::from_secs(1);

/// Returns the slowest stop, and how many requests were sent and lost.
fn roll(init: Init, mode: &str, per_second: u32, restarts: usize) -> (Duration, u32, u32) {
    let mut replicas = [Replica::start(init), Replica::start(init)];
    let balancer = Balancer::start(mode, &replicas);
    balancer.await_all(&replicas);
    let load = Load { port: balancer.port, connections: 10, per_second, millis: 20 };
    load.during(|| {
        let mut slowest = Duration::ZERO;
        for turn in 0..restarts {
            sleep(BETWEEN_RESTARTS);
            slowest = slowest.max(replicas[turn % 2].restart());
            balancer.await_all(&replicas);
        }
        sleep(BETWEEN_RESTARTS);
        slowest
    })
}

fn main() {
    let restarts = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(4);
    let sections = figures::Sections::among(&ROWS.map(|(name, ..)| name));
    figures::heading(&["Balancer", "Init", "Restarts", "Requests", "Lost", "Slowest stop"]);
    for (_, mode, per_second) in ROWS.into_iter().filter(|(name, ..)| sections.has(name)) {
        let [theirs, ours] = [("tini", Init::Tini), ("lameduck", Init::Lameduck)].map(|(name, init)| {
            let (slowest, sent, lost) = roll(init, mode, per_second, restarts);
            let seconds = slowest.as_secs_f64();
            println!("| `mode {mode}`, {per_second}/s | {name} | {restarts} | {sent} | {lost} | {seconds:.2} s |");
            lost
        });
        // In `mode tcp` requests keep coming to a server that is stopping, so luck has a part.
        if mode == "http" {
            assert_eq!(ours, 0, "lameduck lost requests");
            assert!(theirs > 0, "tini lost nothing, so this run shows nothing");
        }
    }
}
