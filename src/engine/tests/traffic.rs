//! Telling a request from an idle connection.

use super::shapes::{connection, idle, with_tcp};
use crate::engine::traffic::in_flight::is_in_flight;
use crate::types::{Socket, SocketState, TcpInfo};
use std::time::Duration;

fn is_in_flight_with(socket: Socket, change: impl FnOnce(&mut TcpInfo)) -> bool {
    is_in_flight(&with_tcp(socket, change))
}

#[test]
fn a_request_is_in_flight_when_it_is_queued_or_the_client_spoke_last() {
    assert!(is_in_flight(&connection(1, 9)) && !is_in_flight(&idle()));
    assert!(is_in_flight(&Socket { inode: 0, ..idle() }));
    assert!(is_in_flight(&Socket { unread: 1, ..idle() }));
    assert!(is_in_flight(&Socket { tcp_info: None, ..idle() }));
    assert!(is_in_flight_with(idle(), |tcp_info| tcp_info.bytes_unsent = 1));
    let closed = |state, unread| Socket { state, unread, ..idle() };
    assert!(!is_in_flight(&closed(SocketState::CloseWait, 1)));
    assert!(!is_in_flight(&closed(SocketState::FinAcked, 5)));
    assert!(
        !is_in_flight_with(closed(SocketState::FinSent, 0), |tcp_info| tcp_info.bytes_unsent = 1)
    );
    assert!(
        is_in_flight_with(closed(SocketState::FinSent, 0), |tcp_info| tcp_info.bytes_unsent = 2)
    );
}

#[test]
fn a_silent_connection_has_a_second_to_speak() {
    let silent = |age, sent| {
        is_in_flight_with(connection(age, age), |info| {
            info.segments_received = 0;
            info.segments_sent = sent;
        })
    };
    assert_eq!([silent(999, 0), silent(1000, 0), silent(0, 1)], [true, false, false]);
}

#[test]
fn a_tie_counts_unless_something_shows_it_to_be_a_reply() {
    let tie = |age, received, sent| {
        is_in_flight_with(connection(age, age), |info| {
            info.segments_received = received;
            info.segments_sent = sent;
        })
    };
    assert!(tie(5000, 5, 4) && tie(5000, 1, 0) && tie(5000, 5, 5) && !tie(0, 1, 2));
    let after_handshake = |gap: u64| {
        is_in_flight_with(connection(50 + gap, 50), |info| {
            info.segments_received = 3;
            info.segments_sent = 2;
        })
    };
    assert!(after_handshake(4) && !after_handshake(5));
    let acknowledged = |info: &mut TcpInfo| info.since_acknowledged = Duration::from_millis(10);
    assert!(!is_in_flight_with(connection(50, 50), acknowledged));
}
