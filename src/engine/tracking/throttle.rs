//! When to scan.
//!
//! The kernel sends no signal when it reparents a grandchild's orphan to lameduck, so a stop has to
//! poll. A scan costs time for every process, so scans are rationed.

use crate::types::Time;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After a scan comes a rest of this many times its cost, which keeps scans to a tenth of the time.
const REST_FACTOR: u32 = 9;
const MAX_REST: Duration = Duration::from_millis(500);

/// How much a scan is needed, beyond those that are due at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    None,
    AfterExits,
    /// After exits, and now and then besides.
    Polling,
}

#[derive(Debug, Default)]
pub struct ScanThrottle {
    last: Time,
    rest: Duration,
    is_stale: bool,
}

impl ScanThrottle {
    pub fn due(&self, need: Need) -> Option<Time> {
        match need {
            Need::None => None,
            Need::AfterExits | Need::Polling if self.is_stale => Some(self.last + self.rest),
            Need::AfterExits => None,
            Need::Polling => Some(self.last + self.rest.max(POLL_INTERVAL)),
        }
    }

    pub fn on_exit(&mut self) {
        self.is_stale = true;
    }

    pub fn skip_rest(&mut self) {
        self.rest = Duration::ZERO;
    }

    pub fn on_scan(&mut self, cost: Duration, now: Time) {
        self.last = now;
        self.rest = (cost * REST_FACTOR).min(MAX_REST.max(cost));
        self.is_stale = false;
    }
}
