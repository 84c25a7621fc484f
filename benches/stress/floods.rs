//! Floods of signals, orphans and bad health clients.

use crate::figures::{heading, median, millis};
use crate::support::crowd::Crowd;
use crate::support::{Place, eventually, http, processes};
use std::time::Instant;

/// Prints how long `flood` takes, and lameduck's own memory before and after it.
fn flood_row(title: &str, lameduck: i32, flood: impl FnOnce()) {
    let (before, began) = (processes::figure(lameduck, "RssAnon"), Instant::now());
    flood();
    let (after, seconds) = (processes::figure(lameduck, "RssAnon"), began.elapsed().as_secs_f64());
    println!("| {title} | {seconds:.1} s | {before} KiB | {after} KiB |");
}

pub fn table() {
    heading(&["Flood", "Time", "Private memory before", "After"]);
    // In batches, so that a busy machine does not outlast the patience for one line.
    let orphans = "orphans:10000 say:done ".repeat(10);
    let mut crowd =
        Crowd::start(Place::Pid1, &format!("actor catch:RTMIN,USR1 up await:USR1 {orphans} hang"));
    flood_row("1,000,000 real-time signals, all delivered", crowd.lameduck, || {
        for _ in 0..1000 {
            crowd.run.lines.clear();
            (0..1000).for_each(|_| processes::kill(crowd.lameduck, "RTMIN"));
            crowd.run.expect_times("got SIGRTMIN", 1000);
        }
    });
    flood_row("100,000 orphans, no zombie left", crowd.lameduck, || {
        processes::kill(crowd.lameduck, "USR1");
        (1..=10).for_each(|batches| crowd.run.expect_times("done", batches));
        eventually("all are reaped", || processes::descendants(crowd.lameduck).len() == 1);
    });

    let port = http::free_port();
    let run = Place::Wrapper.run(&format!("--health-listen 127.0.0.1:{port} actor hang"));
    http::await_status(port, "/readyz", 200);
    let mut probes = Vec::new();
    flood_row("10 waves of 1,000 bad health clients", run.pid(), || {
        for _ in 0..10 {
            let probe = || {
                let began = Instant::now();
                assert_eq!(http::get(port, "/readyz").0, 200);
                probes.push(millis(began.elapsed()));
            };
            http::besiege(port, probe);
        }
    });
    let slowest = probes.iter().copied().fold(0.0, f64::max);
    println!(
        "\nProbes among those clients: median {:.1} ms, slowest {slowest:.1} ms",
        median(probes)
    );
}
