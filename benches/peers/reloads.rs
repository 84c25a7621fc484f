//! How long a reload takes, and the longest that a health probe waits meanwhile.

use crate::figures::{heading, medians, millis};
use crate::support::services::order;
use crate::support::{Place, Scratch, http, processes};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const ROUNDS: usize = 5;

struct Case {
    title: &'static str,
    /// The file's text in a given version.
    file: fn(usize) -> String,
}

fn daemon(name: &str, keys: &str) -> String {
    format!("[service.{name}]\ncommand = 'sleep 1000'\nmin-uptime = '1ms'\n{keys}\n")
}

fn daemons(count: usize, version: usize) -> String {
    (0..count).map(|number| daemon(&format!("s{number}"), &format!("env.V = {version}"))).collect()
}

fn two_sets(replicas: usize, version: usize) -> String {
    let keys = format!("replicas = {replicas}\nautostart = false\nenv.V = {version}");
    daemon("a", &keys) + &daemon("b", &format!("{keys}\nafter = 'a'")) + &daemon("c", "")
}

/// Nearly as many words as a supervisord file may expand to.
fn many_words(version: usize) -> String {
    let words = " word".repeat(3900);
    format!(
        "[program:a]\nprocess_name=%(process_num)d\nnumprocs=999\nautostart=false\n\
        command=true {version}{words}\n[program:b]\ncommand=sleep 1000\nstartsecs=0\n"
    )
}

/// Nearly as many bytes.
fn many_bytes(version: usize) -> String {
    let wide = "%(process_num)060000d".repeat(2);
    many_words(version).replace(&" word".repeat(3900), &format!(" {wide}"))
}

const CASES: &[Case] = &[
    Case { title: "100 services, none changed", file: |_| daemons(100, 0) },
    Case { title: "100 services, all restarted", file: |version| daemons(100, version) },
    Case { title: "1,000 services, none changed", file: |_| daemons(1000, 0) },
    Case { title: "1,000 services, all restarted", file: |version| daemons(1000, version) },
    Case {
        title: "50 replicas after 50, all stopped and changed",
        file: |version| two_sets(50, version),
    },
    Case { title: "499 after 499", file: |version| two_sets(499, version) },
    Case { title: "999 programs with 3,900 words each, all stopped and changed", file: many_words },
    Case { title: "999 with 120 KB each", file: many_bytes },
];

pub fn report() {
    heading(&["A reload of", "Takes", "A probe's longest wait", "Private memory"]);
    for case in CASES {
        let (scratch, port) = (Scratch::new(), http::free_port());
        let name = if (case.file)(0).starts_with("[program") { "file.conf" } else { "file.toml" };
        scratch.write(name, (case.file)(0));
        let line = format!("lameduck --quiet --config {name} --health-listen 127.0.0.1:{port}");
        let run = scratch.run(Place::Wrapper, &line);
        http::await_status(port, "/readyz", 200);
        let [time, wait] = medians((1..=ROUNDS).map(|version| {
            scratch.write(name, (case.file)(version));
            beside_probes(port, || _ = order(&run, "--reload").exits(0)).map(millis)
        }));
        let memory = processes::figure(run.pid(), "RssAnon");
        println!("| {} | {time:.0} ms | {wait:.1} ms | {memory} KiB |", case.title);
    }
}

/// How long `work` takes, and the slowest of the probes that follow each other meanwhile.
fn beside_probes(port: u16, work: impl FnOnce()) -> [Duration; 2] {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let prober = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_done.load(Ordering::Relaxed) {
                let began = Instant::now();
                assert_eq!(http::get(port, "/livez").0, 200);
                longest = longest.max(began.elapsed());
                std::thread::sleep(Duration::from_micros(500));
            }
            longest
        });
        let began = Instant::now();
        work();
        let time = began.elapsed();
        is_done.store(true, Ordering::Relaxed);
        [time, prober.join().unwrap()]
    })
}
