//! A timeout that the user wrote runs from the signal, and postpones a known program's follow-up.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Budget, Phase, ServiceSpec, ShutdownTimeout};
use crate::engine::*;
use crate::types::Process;

const TEN_SECONDS: ShutdownTimeout = ShutdownTimeout::After(Duration::from_secs(10));

/// One service in Docker, with no command.
fn service(shutdown_timeout: ShutdownTimeout) -> Config {
    let spec =
        ServiceSpec { argv: vec!["x".into()], shutdown_timeout, ..ServiceSpec::named("x".into()) };
    Config { services: vec![spec], ..in_docker() }
}

/// The first signals that go out while a request stays in flight.
fn sent_when_busy(config: &Config, process: Process) -> Vec<(u64, i32, Signal)> {
    let mut driver = stopping(config, [process]);
    driver.connections = Some(vec![busy()]);
    driver.sent_within(90_000).into_iter().take(2).collect()
}

#[test]
fn a_timeout_begins_when_the_held_signal_goes_out() {
    for timeout in [TEN_SECONDS, ShutdownTimeout::ByDefault(ms(10_000))] {
        let sent = sent_when_busy(&service(timeout), server(10, 1));
        assert_eq!(sent, [(2000, 10, TERM), (12_000, -10, KILL)]);
    }
    let sent = sent_when_busy(&service(TEN_SECONDS), listening(known(10, 1, "envoy")));
    assert_eq!(sent, [(5000, 10, TERM), (15_000, -10, KILL)]);

    let mut config = lone();
    config.services[0].shutdown_timeout = TEN_SECONDS;
    assert_eq!(sent_when_busy(&config, server(10, 1)), [(3000, 10, TERM), (13_000, -10, KILL)]);
}

#[test]
fn a_timeout_begins_with_the_held_signal_behind_a_shell_that_was_signalled_first() {
    let mut driver = stopping(&service(TEN_SECONDS), [named(10, 1, "sh"), server(11, 10)]);
    driver.connections = Some(vec![busy()]);
    let sent = driver.wait(0).exit(10, DIED).sent_within(20_000);
    assert_eq!(sent[..2], [(2000, 11, TERM), (12_000, -10, KILL)]);
}

#[test]
fn the_default_deadlines_do_not_move() {
    for config in [in_docker(), service(ShutdownTimeout::Shared)] {
        assert_eq!(sent_when_busy(&config, server(10, 1)), [(2000, 10, TERM), (25_000, -10, KILL)]);
    }
}

#[test]
fn the_budget_has_room_for_the_longest_hold() {
    let total = |config: &Config| Budget::new(&config.options, &config.services).total().unwrap();
    assert_eq!([total(&service(TEN_SECONDS)), total(&lone())], [ms(16_000), ms(26_000)]);
    let with_grace = service(TEN_SECONDS).with(|options| options.grace = Some(ms(11_000)));
    assert_eq!(total(&with_grace), ms(11_000));
}

#[test]
fn under_a_grace_a_timeout_moves_only_into_time_that_no_later_service_needs() {
    let killed_at = |grace, has_later_service: bool| {
        let mut config = service(TEN_SECONDS).with(|options| options.grace = Some(ms(grace)));
        let mut processes = vec![server(10, 1)];
        if has_later_service {
            let later = service(ShutdownTimeout::Shared).services.remove(0);
            config.services.insert(0, ServiceSpec { phase: Phase::Numbered(-1), ..later });
            processes = vec![process(10, 1, 10), listening(catching(TERM, process(20, 1, 20)))];
        }
        let mut driver = stopping(&config, processes);
        driver.connections = Some(vec![busy()]);
        driver.times(grace, |action| matches!(action, Action::Send(_, KILL)))[0]
    };
    assert_eq!(
        [11_000, 12_000, 30_000].map(|grace| killed_at(grace, false)),
        [10_000, 11_000, 12_000]
    );
    assert_eq!([12_000, 13_000].map(|grace| killed_at(grace, true)), [10_000, 11_000]);
}

#[test]
fn a_hold_ends_where_the_grace_would_have_no_room_for_all_of_it() {
    for timeout in [TEN_SECONDS, ShutdownTimeout::ByDefault(ms(10_000))] {
        for (grace, hold) in [(11_000, 0), (11_500, 500)] {
            let config = service(timeout).with(|options| options.grace = Some(ms(grace)));
            for process in [server(10, 1), listening(known(10, 1, "envoy"))] {
                let sent = sent_when_busy(&config, process);
                assert_eq!(sent, [(hold, 10, TERM), (hold + 10_000, -10, KILL)]);
            }
        }
    }
}

#[test]
fn the_follow_up_waits_for_the_last_call() {
    let follow_up = |timeout, line| {
        let sent = sent_when_busy(&service(timeout), listening(known(10, 1, line)));
        // The time is in tenths of a second.
        sent.get(1).map(|&(at, _, signal)| (at / 100, signal))
    };
    let minute = ShutdownTimeout::After(ms(60_000));
    assert_eq!(follow_up(minute, "postgres"), Some((580, Signal::INT)));
    assert_eq!(follow_up(minute, "nginx"), Some((580, TERM)));
    assert_eq!(follow_up(ShutdownTimeout::Never, "postgres"), None);
    for unwritten in [ShutdownTimeout::Shared, ShutdownTimeout::ByDefault(ms(60_000))] {
        assert_eq!(follow_up(unwritten, "postgres"), Some((90, Signal::INT)));
    }
}
