//! Replies that are streamed with pauses.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::engine::traffic::in_flight::may_be_streaming;
use crate::engine::*;
use crate::types::{Socket, SocketState, TcpInfo};

/// What these tests compare of a run's result.
#[derive(Debug, PartialEq)]
struct Summary {
    outcome: Outcome,
    code: u8,
    dropped: usize,
}

impl Summary {
    fn of(result: &RunResult) -> Self {
        Self { outcome: result.outcome, code: result.code, dropped: result.dropped.count }
    }
}

const CLEAN: Summary = Summary { outcome: Outcome::Clean, code: 0, dropped: 0 };
const CUT: Summary = Summary { outcome: Outcome::Incomplete, code: 0, dropped: 1 };

fn drained() -> Config {
    let mut config = in_docker().with(|options| options.drain_timeout = TimeLimit::given(ms(5000)));
    config.services[0].drain = Some(config.options.drain_timeout);
    config
}

/// The kernel's final report on a stream that the server closed `pause` ms after its last byte.
fn final_info(segments: u32, pause: u64) -> TcpInfo {
    let mut last = streaming(segments).tcp_info.unwrap();
    last.round_trip = ms(80);
    last.since_acknowledged = ms(30);
    // The close took one round trip to be acknowledged, and the report came 30 ms after that.
    last.since_sent = ms(pause + 80 + 30);
    last.since_received = last.since_sent + ms(3000);
    last
}

fn closed(segments: u32, pause: u64) -> Event {
    Event::SocketClosed(final_info(segments, pause))
}

/// A download whose client has read nothing for two seconds.
fn stalled(state: SocketState) -> Socket {
    with_tcp(Socket { state, ..connection(3000, 2000) }, |info| info.bytes_unsent = 100_000)
}

/// A server whose stream sends once more, half a second into the stop.
fn flowing(config: &Config) -> Driver {
    let mut driver = serving(config, [streaming(10)]);
    driver.wait(500).connections = Some(vec![streaming(11)]);
    driver
}

fn result(driver: &mut Driver, status: ExitStatus) -> Summary {
    driver.connections = Some(Vec::new());
    let ending = driver.exit(10, status).result_within(100);
    Summary::of(&ending)
}

#[test]
fn the_server_sent_within_a_second_and_over_half_a_second_after_the_client() {
    let streams = |received, sent| may_be_streaming(&connection(received, sent));
    assert!(streams(501, 0) && streams(60_000, 999));
    assert!(!streams(500, 0) && !streams(1400, 900) && !streams(60_000, 1000));
    assert!(!may_be_streaming(&Socket { state: SocketState::FinAcked, ..streaming(1) }));
    assert!(!may_be_streaming(&streaming(0)));
}

#[test]
fn drains_and_holds_wait_until_a_stream_falls_silent() {
    for (config, server) in [
        (drained(), server(10, 1)),
        (in_docker(), server(10, 1)),
        (in_docker(), listening(job(10, 1))),
    ] {
        // The age of a stream's request does not matter.
        let mut driver = stopping(&config, [server]);
        driver.connections = Some(vec![connection(60_000, 100)]);
        assert_eq!(driver.sent_within(1500), []);
        driver.connections = Some(vec![connection(61_000, 1000)]);
        assert_sent(driver.sent_within(100), &[(1500..=1550, 10, TERM)]);
        assert_eq!(result(&mut driver, DIED), CLEAN);
    }
}

#[test]
fn a_stream_that_outlasts_the_wait_is_cut_and_the_code_stays() {
    for (config, signal_at) in [(drained(), 5000), (in_docker(), 2000)] {
        for status in [DONE, DIED] {
            let mut driver = flowing(&config);
            assert_eq!(driver.sent_within(signal_at - 500), [(signal_at, 10, TERM)]);
            assert_eq!(result(driver.tell(closed(12, 0)), status), CUT);
        }
        assert_eq!(result(flowing(&config).wait(signal_at), DIED), CUT, "with no last word");
    }
}

#[test]
fn a_stream_that_has_not_sent_again_was_a_slow_reply() {
    let mut driver = serving(&in_docker(), [streaming(10)]);
    assert_eq!(result(driver.wait(2000).tell(closed(10, 300)), DIED), CLEAN);
    assert_eq!(result(serving(&in_docker(), [streaming(10)]).wait(2000), DIED), CLEAN);
}

#[test]
fn a_stream_that_ends_before_the_signal_is_not_cut() {
    for config in [drained(), in_docker()] {
        let mut driver = flowing(&config);
        driver.wait(500).tell(closed(12, 300)).connections = Some(Vec::new());
        assert_eq!(result(driver.wait(100), DIED), CLEAN);
    }
}

#[test]
fn after_the_signal_a_stream_is_cut_if_it_ends_in_a_pause() {
    let ends =
        |pause| result(flowing(&in_docker()).wait(4000).tell(closed(12, pause)).wait(1000), DONE);
    assert_eq!([ends(49), ends(50), ends(999), ends(1000)], [CLEAN, CUT, CUT, CLEAN]);
}

#[test]
fn a_stream_that_ends_with_its_server_is_cut_however_fast_it_was() {
    let runs_on =
        |time| result(flowing(&in_docker()).wait(4000).tell(closed(12, 0)).wait(time), DONE);
    assert_eq!([runs_on(0), runs_on(249), runs_on(251)], [CUT, CUT, CLEAN]);
}

#[test]
fn a_script_that_runs_on_does_not_stand_in_for_its_server() {
    let mut driver = stopping(&in_docker(), [trap(10, 1), server(11, 10)]);
    driver.connections = Some(vec![streaming(10)]);
    driver.wait(500).connections = Some(vec![streaming(11)]);
    driver.wait(4000).processes.pop();
    driver.connections = Some(Vec::new());
    assert_eq!(result(driver.tell(closed(12, 0)).wait(1000), DONE), CUT);
}

#[test]
fn a_stream_that_falls_silent_at_the_signal_is_cut_however_late_it_is_closed() {
    assert_eq!(result(flowing(&in_docker()).wait(4000).tell(closed(12, 2300)), DONE), CUT);
}

#[test]
fn a_client_that_hangs_up_first_has_lost_nothing() {
    let ends = |left: Vec<Socket>| {
        let mut last = final_info(12, 0);
        last.bytes_received += 1;
        let mut driver = flowing(&in_docker());
        driver.wait(4000).connections = Some(left);
        result(driver.tell(Event::SocketClosed(last)).wait(0), DONE)
    };
    let time_wait = Socket { state: SocketState::FinAcked, ..streaming(12) };
    assert_eq!([ends(Vec::new()), ends(vec![time_wait])], [CLEAN, CUT]);
}

#[test]
fn a_client_that_answers_the_close_has_not_asked_anew() {
    // The kernel counts the segment of a TLS alert, but a closed socket does not take its bytes.
    let mut last = final_info(12, 0);
    last.segments_received += 1;
    assert_eq!(result(flowing(&in_docker()).wait(4000).tell(Event::SocketClosed(last)), DONE), CUT);
}

#[test]
fn a_download_with_data_still_unsent_at_the_end_is_cut() {
    for config in [drained(), in_docker()] {
        // The server may have closed the connection before the signal.
        for state in [SocketState::Established, SocketState::FinSent] {
            let mut driver = serving(&config, [stalled(state)]);
            driver.wait(6000).connections = Some(vec![stalled(SocketState::FinSent)]);
            let ending = driver.exit(10, DIED).result_within(100);
            assert_eq!(Summary::of(&ending), CUT);
        }
    }
}

#[test]
fn a_download_that_is_delivered_is_cut_only_if_the_signal_closed_it() {
    let closed_at = |at| {
        let mut driver = serving(&in_docker(), [stalled(SocketState::Established)]);
        driver.wait(at).connections = Some(vec![stalled(SocketState::FinSent)]);
        driver.wait(5000 - at).connections = Some(Vec::new());
        result(driver.tell(closed(50, 0)).wait(1000), DONE)
    };
    assert_eq!([closed_at(1000), closed_at(2100), closed_at(3000)], [CLEAN, CUT, CLEAN]);
}

#[test]
fn a_large_reply_that_is_soon_over_is_no_download() {
    let mut driver = stopping(&in_docker(), [listening(known(10, 1, "nginx"))]);
    driver.connections = Some(vec![with_tcp(idle(), |info| info.bytes_unsent = 100_000)]);
    let mut last = final_info(50, 0);
    last.since_received = last.since_sent + ms(100);
    assert_eq!(result(driver.wait(100).tell(Event::SocketClosed(last)), DONE), CLEAN);
}

#[test]
fn a_client_that_leaves_has_lost_nothing() {
    let mut driver = flowing(&in_docker());
    let left = Socket { state: SocketState::CloseWait, ..streaming(11) };
    driver.wait(4000).connections = Some(vec![left]);
    assert_eq!(result(driver.wait(100).tell(closed(11, 300)), DONE), CLEAN);
}

#[test]
fn a_drain_sees_a_request_become_a_stream() {
    let mut with_port = lone().with(|options| options.drain_ports = vec![80]);
    with_port.options.drain_timeout = TimeLimit::given(ms(5000));
    with_port.options.strategy = crate::config::Strategy::SingleChild;
    for config in [drained(), with_port] {
        let mut driver = serving(&config, [busy()]);
        driver.wait(1000).connections = Some(vec![streaming(10)]);
        driver.wait(1000).connections = Some(vec![streaming(11)]);
        assert_eq!(result(driver.wait(3000).tell(closed(11, 0)), DIED), CUT);
    }
}

#[test]
fn a_follow_up_does_not_count_a_stream_twice() {
    let mut driver = stopping(&in_docker(), [listening(known(10, 1, "nginx"))]);
    driver.connections = Some(vec![streaming(10)]);
    driver.wait(500).connections = Some(vec![streaming(11)]);
    assert_eq!(result(driver.wait(9000).tell(closed(12, 300)), DONE), CUT);
}
