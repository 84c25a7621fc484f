//! Waiting for the traffic to go.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::Restart;
use crate::engine::*;
use crate::types::{Address, Coverage, Socket, SocketState};

fn drained() -> Config {
    let mut config = lone();
    config.services[0].drain = Some(config.options.drain_timeout);
    config
}

fn with_port() -> Config {
    lone().with(|options| options.drain_ports = vec![80])
}

#[test]
fn the_signal_goes_out_on_the_first_scan_with_no_request_in_flight() {
    let config = drained();
    let elsewhere = Socket { address: Address::Tcp { ip: 1, port: 81 }, ..numbered(3, busy()) };
    let mut driver = serving(&config, [numbered(1, busy()), numbered(2, idle()), elsewhere]);
    let scans = driver.scans_within(30);
    assert!(matches!(scans[..], [(0, Scan { depth: Depth::Full, .. })]), "{scans:?}");
    driver.connections.as_mut().unwrap()[0] = numbered(1, idle());
    let is_scan_or_signal =
        |action: &Action| matches!(action, Action::Scan(_) | Action::Send(_, TERM));
    let times = driver.times(20, is_scan_or_signal);
    assert!(matches!(times[..], [scan @ 30..=50, signal] if scan == signal), "{times:?}");
}

#[test]
fn a_drain_that_runs_out_says_what_is_left_and_nothing_is_held_after_it() {
    let config = drained();
    let mut driver = stopping(&config, [listening(job(10, 1))]);
    driver.connections = Some(vec![busy()]);
    assert_eq!(
        driver.times_logged(10_000, LogEvent::DrainRanOut { open: 0, in_flight: 1 }),
        [10_000]
    );
    assert_eq!(driver.sent_within(10_000), []);
    let mut driver = stopping(&config, [listening(job(10, 1))]);
    driver.connections = Some(vec![busy()]);
    assert_eq!(driver.sent_within(20_000), [(10_000, 10, TERM)]);
}

#[test]
fn a_drained_port_waits_for_every_client_that_may_expect_something() {
    let config = with_port();
    // An inode of 0 means that the server no longer has the socket open.
    for (state, inode, asked_at) in [
        (SocketState::Established, 9, 10_000),
        (SocketState::FinSent, 0, 10_000),
        (SocketState::FinAcked, 9, 10_000),
        (SocketState::FinAcked, 0, 0),
        (SocketState::Listening, 9, 0),
    ] {
        let mut driver = serving(&config, [Socket { state, inode, ..idle() }]);
        assert_eq!(driver.sent_within(10_000), [(asked_at, 10, TERM)], "{state:?}");
    }
    let mut driver = serving(&config, [idle()]);
    let (_, scan) = driver.scans_within(30).remove(0);
    assert_eq!(scan.ports, [80]);
    driver.connections = Some(Vec::new());
    assert_sent(driver.sent_within(20), &[(30..=50, 10, TERM)]);
}

#[test]
fn what_cannot_be_seen_is_not_taken_for_quiet() {
    let config = drained();
    let mut driver = serving(&config, []);
    driver.connections = None;
    assert_eq!(driver.times_logged(10_000, LogEvent::DrainRanOutUncounted), [10_000]);

    let mut driver = serving(&config, []);
    driver.coverage = Coverage::Partial;
    assert_eq!(driver.sent_within(100), [(20, 10, TERM)]);

    let mut driver = serving(&config, [busy()]);
    driver.coverage = Coverage::NoProc;
    driver.processes = Vec::new();
    assert_eq!(driver.sent_within(10_000), [(10_000, 10, TERM)]);
}

#[test]
fn a_drain_with_nothing_to_watch_says_so_once() {
    let warnings = |driver: &mut Driver| {
        driver.within(10_000, |action| match *action {
            Action::Log(LogEvent::NothingListens(whose)) => Some(whose),
            _ => None,
        })
    };
    let drained = drained();
    let with_port = with_port();
    assert_eq!(warnings(&mut stopping(&drained, [job(10, 1)])), [(0, Some(ServiceId(0)))]);
    assert_eq!(warnings(&mut serving(&drained, [])), []);
    assert_eq!(warnings(&mut serving(&with_port, [])), [(0, None)]);
    assert_eq!(warnings(&mut serving(&with_port, [idle()])), []);
    let mut unknown = serving(&with_port, []);
    unknown.connections = None;
    assert_eq!(warnings(&mut unknown), []);
    let mut no_proc = stopping(&drained, []);
    no_proc.coverage = Coverage::NoProc;
    assert_eq!(warnings(&mut no_proc), []);
    let both = drained.clone().with(|options| options.drain_ports = vec![81]);
    assert_eq!(warnings(&mut serving(&both, [busy()])), [(0, None)]);
}

#[test]
fn a_service_is_drained_in_its_own_turn_unless_it_has_ended() {
    let config = with_service(|service| service.drain = Some(TimeLimit::given(ms(3000))));
    let in_turn = || {
        let mut driver = serving(&config, [busy()]);
        driver.processes.push(process(20, 1, 20));
        assert_eq!(driver.sent_within(1000), [(0, 20, TERM)]);
        driver
    };
    assert_eq!(in_turn().exit(20, DONE).sent_within(5000), [(4000, 10, TERM)]);
    let notes = in_turn().exit(10, DONE).exit(20, DONE).notes();
    assert!(!notes.contains(&LogEvent::Draining(ServiceId(0), ms(3000))));

    let mut driver = in_turn();
    driver.exit(20, DONE).wait(2000).signal(TERM);
    let is_run_out = |action: &Action| {
        matches!(action, Action::Log(LogEvent::DrainRanOut { .. } | LogEvent::DrainRanOutUncounted))
    };
    assert_eq!(driver.times(1500, is_run_out), NEVER);
}

#[test]
fn a_crash_ends_that_services_drain_and_no_other() {
    let mut config = with_service(|service| {
        service.drain = Some(TimeLimit::given(ms(3000)));
        service.restart = Restart::Always;
    });
    config.services.insert(0, config.services[0].clone());
    config.services[1].name = "other".into();
    let mut driver = Driver::new(&config);
    driver.processes[1] = listening(catching(TERM, process(20, 1, 20)));
    driver.processes.push(server(11, 10));
    driver.connections = Some(vec![busy()]);
    let names = vec!["service".into(), "other".into()];
    let restart = crate::control::protocol::Command::Restart { names, rolling: true };
    driver.tell(Event::Command(RequestId(1), restart)).wait(100).exit(10, ExitStatus::Exited(1));
    assert_eq!(
        driver.sent_within(25_000)[..3],
        [(100, 11, TERM), (3000, 20, TERM), (25_100, -10, Signal::KILL)]
    );
}

#[test]
fn the_commands_end_cuts_its_drain_short() {
    let config = with_port();
    let mut driver = serving(&config, [idle()]);
    assert_eq!(driver.wait(100).exit(10, DONE).ending(), Some((Outcome::Clean, 0)));
}

fn next_scan_at(driver: &mut Driver) -> u64 {
    for _ in 0..1000 {
        if let Some(&(at, _)) = driver.scans_within(1).first() {
            return at;
        }
    }
    panic!("no scan in a second");
}

#[test]
fn a_costly_scan_is_followed_by_a_rest_that_only_one_slow_request_cuts_short() {
    let config = drained();
    // Each request ends `length` ms after the scan that found it. A 12 ms scan earns a 320 ms rest.
    let gaps = |lengths: &[u64]| {
        let mut driver = serving(&config, [numbered(0, busy())]);
        driver.scan_cost = ms(12);
        let mut last_scan_at = 0;
        let mut gaps = Vec::new();
        for (cookie, &length) in (1..).zip(lengths) {
            driver.wait(length).connections = Some(vec![numbered(cookie, busy())]);
            let at = next_scan_at(&mut driver);
            gaps.push(at - last_scan_at);
            last_scan_at = at;
        }
        gaps
    };
    assert_eq!(gaps(&[10, 60]), [320, 320]);
    let slow = gaps(&[10, 100, 100]);
    assert!(matches!(slow[..], [320, 100..=110, 320]), "{slow:?}");
}
