//! Measuring, for the benchmarks.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median for each subject. They take turns, and a different one opens each round.
pub fn take_turns<T>(
    subjects: &[T],
    rounds: usize,
    mut measure: impl FnMut(&T) -> f64,
) -> Vec<f64> {
    let mut figures = vec![Vec::new(); subjects.len()];
    for round in 0..rounds {
        for turn in 0..subjects.len() {
            let index = (round + turn) % subjects.len();
            figures[index].push(measure(&subjects[index]));
        }
    }
    figures.into_iter().map(median).collect()
}

/// The CPU time that a process has used itself. It can be read until the process is reaped.
pub fn cpu_time(pid: i32) -> Duration {
    let statistics = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
}

/// Returns a function that waits for `pid` to end, and gives the moment.
pub fn exit_watch(pid: i32) -> impl FnOnce() -> Instant {
    // SAFETY: no memory is involved, and the new descriptor has no other owner.
    let handle =
        unsafe { OwnedFd::from_raw_fd(libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32) };
    move || {
        poll(
            &mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)],
            PollTimeout::NONE,
        )
        .unwrap();
        Instant::now()
    }
}
