//! When the process table is read, and how much of it.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{CheckId, CheckKind, ShutdownTimeout};
use crate::engine::*;
use crate::types::Process;
use std::collections::HashSet;

fn scan_times(driver: &mut Driver, millis: u64) -> Vec<u64> {
    driver.times(millis, |action| matches!(action, Action::Scan(_)))
}

#[test]
fn no_two_owners_share_a_tag() {
    let of_service = |service| {
        let check = |kind| Unit::Check(CheckId { service, kind });
        [Unit::Service(service), check(CheckKind::Ready), check(CheckKind::Live)]
    };
    let hooks = [Hook::PreStop, Hook::PostStop].map(Unit::Hook);
    let units: Vec<Unit> = (0..1000).map(ServiceId).flat_map(of_service).chain(hooks).collect();
    assert_eq!(HashSet::<u32>::from_iter(units.iter().map(|unit| unit.tag().0)).len(), units.len());
}

#[test]
fn an_idle_run_reads_nothing_not_even_for_a_plain_signal() {
    let config = with_service(make_step);
    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 1, 11));
    assert_eq!(scan_times(driver.exit(10, DONE), 0), NEVER);
    driver.exit(11, DONE);
    assert_eq!(scan_times(driver.signal(Signal::ALRM), 1000), NEVER);
    assert_eq!(driver.engine.next_wake(), None);
}

#[test]
fn a_scan_leaves_out_the_owners_that_nobody_waits_for() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    let scanned = |driver: &mut Driver| {
        let (_, scan) = driver.scans_within(0).pop().unwrap();
        let service = |id| Unit::Service(ServiceId(id));
        [Some(service(0)), Some(service(1)), None].map(|owner| !scan.skips(owner))
    };
    assert_eq!(scanned(driver.signal(Signal::HUP)), [false, true, true]);
    assert_eq!(scanned(driver.signal(TERM)), [false, true, true]);
    assert_eq!(scanned(driver.tell(STATUS)), [true; 3]);
}

#[test]
fn scans_rest_nine_times_their_cost_unless_the_next_phase_is_waiting() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    driver.processes.push(process(21, 20, 20));
    driver.scan_cost = ms(20);
    assert_eq!(scan_times(driver.signal(TERM), 400), [0, 180, 360]);
    assert_eq!(scan_times(driver.exit(21, DONE), 150), [540]);
    assert_eq!(driver.exit(20, DONE).sent(), [(10, TERM)]);
}

#[test]
fn a_scan_yields_to_a_deadline_but_one_that_follows_sigkill_is_whole_and_shallow() {
    let mut config = lone();
    config.services[0].shutdown_timeout = ShutdownTimeout::After(ms(150));
    let scans = Driver::new(&config).signal(TERM).scans_within(150);
    let limits: Vec<_> = scans.iter().map(|(at, scan)| (*at, scan.depth, scan.until)).collect();
    assert_eq!(
        limits,
        [
            (0, Depth::Activity, Some(ms(150))),
            (100, Depth::Full, Some(ms(150))),
            (135, Depth::Full, Some(ms(155))),
            (148, Depth::Full, Some(ms(168))),
            (150, Depth::Stat, None),
            (150, Depth::Stat, None)
        ]
    );
}

#[test]
fn no_scan_comes_between_the_last_scan_and_sigkill() {
    let config = lone();
    let mut driver = stopping(&config, [server(10, 1), job(11, 10)]);
    driver.wait(24_999).exit(10, DONE);
    assert_eq!(scan_times(&mut driver, 0), NEVER);
}

#[test]
fn strays_are_named_once_and_go_with_the_service_that_has_most_time() {
    let mut config =
        with_service(|service| service.shutdown_timeout = ShutdownTimeout::After(ms(60_000)));
    config.services[1].phase = config.services[0].phase;
    let mut driver = Driver::new(&config);
    let dead = Process { is_zombie: true, ..process(52, 1, 52) };
    driver.processes.extend([process(50, 1, 50), process(51, 50, 50), dead]);
    let named = driver.signal(TERM).within(1000, |action| match action {
        Action::Log(LogEvent::Untraced(id, names)) => Some((*id, names.count)),
        _ => None,
    });
    assert_eq!(named, [(0, (ServiceId(0), 1))]);

    let config = lone();
    let notes = stopping(&config, [job(10, 1), process(50, 1, 50)]).notes();
    assert!(!notes.iter().any(|note| matches!(note, LogEvent::Untraced(..))));
}
