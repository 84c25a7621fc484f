//! How soon a service that has crashed is up again.

use crate::figures::{heading, millis, take_turns};
use crate::programs::Programs;
use crate::support::processes;
use crate::{supervisor, table};
use std::time::{Duration, Instant};

/// After a shorter run, each supervisor pauses before it restarts a service.
const HEALTHY_RUN: Duration = Duration::from_millis(2200);
const RESTART: &str = "restart = 'always'";

pub fn table(programs: &Programs) {
    let idle = programs.compile("idle");
    let command = format!("{idle:?}");
    let names = ["lameduck", "with `min-uptime`", "s6", "runit"];
    let figures = take_turns(&names, 5, |&name| {
        let mut stage = match name {
            "lameduck" => supervisor::lameduck(programs, &command, 1, |_| RESTART.into()),
            "with `min-uptime`" => {
                let keys = |_| format!("{RESTART}\nmin-uptime = '1s'");
                supervisor::lameduck(programs, &command, 1, keys)
            }
            "s6" => supervisor::scanner("s6-svscan", &idle, 1),
            _ => supervisor::scanner("runsvdir", &idle, 1),
        };
        stage.expect("up", 1);
        std::thread::sleep(HEALTHY_RUN);
        let service = *stage.processes().last().unwrap();
        let began = Instant::now();
        processes::kill(service, "KILL");
        stage.expect("up", 1);
        millis(began.elapsed())
    });
    heading(&[&["After a crash"], &names[..]].concat());
    table::row("SIGKILL to the new run's first line, ms", &figures, &[]);
}
