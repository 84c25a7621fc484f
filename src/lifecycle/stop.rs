//! The stop sequence: hook, delay, drain, each phase in falling order, hook, exit.

use super::event::{Action, Hook, Job, Note, Time};
use super::sweep::{Subject, Sweep};
use super::{Lifecycle, RunningHook, Stage, State};
use crate::plan::budget::{self, Step};
use crate::plan::{Reach, ServiceId};
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;
use std::ops::Range;
use std::time::Duration;

const DRAIN_POLL: Duration = Duration::from_millis(20);
/// The longest wait for what SIGKILL was sent to.
pub const KILL_WAIT: Duration = Duration::from_secs(2);
/// The part of the grace's margin that those waits may not use.
const EXIT_RESERVE: Duration = Duration::from_millis(300);

impl Lifecycle<'_> {
    pub(super) fn on_request(&mut self, now: Time) {
        match self.stage {
            // Nothing was ever ready, so there is no traffic to wait for.
            Stage::Starting(_) => self.stop_unrequested(now),
            Stage::Running => {
                self.begin_stop(now);
                self.begin_pre_stop(now);
            }
            _ => {}
        }
    }

    /// Goes straight to the stop signal.
    pub(super) fn stop_unrequested(&mut self, now: Time) {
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

    fn begin_delay(&mut self, now: Time) {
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

    fn shutdown_timeout(&self, id: ServiceId, now: Time) -> Option<Duration> {
        let elapsed = now.saturating_sub(self.stop_began.unwrap_or(now));
        budget::shutdown_timeout(self.plan, id, elapsed)
    }

    fn begin_post_stop(&mut self) {
        match self.plan.post_stop {
            Some(_) => self.begin_hook(Hook::PostStop {
                exit_code: self.verdict.ending().code,
            }),
            None => self.finish(),
        }
    }

    fn begin_hook(&mut self, hook: Hook) {
        // A pre-stop hook can outlive its step, when the command ends under it.
        self.kill_hook();
        let step = match hook {
            Hook::PreStop => Step::PreStopHook,
            Hook::PostStop { .. } => Step::PostStopHook,
        };
        self.stage = Stage::Hook(hook);
        self.tell(Note::StepBegan(step, Some(self.plan.hook_timeout)));
        self.actions.push_back(Action::Start(Job::Hook(hook)));
    }

    pub(super) fn on_hook_started(&mut self, hook: Hook, result: Result<Pid, u8>, now: Time) {
        let deadline = now + self.plan.hook_timeout;
        match result {
            Ok(pid) => {
                self.hook = Some(RunningHook {
                    hook,
                    pid,
                    deadline,
                })
            }
            Err(code) => self.after_hook(hook, Some(Status::Exited(code)), now),
        }
    }

    /// With no status, the hook has run out of time.
    pub(super) fn on_hook_end(&mut self, status: Option<Status>, now: Time) {
        let Some(RunningHook { hook, pid, .. }) = self.hook.take() else {
            return;
        };
        match (status, hook) {
            (None, _) => self
                .actions
                .push_back(Action::Send(Target::Job(pid), Signal::KILL)),
            (Some(_), Hook::PreStop) => {}
            (Some(_), Hook::PostStop { .. }) => {
                self.actions
                    .push_back(Action::Send(Target::Remnant(pid), Signal::KILL));
            }
        }
        if self.stage == Stage::Hook(hook) {
            self.after_hook(hook, status, now);
        }
    }

    fn after_hook(&mut self, hook: Hook, status: Option<Status>, now: Time) {
        let failed = status != Some(Status::Exited(0));
        if failed {
            self.tell(Note::HookFailed(hook, status));
        }
        match hook {
            Hook::PreStop => self.begin_delay(now),
            Hook::PostStop { .. } => {
                self.verdict.post_stop_failed = failed;
                self.kill_everything(now);
            }
        }
    }

    fn kill_hook(&mut self) {
        if let Some(RunningHook { pid, .. }) = self.hook.take() {
            self.actions
                .push_back(Action::Send(Target::Job(pid), Signal::KILL));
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

    /// Acts on one hook's or sweep's timer, and returns whether one was due.
    pub(super) fn advance_timers(&mut self, now: Time) -> bool {
        if self.hook.is_some_and(|hook| now >= hook.deadline) {
            self.on_hook_end(None, now);
            return true;
        }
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
