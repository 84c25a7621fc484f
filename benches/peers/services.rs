//! Idle services: some under each supervisor, and very many under lameduck.

use crate::figures::{heading, millis, take_turns_at_several};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::{Scratch, processes};
use crate::{supervisor, table};
use std::time::Duration;

pub fn under_each(programs: &Programs, count: usize) {
    let (idle, least) = (programs.compile("idle"), programs.compile("least_supervisor"));
    let command = format!("{idle:?}");
    let names = ["lameduck", "The limit", "s6", "runit", "supervisord"];
    let figures = take_turns_at_several(&names, 7, |&name| {
        let (mut stage, stop_signal) = match name {
            "lameduck" => {
                (supervisor::lameduck(programs, &command, count, |_| String::new()), "TERM")
            }
            "The limit" => {
                (Stage::start(Scratch::new(), &format!("{least:?} {count} {command}")), "TERM")
            }
            "s6" => (supervisor::scanner("s6-svscan", &idle, count), "TERM"),
            // On TERM, runsvdir leaves its services running.
            "runit" => (supervisor::scanner("runsvdir", &idle, count), "HUP"),
            _ => (supervisor::supervisord(&command, count), "TERM"),
        };
        stage.expect("up", count);
        let start = stage.began.elapsed();
        // runsv pauses for a second after a service that ran for less than one, even at a stop.
        std::thread::sleep(Duration::from_millis(1200));
        let mut own = stage.processes();
        own.retain(|pid| {
            std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| program != idle)
        });
        let private = |&pid: &i32| processes::figure_in(pid, "smaps_rollup", "Anonymous") as f64;
        let memory = own.iter().map(private).sum();
        let stop = stage.stop(stop_signal, count);
        [own.len() as f64, memory, millis(start), millis(stop)]
    });
    heading(
        &[
            &[&*format!("{count} idle services")],
            &names[..],
            &["Ratio to the limit", "Ratio to s6", "Ratio to runit"],
        ]
        .concat(),
    );
    let titles = [
        "The supervisor's processes",
        "Their private memory, KiB",
        "Until all are up, ms",
        "Stop, ms",
    ];
    for (index, title) in titles.into_iter().enumerate() {
        let row: Vec<f64> = figures.iter().map(|figures| figures[index]).collect();
        table::row(title, &row, &row[1..4]);
    }
}

pub fn phases(programs: &Programs) {
    let command = format!("{:?}", programs.compile("idle"));
    let shapes = [(10, 1), (100, 1), (10, 10), (100, 100), (1000, 1000)];
    let figures = take_turns_at_several(&shapes, 5, |&(count, phases)| {
        let phase = |index| format!("phase = {}", index % phases);
        let mut stage = supervisor::lameduck(programs, &command, count, phase);
        stage.expect("up", count);
        let start = millis(stage.began.elapsed());
        let stop = millis(stage.stop("TERM", count));
        [start, stop, start + stop]
    });
    heading(&["Services", "Phases", "Start", "Stop", "Both"]);
    for ((count, phases), [start, stop, both]) in shapes.iter().zip(&figures) {
        println!("| {count} | {phases} | {start:.1} ms | {stop:.1} ms | {both:.1} ms |");
    }
    println!("\nStart and stop of 1,000 phases against 100: {:.1}x", figures[4][2] / figures[3][2]);
}
