//! The waits that end before Docker's SIGKILL, and the deadline that services share.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Phase, PlatformLimit, ServiceSpec, ShutdownTimeout};
use crate::engine::*;

const QUIT: Signal = Signal::QUIT;

#[test]
fn a_held_signal_goes_out_at_the_early_call_unless_the_limit_is_known() {
    let held_until = |config: &Config| {
        let mut driver = stopping(config, [listening(job(10, 1))]);
        driver.connections = Some(vec![busy()]);
        driver.first_signal_at(20_000)
    };
    assert_eq!([held_until(&in_docker()), held_until(&lone())], [8000, 12_500]);
    assert_eq!(held_until(&in_docker().with(|options| options.pre_stop_delay = ms(7000))), 10_000);
}

#[test]
fn the_follow_up_waits_a_second_at_most_for_an_instant_with_no_request() {
    let after = |line: &str, connection| {
        let mut driver = stopping(&in_docker(), [listening(known(10, 1, line))]);
        driver.connections = Some(vec![connection]);
        let (at, _, signal) = driver.sent_within(20_000)[1];
        let ending = driver.exit(10, DONE).result_within(100);
        // The time is in tenths of a second.
        (at / 100, signal, ending.outcome, ending.dropped.count)
    };
    assert_eq!(after("nginx", busy()), (90, TERM, Outcome::Incomplete, 1));
    // nginx has closed its idle connections by the early call, so any that is left is a stream.
    assert_eq!(after("nginx", connection(9000, 5000)), (80, TERM, Outcome::Incomplete, 1));
    assert_eq!(after("haproxy", connection(9000, 5000)), (80, TERM, Outcome::Clean, 0));
}

#[test]
fn a_follow_up_at_the_last_call_is_a_timeout_only_for_a_job_runner() {
    let after = |config: &Config, line: &str| {
        let mut driver = stopping(config, [known(10, 1, line)]);
        assert_eq!(driver.sent_within(24_000), [(0, 10, QUIT), (23_000, 10, TERM)]);
        driver.exit(10, DONE).ending().unwrap()
    };
    assert_eq!(after(&lone(), "nginx"), (Outcome::Clean, 0));
    assert_eq!(after(&in_docker(), "resque"), (Outcome::TimedOut, 137));
}

#[test]
fn what_waits_its_turn_is_signalled_if_it_handles_the_signal_and_the_main_process_has_ended() {
    let graceful = |pid, parent| catching(TERM, job(pid, parent));
    let processes = [
        named(10, 1, "sh"),
        background(graceful(11, 10)),
        background(job(12, 10)),
        server(13, 10),
        graceful(14, 13),
    ];
    let mut driver = stopping(&in_docker(), processes);
    assert_eq!(
        driver.wait(0).exit(10, DIED).sent_within(20_000),
        [(0, 13, TERM), (8000, 11, TERM)]
    );

    let mut driver = stopping(
        &in_docker(),
        [named(10, 1, "cron"), named(11, 10, "CRON"), trap(12, 11), named(13, 12, "sleep 99")],
    );
    driver.processes[1].name = "cron".into();
    let sent = driver.wait(0).exit(10, DIED).sent_within(20_000);
    assert_sent(sent, &[(8000..=8000, 12, TERM), (soon_after(8000), 13, TERM)]);

    let mut driver = stopping(&in_docker(), [trap(10, 1), background(graceful(11, 10))]);
    assert_eq!(driver.sent_within(20_000), [(0, 10, TERM)]);
}

#[test]
fn the_log_names_who_is_left_once() {
    let is_early_call = |action: &Action| match action {
        Action::Log(LogEvent::EarlyCall(left)) => left.count == 1,
        _ => false,
    };
    assert_eq!(stopping(&in_docker(), [server(10, 1)]).times(20_000, is_early_call), [8000]);
    assert_eq!(stopping(&lone(), [server(10, 1)]).times(24_000, is_early_call), NEVER);
}

#[test]
fn the_stop_of_one_service_has_no_early_call() {
    let config =
        with_service(|_| {}).with(|options| options.platform_limit = PlatformLimit::Assumed);
    let mut driver = running(&config, [known(10, 1, "nginx"), process(20, 1, 20)]);
    driver.tell(rolling_restart("service"));
    assert_eq!(driver.sent_within(20_000), [(0, 10, QUIT)]);
}

/// A database (pid 10), and in the next phase a front end (pid 20) that never ends.
fn sent_to_two_phases(change: impl FnOnce(&mut Config)) -> Vec<(u64, i32, Signal)> {
    let service = |phase| ServiceSpec {
        argv: vec!["x".into()],
        phase: Phase::Numbered(phase),
        ..ServiceSpec::named(phase.to_string())
    };
    let mut config = Config { services: vec![service(0), service(1)], ..lone() };
    change(&mut config);
    let hung = |pid| catching(TERM, process(pid, 1, pid));
    let sent = stopping(&config, [hung(10), hung(20)]).sent_within(40_000);
    sent.into_iter().filter(|&(_, target, _)| target > 0 || target == -10).take(3).collect()
}

#[test]
fn a_hung_service_costs_the_next_neither_its_turn_nor_its_time() {
    let expect = |turn, kill| [(0, 20, TERM), (turn, 10, TERM), (kill, -10, KILL)];
    assert_eq!(sent_to_two_phases(|_| {}), expect(18_750, 25_000));
    assert_eq!(
        sent_to_two_phases(|config| config.options.platform_limit = PlatformLimit::Assumed),
        expect(8000, 25_000)
    );
    assert_eq!(
        sent_to_two_phases(|config| config.options.grace = Some(ms(10_000)))[1],
        (6750, 10, TERM)
    );
}

#[test]
fn a_services_own_timeout_holds_the_next_back_and_that_still_has_five_seconds() {
    let mut config = with_service(|service| service.shutdown_timeout = ShutdownTimeout::Shared);
    config.options.platform_limit = PlatformLimit::Assumed;
    config.services.insert(
        1,
        ServiceSpec {
            phase: Phase::Numbered(1),
            shutdown_timeout: ShutdownTimeout::After(ms(30_000)),
            ..config.services[0].clone()
        },
    );
    let mut driver = stopping(
        &config,
        [
            catching(TERM, process(10, 1, 10)),
            catching(TERM, process(20, 1, 20)),
            process(30, 1, 30),
        ],
    );
    assert_eq!(driver.wait(0).exit(30, DONE).sent_within(24_000), [(0, 20, TERM)]);
    driver.exit(20, DONE);
    assert_eq!(driver.sent_within(5000)[..2], [(24_000, 10, TERM), (29_000, -10, KILL)]);
}
