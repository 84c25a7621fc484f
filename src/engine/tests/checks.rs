//! Ready and live checks.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::TERM;
use crate::config::{Check, CheckId, CheckKind, Restart};
use crate::engine::*;
use std::time::Duration;

const EXEC: Option<Check> = Some(Check::Exec(Vec::new()));
const LIVE: CheckId = CheckId { service: ServiceId(0), kind: CheckKind::Live };

/// Fails each try of `check` until `is_wanted` accepts an action, and returns when that was.
fn fail_until(driver: &mut Driver, check: CheckId, is_wanted: fn(&Action) -> bool) -> u128 {
    loop {
        driver.tell(Event::Probed(check, Err(CheckError::Failed("no".into()))));
        if driver.settle().iter().any(is_wanted) {
            return driver.now.as_millis();
        }
        driver.now = driver.engine.next_wake().unwrap();
        assert!(driver.now < ms(100_000), "the action never came");
        driver.settle();
    }
}

fn is_signal(action: &Action) -> bool {
    matches!(action, Action::Send(_, TERM))
}

fn probes(driver: &mut Driver) -> Vec<CheckId> {
    let probes = driver.within(0, |action| match *action {
        Action::Probe(check, _) => Some(check),
        _ => None,
    });
    probes.into_iter().map(|(_, check)| check).collect()
}

#[test]
fn a_check_is_tried_quickly_until_it_passes_and_fails_after_three_tries() {
    let mut config = lone();
    config.services[0].ready_check = TCP;
    let mut driver = Driver::new(&config);
    let mut answer = |passes: bool| {
        let result = if passes { Ok(()) } else { Err(String::new().into()) };
        driver.tell(Event::Probed(READY, result));
        let before = std::mem::replace(&mut driver.now, driver.engine.next_wake().unwrap());
        assert!(driver.settle().contains(&Action::Probe(READY, Duration::from_secs(2))));
        ((driver.now - before).as_millis(), driver.engine.readiness().word())
    };
    assert_eq!([false; 7].map(&mut answer).map(|(pause, _)| pause), [5, 10, 20, 40, 80, 100, 100]);
    let seen = [true, false, false, false, true].map(&mut answer);
    assert_eq!(
        seen.map(|(_, readiness)| readiness),
        ["ready", "ready", "ready", "unready", "ready"]
    );
    assert_eq!(seen.map(|(pause, _)| pause), [1000; 5]);
    assert!(driver.signal(TERM).settle().contains(&Action::CancelProbe(READY)));
}

#[test]
fn a_hung_check_is_killed_and_the_next_try_waits_until_it_has_gone() {
    let mut config = lone();
    config.services[0].ready_check = Some(Check::Exec(Vec::new()));
    let mut driver = Driver::new(&config);
    assert_eq!(driver.sent_within(3000)[0], (2000, -20, Signal::KILL));
    // The first try is pid 20. The second, pid 30, has not started.
    assert_eq!(driver.next_pid, 30);
    driver.exit(20, ExitStatus::Killed(Signal::KILL)).settle();
    assert_eq!(driver.next_pid, 40);
}

#[test]
fn an_exec_check_passes_by_its_code_and_is_killed_by_a_stop() {
    let mut config = lone();
    config.services[0].ready_check = EXEC;
    let mut driver = Driver::new(&config);
    assert_eq!(driver.exit(20, ExitStatus::Exited(1)).readiness(), Readiness::Starting);
    assert_eq!(driver.wait(5).exit(30, DONE).readiness(), Readiness::Ready);
    assert!(driver.wait(1000).signal(TERM).sent().contains(&(-40, Signal::KILL)));
    assert_eq!(driver.exit(40, KILLED).starts_within(5000), []);
}

#[test]
fn a_checks_leftovers_are_killed_and_nobody_elses() {
    let mut config = lone();
    config.services[0].ready_check = EXEC;
    let mut driver = Driver::new(&config);
    driver.processes.extend([process(11, 1, 11), process(21, 1, 20)]);
    assert_eq!(driver.exit(20, DONE).sent(), [(-20, Signal::KILL), (21, Signal::KILL)]);
}

#[test]
fn a_check_that_never_passes_is_reported_after_five_seconds_or_half_its_time() {
    for (timeout, reported) in [(None, 5000..5100), (Some(ms(4000)), 2000..2100)] {
        let config = with_service(|service| {
            service.ready_check = TCP;
            service.start_timeout = timeout;
        });
        let is_report =
            |action: &Action| matches!(action, Action::Log(LogEvent::NeverPassed(READY, _)));
        assert!(reported.contains(&fail_until(&mut Driver::new(&config), READY, is_report)));
    }
}

#[test]
fn a_live_check_waits_for_the_ready_check_and_three_failures_restart_the_service() {
    let config = with_service(|service| {
        service.ready_check = TCP;
        service.live_check = TCP;
        service.restart = Restart::OnFailure;
        service.drain = Some(TimeLimit::given(ms(3000)));
    });
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    assert_eq!(probes(&mut driver), [READY]);
    assert_eq!(probes(driver.tell(Event::Probed(READY, Ok(())))), [LIVE]);
    driver.connections = None;
    assert_eq!(fail_until(&mut driver, LIVE, is_signal), 2000);
    assert!(driver.actions.contains(&Action::CancelProbe(READY)));
    assert_eq!(driver.exit(10, DONE).starts_within(100), [(2100, Unit::Service(ServiceId(0)))]);
}

#[test]
fn a_command_that_never_comes_alive_has_a_minute_and_then_fails_the_run() {
    let mut config = lone();
    config.services[0].live_check = TCP;
    let mut driver = Driver::new(&config);
    assert!((62_000..62_100).contains(&fail_until(&mut driver, LIVE, is_signal)));
    let notes = driver.exit(10, DONE).notes();
    assert!(notes.contains(&LogEvent::GaveUpOn(ServiceId(0), Cause::LiveCheck)));
    let Some(Action::Exit(result)) = driver.actions.last() else { panic!("the run goes on") };
    assert_eq!((result.outcome, result.code), (Outcome::Failed, 1));
}

#[test]
fn a_hung_service_that_sigkill_does_not_end_is_replaced_all_the_same() {
    let config = with_service(|service| {
        service.live_check = TCP;
        service.start_timeout = Some(Duration::from_secs(1));
        service.restart = Restart::Always;
    });
    let mut driver = Driver::new(&config);
    let asked_at = fail_until(&mut driver, LIVE, is_signal) as u64;
    // The process gets 25 s, and 2 s after SIGKILL, twice: as the service, then as a leftover.
    let restarts = driver.starts_within(54_000);
    assert_eq!(restarts, [(asked_at + 54_000, Unit::Service(ServiceId(0)))]);
}

#[test]
fn one_services_end_ends_its_own_checks_alone() {
    for check in [TCP, EXEC] {
        let mut config = with_service(|service| service.restart = Restart::Always);
        config.services[1].ready_check = check;
        let mut driver = Driver::new(&config);
        assert_eq!(driver.exit(10, DONE).sent(), []);
        assert!(!driver.actions.iter().any(|action| matches!(action, Action::CancelProbe(_))));
        driver.tell(Event::Probed(CheckId { service: ServiceId(1), ..READY }, Ok(())));
        assert_eq!(driver.wait(100).readiness(), Readiness::Ready);
    }
}

#[test]
fn only_so_many_tries_run_at_once() {
    let config = four_services(|service| service.ready_check = TCP);
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    assert_eq!(probes(&mut driver).len(), 3);
    assert_eq!(driver.engine.next_wake(), None);
    assert_eq!(
        probes(driver.tell(Event::Probed(READY, Ok(())))),
        [CheckId { service: ServiceId(3), ..READY }]
    );
}

#[test]
fn no_check_begins_once_a_stop_has() {
    let config = with_service(|service| {
        service.ready_check = Some(Check::Notify);
        service.live_check = TCP;
    });
    let ready = Event::Notified(process(10, 1, 10), "READY=1".into());
    assert_eq!(probes(Driver::new(&config).signal(TERM).tell(ready)), []);

    let config = with_service(|service| service.ready_check = TCP);
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    driver.children_start = false;
    let started = Event::Started(Unit::Service(ServiceId(0)), Ok(()));
    assert_eq!(probes(driver.wait(0).signal(TERM).tell(started)), []);
}
