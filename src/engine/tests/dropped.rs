//! Counting the requests that a stop leaves unanswered.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::engine::*;
use crate::types::{Coverage, Socket, SocketState};

fn closed(socket: &Socket) -> Event {
    Event::SocketClosed(socket.tcp_info.unwrap())
}

/// Ends the command, and returns the number of dropped requests.
fn count(driver: &mut Driver) -> usize {
    driver.connections = Some(Vec::new());
    driver.exit(10, DONE).result_within(50).dropped.count
}

#[test]
fn only_what_is_surely_a_request_can_be_cut() {
    let config = lone();
    let cut =
        |socket: Socket| count(serving(&config, [socket.clone()]).wait(0).tell(closed(&socket)));
    // Both sides spoke in one clock tick, so only the segment counts can show who spoke last.
    let tie = |requests, replies| {
        with_tcp(connection(5, 5), |info| {
            info.segments_received = requests;
            info.segments_sent = replies;
        })
    };
    for request in [busy(), Socket { unread: 1, ..idle() }, tie(4, 3), tie(4, 6)] {
        assert_eq!(cut(request.clone()), 1, "{request:?}");
    }
    let given_up = Socket { state: SocketState::CloseWait, ..busy() };
    for other in [idle(), given_up, tie(0, 0), tie(4, 4), tie(4, 5), tie(4, 12)] {
        assert_eq!(cut(other.clone()), 0, "{other:?}");
    }
}

#[test]
fn a_request_is_cut_if_its_connection_ends_with_nothing_more_sent() {
    let config = lone();
    let [first, second, third, fourth] = [1, 2, 3, 4].map(|cookie| numbered(cookie, busy()));
    let mut driver = serving(&config, [fourth.clone(), first.clone(), third.clone()]);
    assert_eq!(driver.times(0, |action| *action == Action::WatchClosedSockets), [0]);
    let dropped = Socket { state: SocketState::FinSent, ..third };
    driver.connections = Some(vec![numbered(4, idle()), first.clone(), second.clone(), dropped]);
    assert_eq!(driver.times(100, |action| *action == Action::WatchClosedSockets), NEVER);
    let answered = with_tcp(first, |info| info.segments_sent += 1);
    driver.tell(closed(&answered)).tell(closed(&second)).tell(closed(&fourth));
    assert_eq!(count(&mut driver), 2);
}

#[test]
fn the_exit_waits_a_moment_for_the_kernel_to_report_a_closed_socket() {
    let config = lone();
    // `expected` is the time of the exit and the number of dropped requests.
    for (last_state, expected) in
        [(SocketState::Established, (50, 0)), (SocketState::FinSent, (0, 1))]
    {
        let mut driver = serving(&config, [busy()]);
        driver.wait(0).connections = Some(vec![Socket { state: last_state, ..busy() }]);
        let exit = driver.exit(10, DONE).exit_within(100).unwrap();
        assert_eq!((exit.at, exit.result.dropped.count), expected);
    }
}

#[test]
fn without_proc_no_connection_is_known_to_belong_to_the_server() {
    let config = lone();
    let mut driver = serving(&config, [busy()]);
    driver.coverage = Coverage::NoProc;
    assert_eq!(driver.times(100, |action| *action == Action::WatchClosedSockets), NEVER);
}
