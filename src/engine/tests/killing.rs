//! The last call, SIGKILL, and the wait after it.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Check, Restart, ShutdownTimeout, Strategy};
use crate::engine::*;
use crate::types::{Coverage, Pgid, Process};
use std::time::Duration;

#[test]
fn the_last_call_comes_a_tenth_before_the_deadline_and_two_seconds_at_most() {
    for (timeout, last_call) in [(10_000, 9_000), (60_000, 58_000)] {
        let mut config = lone();
        config.services[0].shutdown_timeout =
            ShutdownTimeout::After(Duration::from_millis(timeout));
        let mut driver = Driver::new(&config);
        driver.processes = vec![catching(TERM, process(10, 1, 10)), process(11, 10, 10)];
        let sent = driver.signal(TERM).sent_within(timeout);
        assert_eq!(sent[..3], [(0, 10, TERM), (last_call, 11, TERM), (timeout, -10, Signal::KILL)]);
    }
}

#[test]
fn what_sigkill_does_not_end_is_waited_for_two_seconds_or_as_the_grace_allows() {
    for (grace, given_up) in [(None, 27_000), (Some(26), 25_700)] {
        let mut config = lone();
        config.options.grace = grace.map(Duration::from_secs);
        let mut driver = Driver::new(&config);
        driver.signal(TERM).sent_within(given_up - 1);
        driver.now += Duration::from_millis(1);
        assert_eq!(driver.ending(), Some((Outcome::TimedOut, 137)));
    }
}

#[test]
fn the_log_names_ten_of_the_living_and_counts_them_all() {
    let config = lone();
    let mut driver = stopping(&config, [server(10, 1), Process { is_zombie: true, ..job(11, 10) }]);
    driver.processes.extend((12..24).map(|pid| job(pid, 10)));
    let named = driver.within(27_000, |action| match action {
        Action::Log(
            LogEvent::LastCall(list) | LogEvent::Killed(_, list) | LogEvent::Abandoned(list),
        ) => Some(list.clone()),
        _ => None,
    });
    let sizes: Vec<_> =
        named.iter().map(|(at, list)| (*at, list.first.len(), list.count)).collect();
    assert_eq!(sizes, [(23_000, 10, 12), (25_000, 10, 13), (27_000, 10, 13)]);

    let mut all = ProcessList::of_living(&[&job(5, 1), &job(6, 1)]);
    let (_, last_call) = &named[0];
    all.append(last_call);
    assert_eq!((all.first.len(), all.count), (10, 14));
}

#[test]
fn the_whole_namespace_is_killed_only_with_the_last_service() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    assert!(!driver.signal(TERM).sent_within(25_000).contains(&(25_000, 0, KILL)));
    assert!(driver.exit(20, KILLED).sent_within(25_000).contains(&(50_000, 0, KILL)));

    let mut config = with_service(|service| service.restart = Restart::Always);
    config.services.pop();
    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 1, 10));
    let sent = driver.exit(10, KILLED).sent_within(25_000);
    assert_eq!(sent, [(0, 11, TERM), (25_000, -10, KILL), (25_000, 11, KILL)]);
}

#[test]
fn each_is_killed_once_and_what_forks_after_sigkill_is_chased() {
    let config = lone();
    let mut driver = stopping(&config, [server(10, 1)]);
    driver.wait(25_000).processes.extend([job(11, 1), process(12, 1, 12)]);
    let sent = driver.exit(10, KILLED).sent_within(1000);
    assert_eq!(sent, [(25_000, 11, KILL), (25_000, -12, KILL)]);
    assert_eq!(driver.signal(TERM).sent(), []);
    assert_eq!(driver.exit_within(5000).map(|exit| exit.at), Some(27_000));
}

#[test]
fn the_chase_goes_on_past_the_grace_but_only_for_a_few_scans() {
    let mut config = lone().with(|options| options.grace = Some(ms(100)));
    config.services[0].shutdown_timeout = ShutdownTimeout::After(Duration::ZERO);
    let mut driver = stopping(&config, [job(10, 1)]);
    // Every scan finds one more process.
    let mut forks = 0;
    while let Some(action) = driver.engine.next_action(Time::ZERO) {
        // This only ends the test if the engine never stops scanning.
        if forks >= 100 {
            break;
        }
        if let Action::Scan(_) = action {
            forks += 1;
            driver.processes.push(job(10 + forks, 10));
            driver.answer_scan();
        }
    }
    assert_eq!(forks, 9);
}

#[test]
fn a_failure_before_the_last_call_outranks_137_and_a_later_one_does_not() {
    let config = lone();
    for (at, status, code) in [
        (22_999, ExitStatus::Exited(3), 3),
        (22_999, KILLED, 137),
        (23_000, ExitStatus::Exited(3), 137),
    ] {
        let mut driver = stopping(&config, [server(10, 1), job(11, 10)]);
        driver.wait(at).exit(10, status).wait(25_000 - at);
        let outcome = if at < 23_000 { Outcome::Failed } else { Outcome::TimedOut };
        assert_eq!(driver.exit(11, KILLED).ending(), Some((outcome, code)));
    }
    let mut driver = stopping(&config, [server(10, 1), job(11, 10)]);
    driver.wait(23_000).exit(11, DONE).exit(10, DONE);
    assert_eq!(driver.ending(), Some((Outcome::TimedOut, 137)));
    let mut driver = stopping(&config, [server(10, 1)]);
    assert_eq!(driver.wait(24_000).exit(10, DONE).ending(), Some((Outcome::Clean, 0)));
}

#[test]
fn without_proc_all_that_is_left_is_asked_once_by_the_last_service() {
    let mut config = with_service(|_| {});
    config.options.strategy = Strategy::WholeGroup;
    let mut driver = Driver::new(&config);
    driver.coverage = Coverage::NoProc;
    driver.has_unlisted_child = true;
    driver.processes.clear();
    let end = |driver: &mut Driver, pid| {
        driver.processes.push(process(pid, 1, pid));
        driver.exit(pid, DONE).tell(Event::GroupEmptied(Pgid(pid)));
    };
    assert_eq!(driver.signal(TERM).sent(), [(-20, TERM)]);
    end(&mut driver, 20);
    assert_eq!(driver.sent(), [(-10, TERM)]);
    end(&mut driver, 10);
    assert_eq!(driver.sent_within(24_000), [(0, 0, TERM)]);
    assert_eq!(driver.sent_within(1000), [(25_000, 0, KILL); 2]);
    assert_eq!(driver.tell(Event::Childless).ending(), Some((Outcome::TimedOut, 137)));
}

#[test]
fn a_death_by_lameducks_own_sigkill_is_no_crash() {
    let config = lone();
    let notes = Driver::new(&config).signal(TERM).wait(25_000).exit(10, KILLED).notes();
    assert!(matches!(notes[..], [LogEvent::ServiceEnded { was_stopped: true, .. }]), "{notes:?}");
}

#[test]
fn a_phase_that_had_no_time_kept_for_it_does_not_outlast_the_grace() {
    let mut config =
        with_service(|service| service.shutdown_timeout = ShutdownTimeout::After(ms(5000)));
    config.services[1].shutdown_timeout = ShutdownTimeout::Shared;
    config.options.grace = Some(ms(30_000));
    config.options.pre_stop = Some(Vec::new());
    make_step(&mut config.services[0]);
    let mut driver = Driver::new(&config);
    // The hook is stuck in the kernel, so each phase finds it still running.
    driver.exit(10, DONE).wait(0).signal(TERM).wait(6000).exit(20, DONE);
    assert_eq!(driver.exit_within(60_000).map(|exit| exit.at), Some(29_700));
}

#[test]
fn a_wait_for_sigkill_that_began_before_the_stop_ends_with_the_grace() {
    let mut config = with_service(|service| {
        service.restart = Restart::Always;
        service.shutdown_timeout = ShutdownTimeout::After(ms(100));
    });
    config.services.pop();
    config.options.grace = Some(ms(1100));
    let mut driver = running(&config, [job(10, 1), job(11, 10)]);
    driver.exit(10, KILLED).wait(100).signal(TERM);
    assert_eq!(driver.exit_within(5000).map(|exit| exit.at), Some(900));

    config.services[0].ready_check = Some(Check::Exec(Vec::new()));
    let mut driver = Driver::new(&config);
    driver.wait(2000).signal(TERM).wait(0).exit(10, DONE);
    assert_eq!(driver.exit_within(5000).map(|exit| exit.at), Some(2800));
}
