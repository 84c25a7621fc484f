//! A ready check, repeated: quickly until it first passes, then at the interval.

use super::attempt::{Attempt, Spawner, Verdict};
use crate::lifecycle::Time;
use crate::plan::{Check, Service};
use crate::process::{Pid, Status};
use crate::sys::poll::Watchlist;
use crate::sys::spawn::Streams;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(100);
/// A try may take this long, or the interval if that is longer.
const LEAST_TRY_TIME: Duration = Duration::from_secs(2);
const FAILURES_TO_UNREADY: u8 = 3;
/// A check that has never passed is reported after this long, or half its start timeout.
const QUIET_START: Duration = Duration::from_secs(5);

pub struct Monitor<'p> {
    service: &'p Service,
    check: &'p Check,
    interval: Duration,
    attempt: Option<Attempt<'p>>,
    next_try: Time,
    health: Health,
}

enum Health {
    NeverPassed {
        retry: Duration,
        warn_at: Option<Time>,
    },
    Passing {
        failures: u8,
    },
    Failing,
}

impl<'p> Monitor<'p> {
    /// `None` if the service has no check.
    pub fn new(service: &'p Service, interval: Duration, now: Time) -> Option<Self> {
        let quiet = service
            .start_timeout
            .map_or(QUIET_START, |limit| QUIET_START.min(limit / 2));
        Some(Self {
            service,
            check: service.ready_check.as_ref()?,
            interval,
            attempt: None,
            next_try: now,
            health: Health::NeverPassed {
                retry: FIRST_RETRY,
                warn_at: Some(now + quiet),
            },
        })
    }

    pub fn watch(&self, watchlist: &mut Watchlist) {
        self.attempt
            .iter()
            .for_each(|attempt| attempt.watch(watchlist));
    }

    pub fn next_wake(&self) -> Time {
        self.attempt
            .as_ref()
            .map_or(self.next_try, |attempt| attempt.deadline)
    }

    pub fn pid(&self) -> Option<Pid> {
        self.attempt.as_ref()?.pid()
    }

    /// Returns the service's health when it changes.
    pub fn advance(
        &mut self,
        watchlist: &Watchlist,
        spawn: Spawner<'_>,
        now: Time,
    ) -> Option<bool> {
        let verdict = match &mut self.attempt {
            Some(attempt) => attempt.advance(watchlist, now)?,
            None if now < self.next_try => return None,
            None => {
                let limit = self.interval.max(LEAST_TRY_TIME);
                let begun = Attempt::begin(self.check, Streams::Nothing, spawn, limit, now);
                Err(begun.map(|attempt| self.attempt = Some(attempt)).err()?)
            }
        };
        self.attempt = None;
        self.record(verdict, now)
    }

    /// Takes the status of the process that [`Self::pid`] named.
    pub fn on_exit(&mut self, status: Status, now: Time) -> Option<bool> {
        let verdict = self.attempt.take()?.ended(status);
        self.record(verdict, now)
    }

    fn record(&mut self, verdict: Verdict, now: Time) -> Option<bool> {
        self.next_try = now + self.interval;
        let Err(why) = verdict else {
            let before = std::mem::replace(&mut self.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                log::info!("{} is ready again", self.service.title());
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        match &mut self.health {
            Health::NeverPassed { retry, warn_at } => {
                self.next_try = now + self.interval.min(*retry);
                *retry = SLOWEST_RETRY.min(*retry * 2);
                if warn_at.take_if(|at| now >= *at).is_some() {
                    log::warn!("{} is not ready yet: {why}", self.service.title());
                }
            }
            Health::Passing { failures } if *failures + 1 < FAILURES_TO_UNREADY => *failures += 1,
            Health::Passing { .. } => {
                log::warn!("{} is no longer ready: {why}", self.service.title());
                self.health = Health::Failing;
                return Some(false);
            }
            Health::Failing => {}
        }
        None
    }
}
