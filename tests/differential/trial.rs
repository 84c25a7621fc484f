//! One stop of one entrypoint, under an init that is PID 1.

use super::grammar::{Entrypoint, RELEASE};
use crate::support::{Place, Run, Scratch, eventually, processes};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// tini has no deadline, and many scripts never end under it. This stands for Docker's.
const TINI_GRACE: Duration = Duration::from_secs(2);
/// Well beyond that, since the timeout is allowed to lose work.
const LAMEDUCK: &str = "lameduck -v --shutdown-timeout 5s";

pub struct Trial {
    /// The names of the work that was done.
    pub finished: BTreeSet<String>,
    pub output: String,
}

pub fn under_tini(entrypoint: &Entrypoint) -> Trial {
    let (run, init) = request_stop("tini", entrypoint);
    kill_after(init, TINI_GRACE);
    judge(run)
}

/// Plays the platform. Returns whether it had to send SIGKILL.
pub fn kill_after(init: i32, limit: Duration) -> bool {
    let requested = Instant::now();
    eventually("the init exits or runs out of time", || {
        !processes::is_alive(init) || requested.elapsed() > limit
    });
    let is_alive = processes::is_alive(init);
    if is_alive {
        processes::kill(init, "KILL");
    }
    is_alive
}

/// A shell says that it is up just before it waits, and a trap would run in between.
pub fn await_quiet(init: i32) {
    eventually("every process sleeps", || {
        let is_busy = |pid| matches!(processes::state(pid), Some('R' | 'D'));
        !processes::descendants(init).into_iter().any(is_busy)
    });
}

pub fn under_lameduck(entrypoint: &Entrypoint) -> Trial {
    judge(request_stop(LAMEDUCK, entrypoint).0)
}

/// Sends SIGTERM once everything is up, and returns the run and its init's pid.
fn request_stop(init: &str, entrypoint: &Entrypoint) -> (Run, i32) {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/bin/busybox", scratch.path("bin/ash")).unwrap();
    for (name, text) in &entrypoint.files {
        scratch.write(name, text);
    }
    let mut run = scratch.run(Place::Pid1, &format!("{init} -- {}", entrypoint.command));
    for name in &entrypoint.names {
        run.expect(&format!("{name} up "));
    }
    let jobs: Vec<i32> = entrypoint.jobs.iter().map(|job| run.up(job)).collect();
    let init = run.pid();
    await_quiet(init);
    processes::kill(init, "TERM");
    jobs.into_iter().for_each(|job| processes::kill(job, RELEASE));
    (run, init)
}

fn judge(mut run: Run) -> Trial {
    run.finish();
    let aborted =
        |name: &str| name.starts_with("strict") && run.count(&format!("{name} got SIGTERM")) > 1;
    let names = run.lines.iter().filter_map(|line| line.strip_suffix(" finished"));
    Trial {
        finished: names.filter(|name| !aborted(name)).map(String::from).collect(),
        output: run.lines.join("\n"),
    }
}
