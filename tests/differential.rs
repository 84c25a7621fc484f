//! Generated entrypoint scripts, stopped under tini and under lameduck. Whatever work finishes
//! under tini must finish under lameduck.
//!
//! `TEST_SEEDS=0..1000` tries more scripts, and `TEST_SEEDS=7..8` repeats one.

mod dice;
mod grammar;
mod trial;

use crate::support::Place;
use grammar::Entrypoint;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

const USUAL_SEEDS: Range<u64> = 0..60;
/// The scripts mostly sleep.
const AT_ONCE: usize = 8;

fn seeds() -> Range<u64> {
    std::env::var("TEST_SEEDS").map_or(USUAL_SEEDS, |text| {
        let (first, end) = text.split_once("..").expect("a range, such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Whether any work finished under tini, or else an account of what lameduck lost.
fn compare(seed: u64) -> Result<bool, String> {
    let entrypoint = Entrypoint::generate(seed);
    let saved = trial::under_tini(&entrypoint).finished;
    let ours = trial::under_lameduck(&entrypoint);
    let mut lost = &saved - &ours.finished;
    if !lost.is_empty() {
        // Work that nobody waits for can finish by luck on a busy machine, but hardly twice.
        lost = &lost & &trial::under_tini(&entrypoint).finished;
    }
    if lost.is_empty() {
        return Ok(!saved.is_empty());
    }
    Err(format!("seed {seed} lost {lost:?}\n{entrypoint}--- output\n{}\n", ours.output))
}

#[test]
#[ignore = "needs tini, dash, bash and busybox"]
fn whatever_finishes_under_tini_finishes_under_lameduck() {
    if Place::available(&[Place::Pid1]).is_empty() {
        return;
    }
    let queue = Mutex::new(seeds());
    let next = || queue.lock().unwrap().next();
    let results: Vec<_> = thread::scope(|scope| {
        let work = || std::iter::from_fn(next).map(compare).collect::<Vec<_>>();
        let threads = [(); AT_ONCE].map(|()| scope.spawn(work));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let losses: Vec<String> = results.iter().cloned().filter_map(Result::err).collect();
    let telling = results.iter().filter(|result| **result != Ok(false)).count();
    let tally = format!("of {} scripts, {telling} finished work under tini", results.len());
    assert!(losses.is_empty(), "{}\n{tally}, and {} lost some", losses.join("\n"), losses.len());
    // Otherwise the comparison would pass by comparing nothing. A few seeds are no fair sample.
    assert!(results.len() < 20 || telling * 2 >= results.len(), "{tally}");
}
