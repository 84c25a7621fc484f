//! The stop sequence: hook, delay, drain, each phase in falling order, hook, exit.

use super::event::{Action, Hook, Note, Time};
use super::sweep::Sweep;
use super::{Lifecycle, Stage, State};
use crate::plan::ServiceId;
use crate::plan::budget::Step;
use crate::signal::Signal;
use std::ops::Range;
use std::time::Duration;

const DRAIN_POLL: Duration = Duration::from_millis(20);

impl Lifecycle<'_> {
    pub(super) fn on_request(&mut self, now: Time) {
        match self.stage {
            // Nothing was ever ready, so there is no traffic to wait for.
            Stage::Starting(_) => self.stop_at_once(now),
            Stage::Running => {
                self.begin_stop(now);
                self.begin_pre_stop(now);
            }
            _ => {}
        }
    }

    /// Goes straight to the stop signal.
    pub(super) fn stop_at_once(&mut self, now: Time) {
        self.begin_stop(now);
        self.begin_phase_below(self.services.len(), now);
    }

    fn begin_stop(&mut self, now: Time) {
        self.stop_began = Some(now);
        self.daemon_status = None;
        for id in 0..self.services.len() {
            let run = &mut self.services[id];
            let was_to_run = matches!(run.state, State::Unstarted | State::Due(_));
            run.ready_by = None;
            if matches!(run.state, State::Due(_)) {
                run.state = State::Ended;
            }
            if let Some(request) = self.request.filter(|_| was_to_run) {
                self.count_cut_off(id, request.signal.exit_code());
            }
        }
    }

    fn begin_pre_stop(&mut self, now: Time) {
        match self.plan.pre_stop {
            Some(_) => self.begin_hook(Hook::PreStop),
            None => self.begin_delay(now),
        }
    }

    pub(super) fn begin_delay(&mut self, now: Time) {
        let delay = self.plan.pre_stop_delay;
        if delay.is_zero() {
            return self.begin_drain(now);
        }
        self.tell(Note::StepBegan(Step::PreStopDelay, Some(delay)));
        self.stage = Stage::Delay { until: now + delay };
    }

    fn begin_drain(&mut self, now: Time) {
        if self.plan.drain_ports.is_empty() {
            return self.begin_phase_below(self.services.len(), now);
        }
        let timeout = self.plan.drain_timeout;
        self.tell(Note::StepBegan(Step::Drain, Some(timeout)));
        self.stage = Stage::Drain {
            until: now + timeout,
            next_count: now,
        };
    }

    pub(super) fn on_connections(&mut self, open: Option<usize>, now: Time) {
        let Stage::Drain { until, .. } = self.stage else {
            return;
        };
        if open != Some(0) {
            if now < until {
                let next_count = until.min(now + DRAIN_POLL);
                self.stage = Stage::Drain { until, next_count };
                return;
            }
            self.tell(Note::DrainRanOut(open));
        }
        self.begin_phase_below(self.services.len(), now);
    }

    /// Stops the highest started phase among the services before `end`.
    fn begin_phase_below(&mut self, end: ServiceId, now: Time) {
        let started = |&id: &ServiceId| !matches!(self.services[id].state, State::Unstarted);
        let Some(top) = (0..end).rfind(started) else {
            return self.begin_post_stop();
        };
        self.stage = Stage::Stopping(top);
        let phase = self.plan.phase_of(top);
        let timeouts = phase.clone().map(|id| self.shutdown_timeout(id, now));
        let limit = timeouts.reduce(|a, b| Some(a?.max(b?))).flatten();
        self.tell(Note::StepBegan(
            Step::Stop(self.plan.services[top].phase),
            limit,
        ));
        for id in phase {
            self.begin_sweep(id, now);
            if self.services[id].root().is_some() || self.lingering() == Some(id) {
                let timeout = self.shutdown_timeout(id, now);
                self.tell(Note::Asked(id, self.stop_signal(id), timeout));
            }
        }
    }

    fn begin_post_stop(&mut self) {
        match self.plan.post_stop {
            Some(_) => self.begin_hook(Hook::PostStop {
                exit_code: self.verdict.ending().code,
            }),
            None => self.finish(),
        }
    }

    pub(super) fn kill_everything(&mut self, now: Time) {
        self.kill_hook();
        self.stage = Stage::Clearing;
        for run in &mut self.services {
            if !run.sweep.as_ref().is_some_and(Sweep::is_killing) {
                let at_once = Some(Duration::ZERO);
                run.sweep = Some(Sweep::new(Signal::KILL, self.plan.reach, at_once, now));
            }
        }
    }

    fn finish(&mut self) {
        self.kill_hook();
        self.stage = Stage::Ended;
        self.actions.push_back(Action::Exit(self.verdict.ending()));
    }

    /// Takes one step of the stop sequence, and returns whether there was one to take.
    pub(super) fn advance_stop(&mut self, now: Time) -> bool {
        let swept = self
            .being_stopped()
            .all(|id| self.services[id].sweep.is_none());
        match self.stage {
            Stage::Hook(Hook::PreStop) | Stage::Delay { .. } | Stage::Drain { .. }
                if self.has_nothing_to_serve() =>
            {
                if self.hook.is_some() {
                    self.tell(Note::HookCutShort);
                }
                self.begin_phase_below(self.services.len(), now);
            }
            Stage::Delay { until } if now >= until => self.begin_drain(now),
            Stage::Drain { next_count, .. } if now >= next_count => {
                self.actions.push_back(Action::CountConnections);
            }
            Stage::Stopping(top) if swept => {
                self.begin_phase_below(self.plan.phase_of(top).start, now)
            }
            Stage::Clearing if swept => self.finish(),
            _ => return false,
        }
        true
    }

    /// The command has ended, or with no command every service has.
    fn has_nothing_to_serve(&self) -> bool {
        let first = self.plan.command().unwrap_or(0);
        let ended = self.services[first..]
            .iter()
            .all(|run| matches!(run.state, State::Ended));
        ended && !self.plan.services[first].words.is_empty()
    }

    pub(super) fn is_clearing(&self) -> bool {
        self.stage == Stage::Clearing
    }

    /// The services whose turn it is.
    pub(super) fn being_stopped(&self) -> Range<ServiceId> {
        match self.stage {
            Stage::Stopping(top) => self.plan.phase_of(top),
            Stage::Clearing => 0..self.services.len(),
            _ => 0..0,
        }
    }
}
