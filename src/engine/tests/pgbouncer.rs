//! PgBouncer, whose SIGTERM changed its meaning in version 1.23.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::engine::*;
use crate::types::{Process, Socket};

const INT: Signal = Signal::INT;

/// PgBouncer before 1.23.
fn old() -> Process {
    listening(catching(TERM, catching(INT, named(10, 1, "pgbouncer"))))
}

/// PgBouncer from 1.23 on, which also catches SIGQUIT.
fn new() -> Process {
    catching(Signal::QUIT, old())
}

#[test]
fn only_one_that_is_seen_to_catch_quit_gets_term() {
    let mut unknown = new();
    unknown.details.caught = None;
    let sent = [new(), old(), unknown].map(|process| stopping(&in_docker(), [process]).sent());
    assert_eq!(sent, [[(10, TERM)], [(10, INT)], [(10, INT)]]);
}

#[test]
fn int_follows_at_the_early_call_since_a_silent_client_may_be_in_a_transaction() {
    let after = |client: Socket| {
        let mut driver = stopping(&in_docker(), [new()]);
        driver.connections = Some(vec![client]);
        let (at, _, signal) = driver.sent_within(20_000)[1];
        let ending = driver.exit(10, DONE).result_within(100);
        // The time is in tenths of a second.
        (at / 100, signal, ending.outcome)
    };
    assert_eq!(after(connection(9001, 9000)), (80, INT, Outcome::Clean));
    assert_eq!(after(connection(1001, 1000)), (80, INT, Outcome::Incomplete));
    assert_eq!(after(busy()), (90, INT, Outcome::Incomplete));
}

#[test]
fn a_received_int_stands_and_what_it_drops_is_counted_once() {
    let mut driver = running(&lone(), [new()]);
    driver.connections = Some(vec![connection(1001, 1000)]);
    assert_eq!(driver.signal(INT).sent_within(24_000), [(0, 10, INT), (23_000, 10, TERM)]);
    let ending = driver.exit(10, DONE).result_within(100);
    assert_eq!((ending.outcome, ending.dropped.count), (Outcome::Incomplete, 1));
}
