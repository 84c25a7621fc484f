//! A ready check, repeated: quickly until it first passes, then at the interval.

use super::attempt::{Attempt, Spawner, Verdict};
use crate::lifecycle::Time;
use crate::plan::{Check, Service};
use crate::process::{Pid, Status};
use crate::sys::poll::Watchlist;
use crate::sys::spawn::Streams;
use crate::text::Limit;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(100);
/// A try may take this long, or the interval if that is longer.
const LEAST_TRY_TIME: Duration = Duration::from_secs(2);
const FAILURES_TO_UNREADY: u8 = 3;
/// A check that has never passed is reported after this long.
const QUIET_START: Duration = Duration::from_secs(5);

pub struct Monitor<'p> {
    service: &'p Service,
    check: &'p Check,
    interval: Duration,
    attempt: Option<Attempt<'p>>,
    /// When the attempt runs out of time, or with none when the next begins.
    next: Time,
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
        Some(Self {
            service,
            check: service.ready_check.as_ref()?,
            interval,
            attempt: None,
            next: now,
            health: Health::NeverPassed {
                retry: FIRST_RETRY,
                warn_at: Some(now + QUIET_START),
            },
        })
    }

    pub fn watch(&self, watchlist: &mut Watchlist) {
        self.attempt
            .iter()
            .for_each(|attempt| attempt.watch(watchlist));
    }

    pub fn next_wake(&self) -> Time {
        self.next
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
        let try_time = self.interval.max(LEAST_TRY_TIME);
        let verdict = match &mut self.attempt {
            Some(attempt) => attempt.advance(watchlist).or_else(|| {
                (now >= self.next).then(|| Err(format!("no answer in {}", Limit(Some(try_time)))))
            })?,
            None if now < self.next => return None,
            None => {
                self.next = now + try_time;
                let begun = Attempt::begin(self.check, Streams::Nothing, spawn);
                Err(begun.map(|attempt| self.attempt = Some(attempt)).err()?)
            }
        };
        self.abandon_attempt();
        self.record(verdict, now)
    }

    /// Takes the status of the process that [`Self::pid`] named.
    pub fn on_exit(&mut self, status: Status, now: Time) -> Option<bool> {
        let pid = self.attempt.take()?.pid()?;
        self.record(Attempt::ended(pid, status), now)
    }

    fn abandon_attempt(&mut self) {
        if let Some(attempt) = self.attempt.take() {
            attempt.abandon();
        }
    }

    fn record(&mut self, verdict: Verdict, now: Time) -> Option<bool> {
        self.next = now + self.interval;
        let Err(why) = verdict else {
            let before = std::mem::replace(&mut self.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                log::info!("{} is ready again", self.service.title());
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        match &mut self.health {
            Health::NeverPassed { retry, warn_at } => {
                self.next = now + self.interval.min(*retry);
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

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        self.abandon_attempt();
    }
}
