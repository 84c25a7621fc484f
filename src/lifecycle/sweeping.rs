//! Beginning each service's sweep with the right signal and time, and driving it to its end.

use super::event::{Note, Time};
use super::sweep::{Subject, Sweep};
use super::{Lifecycle, Stage, State};
use crate::plan::{Reach, ServiceId, budget};
use crate::signal::Signal;
use std::time::Duration;

/// The longest wait for what SIGKILL was sent to.
pub const KILL_WAIT: Duration = Duration::from_secs(2);
/// The part of the grace's margin that those waits may not use.
const EXIT_RESERVE: Duration = Duration::from_millis(300);

impl Lifecycle<'_> {
    pub(super) fn begin_sweep(&mut self, id: ServiceId, now: Time) {
        let typed = self.request.is_some_and(|request| request.typed);
        let reach = match self.plan.reach {
            // The terminal would have sent it to the whole group.
            Reach::ParentsFirst if typed && self.plan.command() == Some(id) => Reach::WholeGroup,
            reach => reach,
        };
        let timeout = self.shutdown_timeout(id, now);
        let mut sweep = Sweep::new(self.stop_signal(id), reach, timeout, now);
        // It may take over from the sweep of a crashed instance's leftovers.
        sweep.group_asked = self.services[id]
            .sweep
            .as_ref()
            .is_some_and(|old| old.group_asked);
        self.services[id].sweep = Some(sweep);
    }

    pub(super) fn stop_signal(&self, id: ServiceId) -> Signal {
        let (run, chosen) = (&self.services[id], self.plan.services[id].stop_signal);
        let only_leftovers = self.plan.command() == Some(id) && matches!(run.state, State::Ended);
        match (&run.sweep, self.request) {
            (Some(sweep), _) => sweep.signal,
            (None, Some(request)) => chosen.unwrap_or(request.signal),
            (None, None) => chosen.filter(|_| !only_leftovers).unwrap_or(Signal::TERM),
        }
    }

    pub(super) fn shutdown_timeout(&self, id: ServiceId, now: Time) -> Option<Duration> {
        let elapsed = now.saturating_sub(self.stop_began.unwrap_or(now));
        budget::shutdown_timeout(self.plan, id, elapsed)
    }

    /// Acts on one sweep's timer, and returns whether one was due.
    pub(super) fn advance_sweeps(&mut self, now: Time) -> bool {
        for id in 0..self.services.len() {
            let Some(sweep) = &self.services[id].sweep else {
                continue;
            };
            if self.childless {
                self.on_service_gone(id, now);
            } else if let Some(left) = sweep.given_up(now) {
                self.tell(Note::Abandoned(left.clone()));
                self.on_service_gone(id, now);
            } else if sweep.is_doomed() && sweep.timer().is_some_and(|deadline| now >= deadline) {
                self.kill_service(id, now);
            } else {
                continue;
            }
            return true;
        }
        false
    }

    fn kill_service(&mut self, id: ServiceId, now: Time) {
        let latest_end = match self.stage {
            Stage::Clearing => self.plan.grace,
            _ => budget::latest_end(self.plan, id),
        };
        let latest = self
            .stop_began
            .zip(latest_end)
            .map(|(began, end)| began + end);
        let give_up = latest
            .unwrap_or(Time::MAX)
            .saturating_sub(EXIT_RESERVE)
            .min(now + KILL_WAIT);
        let subject = self.subject(id);
        if let Some(sweep) = &mut self.services[id].sweep {
            sweep.kill(subject, give_up, &mut self.actions);
        }
    }

    /// Whether every process that is left can only be this service's.
    pub(super) fn is_last(&self, id: ServiceId) -> bool {
        let mut others = self
            .services
            .iter()
            .enumerate()
            .filter(|other| other.0 != id);
        let answers_for_strays = self.being_stopped().contains(&id) || self.lingering() == Some(id);
        answers_for_strays && (self.is_clearing() || others.all(|(_, run)| run.group.is_none()))
    }

    pub(super) fn subject(&self, id: ServiceId) -> Subject {
        let run = &self.services[id];
        Subject {
            id,
            root: run.root(),
            group: run.group,
            is_last: self.is_last(id),
        }
    }
}
