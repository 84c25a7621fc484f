//! Generated entrypoint scripts, stopped under tini and under lameduck. Whatever work finishes
//! under tini must finish under lameduck.
//!
//! `TEST_SEEDS=0..1000` tries more scripts, and `TEST_SEEDS=7..8` repeats one. `TEST_SEEDS=0..288`
//! is the whole matrix; `--nocapture` shows its tally.

mod dice;
mod grammar;
mod matrix;
mod trial;

use crate::support::Place;
use grammar::Entrypoint;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

/// The scripts mostly sleep.
const AT_ONCE: usize = 8;

fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("TEST_SEEDS").map_or(usual, |text| {
        let (first, end) = text.split_once("..").expect("a range, such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn in_parallel<T: Send>(seeds: Range<u64>, trial: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let queue = Mutex::new(seeds);
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        let work = || std::iter::from_fn(next).map(&trial).collect::<Vec<_>>();
        let threads = [(); AT_ONCE].map(|()| scope.spawn(work));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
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
    let results = in_parallel(seeds(0..60), compare);
    let losses: Vec<String> = results.iter().cloned().filter_map(Result::err).collect();
    let telling = results.iter().filter(|result| **result != Ok(false)).count();
    let tally = format!("of {} scripts, {telling} finished work under tini", results.len());
    assert!(losses.is_empty(), "{}\n{tally}, and {} lost some", losses.join("\n"), losses.len());
    // Otherwise the comparison would pass by comparing nothing. A few seeds are no fair sample.
    assert!(results.len() < 20 || telling * 2 >= results.len(), "{tally}");
}

#[test]
#[ignore = "needs tini, dash, bash and busybox"]
fn inside_dockers_limit_no_work_is_lost_and_no_cut_work_is_called_clean() {
    if Place::available(&[Place::Pid1]).is_empty() {
        return;
    }
    let (cases, seeds) = (matrix::all(), seeds(0..48));
    let results = in_parallel(seeds.start..seeds.end.min(cases.len() as u64), |seed| {
        let case = cases[seed as usize];
        (case, case.stop_under("tini"), case.stop_under("lameduck -v"))
    });
    let is_cut = |it: &matrix::Result| !it.finished.contains("program");
    for (case, tini, ours) in results.iter().filter(|it| is_cut(&it.2) || it.2.was_killed) {
        println!(
            "{case:?}: tini {:?}, lameduck {:?}, killed {}, clean {}",
            tini.finished, ours.finished, ours.was_killed, ours.is_called_clean
        );
    }
    let faults = results.iter().filter(|(case, tini, ours)| {
        !tini.finished.is_subset(&ours.finished)
            || (is_cut(ours) && ours.is_called_clean && !case.kills_its_own_job())
    });
    let faults = Vec::from_iter(
        faults.map(|it| format!("under tini: {:?}\n{}", it.1.finished, it.2.output)),
    );
    for (init, all) in [
        ("tini", Vec::from_iter(results.iter().map(|it| &it.1))),
        ("lameduck", results.iter().map(|it| &it.2).collect()),
    ] {
        let count =
            |test: &dyn Fn(&matrix::Result) -> bool| all.iter().filter(|it| test(it)).count();
        println!(
            "{init}: of {}, the program finished in {}, the trap in {}, {} were killed, and {} cut ones were called clean",
            all.len(),
            count(&|it| !is_cut(it)),
            count(&|it| it.finished.contains("trap")),
            count(&|it| it.was_killed),
            count(&|it| is_cut(it) && it.is_called_clean),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(
        results.len() < 20 || results.iter().any(|it| !is_cut(&it.1)),
        "nothing finished under tini"
    );
}
