//! Watches for the instant when no request is in flight.
//!
//! A scan costs time for every connection. So between scans only one busy connection is rechecked,
//! which is cheap, and the next scan waits until that one has gone quiet.

use crate::engine::{Action, Context};
use crate::types::{Socket, SocketId, Time, earliest};
use std::time::Duration;

const MIN_RECHECK_INTERVAL: Duration = Duration::from_millis(2);
const MAX_RECHECK_INTERVAL: Duration = Duration::from_millis(20);
/// For connections that cannot be rechecked one by one.
const SCAN_INTERVAL: Duration = Duration::from_millis(20);
/// A scan that takes longer than this is followed by a rest, which keeps scans to 3% of the time.
const CHEAP_SCAN: Duration = Duration::from_millis(2);
const REST_FACTOR: u32 = 32;

type IsBusy = fn(&Socket) -> bool;

/// A busy connection, and the test of whether it still is.
#[derive(Debug)]
struct Watched {
    id: SocketId,
    is_busy: IsBusy,
}

#[derive(Debug, Default)]
pub struct ConnectionWatch {
    /// One busy connection for each waiter.
    watched: Vec<Watched>,
    next_recheck: Time,
    scanned_at: Time,
    rest_until: Time,
    /// One rest may be skipped, so that a single slow request is not followed by a long rest too.
    has_skipped_rest: bool,
    scan_due: Option<Time>,
}

impl ConnectionWatch {
    /// After each scan the waiters register anew.
    pub fn on_scan(&mut self, cost: Duration, now: Time) {
        *self = Self {
            watched: Vec::new(),
            next_recheck: now + MIN_RECHECK_INTERVAL,
            rest_until: now + cost.saturating_sub(CHEAP_SCAN) * REST_FACTOR,
            scanned_at: now,
            has_skipped_rest: self.has_skipped_rest,
            scan_due: None,
        };
    }

    /// Asks for a scan at the first moment when none of `sockets` may be busy any longer.
    pub fn wait_for(&mut self, sockets: &[&Socket], is_busy: IsBusy, now: Time) {
        let busy = sockets.iter().filter(|socket| is_busy(socket));
        // The youngest request is likely to end last.
        match busy.filter_map(|socket| socket.tcp_info).min_by_key(|info| info.since_received) {
            Some(info) => self.watched.push(Watched { id: info.id, is_busy }),
            None => self.scan_due = Some(self.rest_until.max(now + SCAN_INTERVAL)),
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        self.scan_due
    }

    /// The first time from `at` on that keeps the rest between scans.
    pub fn after_rest(&self, at: Time) -> Time {
        at.max(self.rest_until)
    }

    pub fn next_wake(&self) -> Option<Time> {
        let recheck = if self.watched.is_empty() { None } else { Some(self.next_recheck) };
        earliest([recheck, self.scan_due])
    }

    pub fn advance(&mut self, cx: &mut Context) {
        if cx.now >= self.next_recheck {
            let waited = cx.now.saturating_sub(self.scanned_at);
            self.next_recheck =
                cx.now + (waited / 20).clamp(MIN_RECHECK_INTERVAL, MAX_RECHECK_INTERVAL);
            for watched in &self.watched {
                cx.push(Action::Recheck(watched.id));
            }
        }
    }

    pub fn on_rechecked(&mut self, id: SocketId, socket: Option<&Socket>) {
        let before = self.watched.len();
        self.watched.retain(|watched| watched.id != id || socket.is_some_and(watched.is_busy));
        if self.watched.len() < before {
            let rest = self.rest_until - self.scanned_at;
            let was_slow = !rest.is_zero() && self.next_recheck > self.scanned_at + rest / 4;
            if was_slow && !self.has_skipped_rest {
                self.has_skipped_rest = true;
                self.scan_due = Some(self.scanned_at);
            } else {
                self.scan_due = Some(self.rest_until);
            }
        }
    }
}
