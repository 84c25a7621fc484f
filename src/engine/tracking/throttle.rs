//! When to read the process table.
//!
//! The kernel says nothing when it hands lameduck the orphan of a grandchild, so a stop has to
//! look. Looking costs time for every process, so it is rationed.

use crate::engine::event::Time;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Scans that no deadline calls for rest this many times their cost: a tenth of the time.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(500);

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
            _ if self.is_stale => Some(self.last + self.rest),
            Need::AfterExits => None,
            Need::Polling => Some(self.last + self.rest.max(POLL_INTERVAL)),
        }
    }

    pub fn on_change(&mut self) {
        self.is_stale = true;
    }

    /// For when nothing but a scan holds up the next phase.
    pub fn skip_rest(&mut self) {
        self.rest = Duration::ZERO;
    }

    pub fn on_scan(&mut self, cost: Duration, now: Time) {
        *self = Self {
            last: now,
            rest: (cost * REST_FACTOR).min(LONGEST_REST.max(cost)),
            is_stale: false,
        };
    }
}
