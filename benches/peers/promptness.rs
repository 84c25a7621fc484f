//! Two delays that only lameduck has.

use crate::figures::{exit_watch, median, micros};
use crate::init::Init;
use crate::support::processes;
use std::io::Read;
use std::time::{Duration, Instant};

pub fn report(lameduck: &Init) {
    println!("\nFrom the deadline to the command's death: {:.0} µs", sigkill_lateness(lameduck));
    println!(
        "From the last process's last output to lameduck's exit: {:.0} µs",
        exit_delay(lameduck)
    );
}

/// From the stop request to the end of the command's output, less the timeout.
fn sigkill_lateness(lameduck: &Init) -> f64 {
    let timeout = Duration::from_secs(1);
    let once = |_| {
        let mut running =
            lameduck.run(&["--quiet", "--shutdown-timeout", "1"], "ignore:TERM up hang");
        let command = processes::descendants(running.pid)[0];
        let ended = exit_watch(command);
        let began = Instant::now();
        running.signal(libc::SIGTERM);
        let late = ended() - began - timeout;
        running.output.read_to_end(&mut Vec::new()).unwrap();
        micros(late)
    };
    median((0..11).map(once).collect())
}

fn exit_delay(lameduck: &Init) -> f64 {
    let once = |_| {
        let script = "catch:TERM [ up await:TERM sleep:20 say:last ] await:TERM";
        let mut running = lameduck.run(&["--quiet"], script);
        let ended = exit_watch(running.pid);
        running.signal(libc::SIGTERM);
        (0..3).for_each(|_| running.await_line());
        let last_words = Instant::now();
        micros(ended() - last_words)
    };
    median((0..51).map(once).collect())
}
