//! One small stop among processes that are not lameduck's. Its cost should not follow their number.

use crate::figures::{cpu_time, exit_watch, heading, medians, millis};
use crate::support::{Place, Scratch, eventually, processes};
use std::time::Instant;

const STOPS: usize = 11;

pub fn table() {
    heading(&["Unrelated processes", "Request to exit", "lameduck's CPU", "Ratio of CPU to none"]);
    let mut alone = None;
    for count in [0, 4000, 8000] {
        let [took, cpu] = stops_beside(count);
        let ratio = cpu / *alone.get_or_insert(cpu);
        println!("| {count} | {took:.2} ms | {cpu:.2} ms | {ratio:.2}x |");
    }
}

/// The command has two workers. PID 1 reaps nothing, so lameduck's CPU time outlasts it.
fn stops_beside(count: usize) -> [f64; 2] {
    let turns: String = (0..STOPS)
        .map(|turn| {
            format!("[ exec lameduck actor as:run{turn} sleepers:2 listen up hang ] await:USR1 ")
        })
        .collect();
    let line = format!("actor catch:USR1 sleepers:{count} {turns} hang");
    let mut run = Scratch::new().run(Place::Pid1, &line);
    let init = run.pid();
    medians((0..STOPS).map(|turn| {
        let lameduck = processes::figure(run.up(&format!("run{turn}")), "PPid") as i32;
        eventually("lameduck sleeps", || processes::state(lameduck) == Some('S'));
        let (ended, cpu_before) = (exit_watch(lameduck), cpu_time(lameduck));
        let began = Instant::now();
        processes::kill(lameduck, "TERM");
        let took = ended() - began;
        run.expect_times("clean shutdown", turn + 1);
        let cpu = cpu_time(lameduck) - cpu_before;
        let below = processes::descendants(init).into_iter();
        assert_eq!(below.filter(|&pid| processes::is_alive(pid)).count(), count);
        processes::kill(init, "USR1");
        [millis(took), millis(cpu)]
    }))
}
