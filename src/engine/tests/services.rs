//! Starting, restarting, and what a service's end means for the others.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::TERM;
use crate::config::{Check, Restart};
use crate::engine::*;

const SERVICE: Unit = Unit::Service(ServiceId(0));
const CRASHED: ExitStatus = ExitStatus::Exited(7);

#[test]
fn the_back_off_doubles_to_ten_seconds_and_starts_over_after_a_long_run() {
    let config = with_service(|service| service.restart = Restart::Always);
    let mut driver = Driver::new(&config);
    let mut pid = 10;
    let mut crash_after = |millis: u64| {
        driver.sent_within(millis);
        let notes = driver.exit(pid, ExitStatus::Exited(1)).notes();
        let LogEvent::ServiceEnded { was_sent_kill: false, restart_in: Some(pause), .. } = notes[0]
        else {
            panic!("{notes:?}")
        };
        pid = driver.next_pid;
        driver.sent_within(pause.as_millis() as u64 - 1);
        assert_eq!((driver.next_pid, driver.engine.readiness()), (pid, Readiness::Unready));
        driver.sent_within(1);
        pause.as_millis()
    };
    let pauses = [0, 0, 0, 0, 0, 0, 0, 0, 9_999, 10_000, 0].map(&mut crash_after);
    assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000, 100, 200]);
}

#[test]
fn a_service_that_is_not_restarted_stops_everything_and_never_cleanly() {
    for (restart, status, code) in
        [(Restart::Never, CRASHED, 7), (Restart::Never, DONE, 1), (Restart::OnFailure, DONE, 1)]
    {
        let config = with_service(|service| service.restart = restart);
        let mut driver = Driver::new(&config);
        assert_eq!(driver.exit(10, status).sent(), [(20, TERM)]);
        assert!(
            driver.actions.contains(&Action::Log(LogEvent::GaveUpOn(ServiceId(0), Cause::Exited)))
        );
        assert_eq!(driver.exit(20, ExitStatus::Exited(9)).ending(), Some((Outcome::Failed, code)));
    }
}

#[test]
fn the_commands_own_end_gives_its_code_whatever_follows_unless_a_request_does() {
    let config = with_service(|_| {});
    for (status, is_requested, ending) in [
        (DONE, false, (Outcome::Exited, 0)),
        (CRASHED, false, (Outcome::Exited, 7)),
        (DONE, true, (Outcome::Failed, 9)),
        (CRASHED, true, (Outcome::Failed, 7)),
    ] {
        let mut driver = Driver::new(&config);
        driver.exit(20, status).settle();
        if is_requested {
            driver.signal(TERM);
        }
        assert_eq!(driver.exit(10, ExitStatus::Exited(9)).ending(), Some(ending));
    }
}

#[test]
fn max_restarts_counts_crashes_and_not_recycling() {
    let config = with_service(|service| {
        service.restart = Restart::Always;
        service.max_restarts = Some(1);
    });
    let mut driver = Driver::new(&config);
    assert_eq!(driver.wait(1000).exit(10, DONE).starts_within(0), [(1000, SERVICE)]);
    assert_eq!(driver.wait(999).exit(30, DONE).starts_within(100), [(2099, SERVICE)]);
    assert!(
        driver
            .exit(40, DONE)
            .notes()
            .contains(&LogEvent::GaveUpOn(ServiceId(0), Cause::MaxRestarts))
    );
    assert_eq!(driver.exit(20, DONE).ending(), Some((Outcome::Failed, 1)));
}

#[test]
fn a_recycled_worker_passes_for_ready_for_three_seconds() {
    let config = with_service(|service| {
        service.restart = Restart::Always;
        service.ready_check = TCP;
    });
    let mut driver = Driver::new(&config);
    assert_eq!(driver.readiness(), Readiness::Starting);
    driver.tell(Event::Probed(READY, Ok(()))).wait(1000).exit(10, DONE);
    assert_eq!(driver.wait(2999).readiness(), Readiness::Ready);
    assert_eq!(driver.wait(1).readiness(), Readiness::Unready);
}

#[test]
fn a_restart_waits_for_the_leftovers_and_never_comes_in_a_stop() {
    let config = with_service(|service| {
        service.restart = Restart::OnFailure;
        service.stop_signal = Some(Signal::HUP);
    });
    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 10, 10));
    assert_eq!(driver.exit(10, CRASHED).sent(), [(11, Signal::HUP)]);
    assert_eq!(driver.starts_within(500), []);
    assert_eq!(driver.exit(11, DONE).starts_within(0), [(500, SERVICE)]);
    driver.signal(TERM).wait(0).exit(30, CRASHED).wait(1000);
    assert_eq!(driver.exit(20, DONE).ending(), Some((Outcome::Failed, 7)));
}

#[test]
fn a_crash_loop_buys_no_time_to_start() {
    for (status, code) in [(DIED, 1), (CRASHED, 7)] {
        let config = with_service(|service| {
            service.restart = Restart::Always;
            service.start_timeout = Some(ms(3000));
            service.ready_check = Some(Check::Notify);
        });
        let mut driver = Driver::new(&config);
        driver.wait(1000).exit(10, CRASHED);
        assert_eq!(driver.times_logged(2500, LogEvent::MissedStart(ServiceId(0))), [3000]);
        assert_eq!(driver.exit(20, status).ending(), Some((Outcome::Failed, code)));
    }
}

#[test]
fn a_missed_start_outranks_the_failure_of_another_service() {
    let mut config = with_service(|service| {
        service.ready_check = Some(Check::Notify);
        service.start_timeout = Some(ms(3000));
    });
    config.services[1].phase = config.services[0].phase;
    let mut driver = Driver::new(&config);
    driver.wait(3000).exit(20, CRASHED);
    assert_eq!(driver.exit(10, DIED).ending(), Some((Outcome::Failed, 1)));
}

#[test]
fn only_so_many_starts_are_under_way_at_once() {
    let config = four_services(|_| {});
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    driver.children_start = false;
    assert_eq!(driver.starts_within(1000).len(), 3);
    driver.tell(Event::Started(SERVICE, Ok(())));
    assert_eq!(driver.starts_within(0), [(1000, Unit::Service(ServiceId(3)))]);
}

#[test]
fn steps_alone_end_the_run_once_all_are_done() {
    let mut config = with_service(make_step);
    config.services.pop();
    let mut driver = Driver::new(&config);
    assert_eq!(driver.exit_within(1000), None);
    assert_eq!(driver.exit(10, DONE).ending(), Some((Outcome::Exited, 0)));
    assert!(driver.actions.contains(&Action::Log(LogEvent::AllStarted)));
}

#[test]
fn systemd_is_blamed_only_for_a_server_that_obeyed_a_signal_that_was_not_lameducks() {
    let is_blamed = |config: &Config, is_requested: bool, status| {
        let mut driver = Driver::new(config);
        if is_requested {
            driver.signal(TERM);
        } else {
            driver.exit(20, DONE);
        }
        driver.exit(10, status).notes().contains(&LogEvent::EndedBeforeTurn(ServiceId(0)))
    };
    let mut config = with_service(|_| {});
    assert!(!is_blamed(&config, true, DIED));
    config.options.is_under_systemd = true;
    assert!(is_blamed(&config, true, DIED));
    assert!(!is_blamed(&config, true, CRASHED));
    assert!(!is_blamed(&config, false, DIED));
    make_step(&mut config.services[0]);
    assert!(!is_blamed(&config, true, DIED));
}

#[test]
fn each_end_is_told_with_whether_it_was_stopped() {
    let config = lone().with(|options| options.warn_on_reap = true);
    for (status, was_stopped) in [(DIED, true), (CRASHED, false)] {
        let mut driver = Driver::new(&config);
        driver.processes.push(process(11, 1, 10));
        assert_eq!(driver.exit(11, DONE).notes(), [LogEvent::OrphanReaped(Pid(11), DONE)]);
        let notes = driver.signal(TERM).wait(0).exit(10, status).notes();
        assert_eq!(
            notes[0],
            LogEvent::ServiceEnded {
                id: ServiceId(0),
                status,
                was_stopped,
                was_sent_kill: false,
                restart_in: None,
                is_final: false
            }
        );
    }
}

#[test]
fn pending_input_puts_a_stop_off_until_it_is_read_or_for_half_the_timeout() {
    let config = with_service(|service| {
        service.shutdown_timeout = crate::config::ShutdownTimeout::After(ms(6000));
    });
    for is_read in [true, false] {
        let mut driver = Driver::new(&config);
        driver.tell(Event::InputPending([ServiceId(0)].into())).signal(TERM).settle();
        assert_eq!(driver.exit(20, DONE).sent_within(1000), []);
        if is_read {
            assert_eq!(driver.tell(Event::InputPending([].into())).sent(), [(10, TERM)]);
        } else {
            assert_eq!(driver.sent_within(2000), [(3000, 10, TERM)]);
        }
    }
}
