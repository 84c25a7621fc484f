//! What each init costs around one command.

use crate::figures::{Sections, cpu_time, heading, median, micros, take_turns};
use crate::init::{Init, Running};
use crate::programs::Programs;
use crate::support::{eventually, processes};
use crate::table::{least, row};
use std::path::Path;
use std::time::{Duration, Instant};

pub const SECTIONS: [&str; 6] = ["size", "memory", "start", "signal", "orphans", "idle"];
const ORPHANS: u32 = 2000;
/// By number, because musl and glibc disagree on where SIGRTMIN is.
const REAL_TIME_SIGNAL: i32 = 40;

pub fn table(inits: &[Init], programs: &Programs, sections: &Sections) {
    if !SECTIONS.iter().any(|name| sections.has(name)) {
        return;
    }
    let names: Vec<&str> = inits.iter().map(|init| init.name).collect();
    heading(&[&["Figure"], &names[..], &["Ratio to the limit", "Ratio to the best peer"]].concat());
    let compare =
        |title, figures: Vec<f64>| row(title, &figures, &[figures[1], least(&figures[2..])]);
    if sections.has("size") {
        let kib = |init: &Init| (init.program.metadata().unwrap().len() as f64 / 1024.0).round();
        let sizes: Vec<f64> = inits.iter().map(kib).collect();
        let static_peers: Vec<f64> =
            inits[2..].iter().filter(|init| init.is_static).map(kib).collect();
        row("File size, KiB", &sizes, &[sizes[1], least(&static_peers)]);
    }
    if sections.has("memory") {
        compare("Resident memory, KiB", memory_kib(inits, "Rss"));
        compare("Of that, private", memory_kib(inits, "Anonymous"));
    }
    if sections.has("start") {
        compare("Start to exit, µs", start_to_exit(inits, &programs.compile("true")));
    }
    if sections.has("signal") {
        // lameduck looks at who handles the first of these before it forwards it.
        compare("SIGUSR1 in to reply, µs", signal_to_reply(inits, libc::SIGUSR1));
        compare("Real-time signal in to reply, µs", signal_to_reply(inits, REAL_TIME_SIGNAL));
    }
    if sections.has("orphans") {
        compare("CPU for each orphan, µs", cpu_per_orphan(inits));
    }
    if sections.has("idle") {
        compare("Wake-ups in 10 idle seconds", idle_wake_ups(inits));
    }
}

fn memory_kib(inits: &[Init], field: &str) -> Vec<f64> {
    take_turns(inits, 21, |init| {
        let mut running = init.run(&[], "catch:USR1 up hang");
        running.signal(libc::SIGUSR1);
        running.await_line();
        // Counted from the page tables. The figure in `status` is an estimate.
        processes::figure_in(running.pid, "smaps_rollup", field) as f64
    })
}

fn start_to_exit(inits: &[Init], command_path: &Path) -> Vec<f64> {
    take_turns(inits, 3000, |init| {
        let mut command = init.command(&[], &[]);
        command.arg(command_path);
        let began = Instant::now();
        assert!(command.status().unwrap().success());
        micros(began.elapsed())
    })
}

/// Where the scheduler puts a process decides much of this, so each turn starts afresh.
fn signal_to_reply(inits: &[Init], signal: i32) -> Vec<f64> {
    take_turns(inits, 101, |init| {
        let mut running = init.run(&[], &format!("catch:{signal} up hang"));
        let round_trip = |_| {
            let began = Instant::now();
            running.signal(signal);
            running.await_line();
            micros(began.elapsed())
        };
        median((0..500).map(round_trip).collect())
    })
}

fn cpu_per_orphan(inits: &[Init]) -> Vec<f64> {
    take_turns(inits, 15, |init| {
        let mut running =
            init.run(&[], &format!("catch:USR1 up await:USR1 orphans:{ORPHANS} say:done hang"));
        let before = cpu_time(running.pid);
        running.signal(libc::SIGUSR1);
        (0..2).for_each(|_| running.await_line());
        eventually("all are reaped", || processes::descendants(running.pid).len() == 1);
        micros(cpu_time(running.pid) - before) / f64::from(ORPHANS)
    })
}

fn idle_wake_ups(inits: &[Init]) -> Vec<f64> {
    let running: Vec<Running> = inits.iter().map(|init| init.run(&[], "up hang")).collect();
    let count =
        || running.iter().map(|running| processes::wake_ups(running.pid)).collect::<Vec<_>>();
    let before = count();
    std::thread::sleep(Duration::from_secs(10));
    count().iter().zip(before).map(|(after, before)| (after - before) as f64).collect()
}
