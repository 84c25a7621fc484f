//! Stops of very many descendants.

use crate::figures::{cpu_time, exit_watch, heading, medians, millis};
use crate::support::crowd::Crowd;
use crate::support::{Place, processes};
use std::time::Instant;

const RUNS: usize = 5;

/// Stops a crowd, and returns the time to lameduck's exit, its CPU time, and how long after the
/// deadline the calls that send SIGKILL had returned.
fn stop(place: Place, arguments: &str, outcome: &str) -> [f64; 3] {
    // A slow stop of those that obey is a figure to show, not one to cut short.
    let timeout = if outcome == "timed out" { 2 } else { 25 };
    let mut crowd = Crowd::start(place, &format!("--shutdown-timeout {timeout} actor {arguments}"));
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

pub fn table() {
    heading(&[
        "Stop, with a 2 s timeout for those that do not obey",
        "Request to exit",
        "lameduck's CPU",
        "SIGKILL sent, past the deadline",
    ]);
    let row = |title: &str, place: Place, arguments: &str, outcome: &str| {
        let cell = |figure: f64| {
            if figure.is_nan() { String::new() } else { format!("{figure:.0} ms") }
        };
        println!(
            "| {title} | {} |",
            medians((0..RUNS).map(|_| stop(place, arguments, outcome))).map(cell).join(" | ")
        );
    };
    for count in [500, 5000] {
        row(
            &format!("{count} descendants that obey"),
            Place::Wrapper,
            &format!("sleepers:{count} listen up hang"),
            "clean shutdown",
        );
    }
    for count in [500, 5000] {
        let deaf = format!("ignore:TERM sleepers:{count} up hang");
        row(&format!("{count} descendants that do not"), Place::Wrapper, &deaf, "timed out");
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
