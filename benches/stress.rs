//! Floods, crowds and many services, at full size. It fails if anything is lost or left behind.
//!
//!     TEST_BINARY=dist/lameduck-linux-x86_64 cargo bench --bench stress

#[allow(dead_code, reason = "the other benchmark uses the rest")]
mod figures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;

use figures::{cpu_time, exit_watch, median};
use std::time::{Duration, Instant};
use support::crowd::Crowd;
use support::{Place, Scratch, eventually, http, processes};

const RUNS: usize = 5;

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The median of each figure over several runs.
fn medians<const N: usize>(mut run: impl FnMut() -> [f64; N]) -> [f64; N] {
    let runs: Vec<[f64; N]> = (0..RUNS).map(|_| run()).collect();
    std::array::from_fn(|index| median(runs.iter().map(|figures| figures[index]).collect()))
}

/// Prints how long `flood` takes, and lameduck's own memory before and after it.
fn flood_row(title: &str, lameduck: i32, flood: impl FnOnce()) {
    let (before, began) = (processes::figure(lameduck, "RssAnon"), Instant::now());
    flood();
    let (after, seconds) = (
        processes::figure(lameduck, "RssAnon"),
        began.elapsed().as_secs_f64(),
    );
    println!("| {title} | {seconds:.1} s | {before} KiB | {after} KiB |");
}

fn floods() {
    println!("| Flood | Time | Private memory before | After |\n|---|---|---|---|");
    let mut crowd = Crowd::start(
        Place::Pid1,
        "actor catch:RTMIN,USR1 up await:USR1 orphans:100000 say:done hang",
    );
    flood_row(
        "1,000,000 real-time signals, all delivered",
        crowd.lameduck,
        || {
            for _ in 0..1000 {
                crowd.run.lines.clear();
                (0..1000).for_each(|_| processes::kill(crowd.lameduck, "RTMIN"));
                crowd.run.expect_times("got SIGRTMIN", 1000);
            }
        },
    );
    flood_row("100,000 orphans, no zombie left", crowd.lameduck, || {
        processes::kill(crowd.lameduck, "USR1");
        crowd.run.expect("done");
        eventually("all are reaped", || {
            processes::descendants(crowd.lameduck).len() == 1
        });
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
        "\nProbes among those clients: median {:.1} ms, slowest {slowest:.1} ms\n",
        median(probes)
    );
}

/// Stops a crowd, and returns the time to lameduck's exit, its CPU time, and how long after the
/// deadline the calls that send SIGKILL had returned.
fn stop(place: Place, arguments: &str, outcome: &str) -> [f64; 3] {
    let mut crowd = Crowd::start(place, &format!("--shutdown-timeout 2 actor {arguments}"));
    let (ended, cpu_before) = (exit_watch(crowd.lameduck), cpu_time(crowd.lameduck));
    let began = Instant::now();
    processes::kill(crowd.lameduck, "TERM");
    let took = millis(ended() - began);
    // PID 1 is reaped at once, and its CPU time goes with it.
    let cpu = if place == Place::Wrapper {
        millis(cpu_time(crowd.lameduck) - cpu_before)
    } else {
        f64::NAN
    };
    assert_eq!(crowd.left_after(outcome), 0);
    let late = match crowd.run.count("sending SIGKILL") {
        0 => f64::NAN,
        _ => (crowd.run.logged_time("sending SIGKILL") - 2.0) * 1e3,
    };
    [took, cpu, late]
}

fn crowds() {
    println!(
        "| Stop, with a 2 s timeout | Request to exit | lameduck's CPU | SIGKILL sent, past the deadline |\n|---|---|---|---|"
    );
    let row = |title: &str, place: Place, arguments: &str, outcome: &str| {
        let cell = |figure: f64| {
            if figure.is_nan() {
                String::new()
            } else {
                format!("{figure:.0} ms")
            }
        };
        println!(
            "| {title} | {} |",
            medians(|| stop(place, arguments, outcome))
                .map(cell)
                .join(" | ")
        );
    };
    for count in [500, 5000] {
        row(
            &format!("{count} descendants that obey"),
            Place::Wrapper,
            &format!("sleepers:{count} up hang"),
            "clean shutdown",
        );
    }
    for count in [500, 5000] {
        let deaf = format!("ignore:TERM sleepers:{count} up hang");
        row(
            &format!("{count} descendants that do not"),
            Place::Wrapper,
            &deaf,
            "timed out",
        );
    }
    for (title, place, kind) in [
        ("Fork loop", Place::Wrapper, "group"),
        ("Fork loop, each in a new session", Place::Wrapper, "setsid"),
        ("The same, as PID 1", Place::Pid1, "setsid"),
    ] {
        row(
            title,
            place,
            &format!("limit-processes:500 ignore:TERM up fork-loop:{kind}"),
            "timed out",
        );
    }
}

fn services() {
    println!("\n| Services | Phases | Start | Stop |\n|---|---|---|---|");
    for (count, phases) in [(10, 1), (100, 1), (10, 10), (100, 100)] {
        let service = |index| {
            format!(
                "[service.s{index}]\ncommand = 'actor up hang'\nphase = {}\n",
                index % phases
            )
        };
        let scratch = Scratch::new();
        scratch.write("services", (0..count).map(service).collect::<String>());
        let [start, stop] = medians(|| {
            let began = Instant::now();
            let mut run = scratch.run(Place::Wrapper, "lameduck --config services");
            run.expect_times("actor up", count);
            let (start, ended) = (began.elapsed(), exit_watch(run.pid()));
            run.signal("TERM");
            let stop = ended() - began - start;
            run.ends("clean shutdown", 0);
            [millis(start), millis(stop)]
        });
        println!("| {count} | {phases} | {start:.0} ms | {stop:.0} ms |");
    }
}

fn main() {
    floods();
    crowds();
    services();
}
