//! How long a server that catches the signal is held.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Phase, ShutdownTimeout};
use crate::engine::*;
use crate::types::{Process, Socket};

fn held_for(config: &Config, server: Process, connection: Socket) -> u64 {
    let mut driver = stopping(config, [server]);
    driver.connections = Some(vec![connection]);
    driver.first_signal_at(20_000)
}

fn on_fly() -> Config {
    lone().with(|options| options.short_platform_limit = Some(ms(5000)))
}

#[test]
fn a_hold_lasts_for_a_fifth_of_the_limit_and_three_seconds_at_most() {
    let held = |config: &Config| held_for(config, server(10, 1), busy());
    assert_eq!([held(&on_fly()), held(&in_docker()), held(&lone())], [1000, 2000, 3000]);
    assert_eq!(held_for(&in_docker(), listening(known(10, 1, "mariadbd")), busy()), 2000);
}

#[test]
fn under_a_grace_the_margin_comes_out_of_the_hold_and_not_out_of_the_work() {
    for (grace, hold, work) in [
        (3000, 0, 2000),
        (5000, 0, 4000),
        (10_000, 1000, 8000),
        (12_000, 1400, 9600),
        (30_000, 2000, 27_000),
    ] {
        for phase in [Phase::Command, Phase::Numbered(0)] {
            let mut config = on_fly().with(|options| options.grace = Some(ms(grace)));
            config.services[0].shutdown_timeout = ShutdownTimeout::Shared;
            config.services[0].phase = phase;
            let sent = serving(&config, [busy()]).sent_within(grace);
            assert_eq!(sent[..2], [(hold, 10, TERM), (hold + work, -10, KILL)]);
        }
    }
}

#[test]
fn a_written_timeout_does_not_lengthen_the_hold() {
    let mut config = in_docker();
    config.services[0].shutdown_timeout = ShutdownTimeout::After(ms(60_000));
    assert_eq!(held_for(&config, server(10, 1), busy()), 2000);
    assert_eq!(held_for(&config, listening(job(10, 1)), busy()), 8000);
}

#[test]
fn a_service_that_is_stopped_alone_has_no_limit_to_fit_in() {
    let config = with_service(|_| {}).with(under_docker);
    let mut driver = running(&config, [server(10, 1), process(20, 1, 20)]);
    driver.connections = Some(vec![busy()]);
    driver.tell(rolling_restart("service"));
    assert_eq!(driver.sent_within(20_000), [(3000, 10, TERM)]);
}

#[test]
fn there_is_no_hold_for_a_request_that_is_over_ten_seconds_old() {
    let held = |server: Process, age| held_for(&in_docker(), server, connection(age, 60_000));
    assert_eq!([held(server(10, 1), 10_000), held(server(10, 1), 10_001)], [2000, 0]);
    // These two servers lose nothing by waiting.
    assert_eq!(held(listening(job(10, 1)), 50_000), 8000);
    assert_eq!(held(listening(known(10, 1, "php-fpm")), 50_000), 8000);
}

#[test]
fn an_old_request_does_not_prolong_the_hold_for_a_young_one() {
    let old = numbered(1, connection(20_000, 60_000));
    let mut driver = serving(&in_docker(), [old.clone(), numbered(2, busy())]);
    driver.wait(500).connections = Some(vec![old]);
    assert_sent(driver.sent_within(5000), &[(500..=600, 10, TERM)]);
}

#[test]
fn a_wrapper_and_its_server_do_not_both_wait_for_one_stream() {
    let mut driver = stopping(&in_docker(), [known(10, 1, "npm start"), server(11, 10)]);
    driver.connections = Some(vec![streaming(10)]);
    driver.wait(1000).connections = Some(vec![streaming(20)]);
    assert_eq!(driver.sent_within(1000), [(2000, 10, TERM)]);
    assert_sent(driver.exit(10, DIED).sent_within(5000), &[(soon_after(2000), 11, TERM)]);
}
