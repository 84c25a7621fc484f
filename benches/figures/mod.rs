//! Measuring, for the benchmarks.

mod sections;

pub use sections::Sections;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median of each figure over several runs.
pub fn medians<const N: usize>(runs: impl IntoIterator<Item = [f64; N]>) -> [f64; N] {
    let runs: Vec<[f64; N]> = runs.into_iter().collect();
    std::array::from_fn(|index| median(runs.iter().map(|figures| figures[index]).collect()))
}

/// The medians for each subject. They take turns, and a different one opens each round.
pub fn take_turns_at_several<T, const N: usize>(
    subjects: &[T],
    rounds: usize,
    mut measure: impl FnMut(&T) -> [f64; N],
) -> Vec<[f64; N]> {
    let mut figures = vec![Vec::new(); subjects.len()];
    for round in 0..rounds {
        for turn in 0..subjects.len() {
            let index = (round + turn) % subjects.len();
            figures[index].push(measure(&subjects[index]));
        }
    }
    figures.into_iter().map(medians).collect()
}

/// The same for one figure.
pub fn take_turns<T>(
    subjects: &[T],
    rounds: usize,
    mut measure: impl FnMut(&T) -> f64,
) -> Vec<f64> {
    take_turns_at_several(subjects, rounds, |subject| [measure(subject)]).concat()
}

/// Begins a Markdown table.
pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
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
        poll(&mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE).unwrap();
        Instant::now()
    }
}
