//! Every decision, with no I/O and no clock: events and the time go in, actions come out.
//!
//! A lone command is the one-service case. [`Lifecycle::handle`] records what happened, and
//! [`Lifecycle::next_action`] works out what follows, so events that arrive together are all
//! known before any is acted on.

mod asking;
mod event;
mod exits;
mod hooks;
mod ledger;
mod signals;
mod start;
mod stop;
mod surveys;
mod sweep;
mod sweeping;
mod verdict;

pub use event::{
    Action, Ending, Event, Hook, Job, Note, Outcome, Readiness, Roll, SurveyOrder, Time,
};

use crate::plan::{Plan, ServiceId};
use crate::process::{Pid, Status};
use crate::signal::{Signal, SignalSet};
use ledger::Ledger;
use std::collections::VecDeque;
use std::time::Duration;
use surveys::Pace;
use sweep::Sweep;
use verdict::Verdict;

type Actions = VecDeque<Action>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// Waiting for the phase that begins with this service.
    Starting(ServiceId),
    Running,
    Hook(Hook),
    Delay {
        until: Time,
    },
    Drain {
        until: Time,
        next_count: Time,
    },
    /// Stopping the phase that ends with this service.
    Stopping(ServiceId),
    /// Killing all that is left: after a second request, or after the post-stop hook.
    Clearing,
    Ended,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// Its phase has not come.
    #[default]
    Unstarted,
    Due(Time),
    Launching,
    Running {
        pid: Pid,
    },
    /// Under `--wait-all`: the command has exited, but has descendants.
    Lingering(Status),
    Ended,
}

/// Where one service stands.
#[derive(Debug, Default)]
struct Run {
    state: State,
    /// Its process group, until that is known to be empty.
    group: Option<Pid>,
    healthy: bool,
    started_at: Time,
    ready_by: Option<Time>,
    backoff: Duration,
    sweep: Option<Sweep>,
    /// What its root was asked with, which is not always the stop signal.
    sent_to_root: Option<Signal>,
    died_of_stop_signal: bool,
    leftover_failure: Option<(Pid, Status)>,
}

impl Run {
    fn root(&self) -> Option<Pid> {
        match self.state {
            State::Running { pid } => Some(pid),
            _ => None,
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. } | State::Lingering(_))
    }

    /// When to start it. A restart also waits for the last instance's leftovers to go.
    fn due(&self) -> Option<Time> {
        match self.state {
            State::Due(at) if self.sweep.is_none() => Some(at),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Request {
    /// The received signal, after `--rewrite`.
    signal: Signal,
    typed: bool,
    at: Time,
}

#[derive(Clone, Copy, Debug)]
struct RunningHook {
    hook: Hook,
    pid: Pid,
    deadline: Time,
}

#[derive(Debug)]
pub struct Lifecycle<'p> {
    plan: &'p Plan,
    /// lameduck is PID 1 or a subreaper, so the last descendant to end is always its child.
    adopts_orphans: bool,
    stage: Stage,
    services: Vec<Run>,
    hook: Option<RunningHook>,
    request: Option<Request>,
    stop_began: Option<Time>,
    ctrl_c_typed: bool,
    childless: bool,
    /// Nothing is due, now or later, and nothing since has changed that.
    at_rest: bool,
    /// To forward to what the command left behind, after the next survey.
    held_signals: SignalSet,
    daemon_status: Option<Status>,
    missed_start: Option<ServiceId>,
    shown_readiness: Readiness,
    ledger: Ledger,
    pace: Pace,
    verdict: Verdict,
    actions: Actions,
}

impl<'p> Lifecycle<'p> {
    pub fn new(plan: &'p Plan, adopts_orphans: bool) -> Self {
        Self {
            plan,
            adopts_orphans,
            stage: Stage::Starting(0),
            services: plan.services.iter().map(|_| Run::default()).collect(),
            hook: None,
            request: None,
            stop_began: None,
            ctrl_c_typed: false,
            childless: false,
            at_rest: false,
            held_signals: SignalSet::EMPTY,
            daemon_status: None,
            missed_start: None,
            shown_readiness: Readiness::Starting,
            ledger: Ledger::default(),
            pace: Pace::default(),
            verdict: Verdict::default(),
            actions: Actions::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        self.at_rest = false;
        match event {
            _ if self.stage == Stage::Ended => {}
            Event::Signal {
                signal,
                typed,
                came_at,
            } => self.on_signal(signal, typed, came_at, now),
            Event::Started(job, result) => {
                self.childless &= result.is_err();
                match job {
                    Job::Service(id) => self.on_service_started(id, result, now),
                    Job::Hook(hook) => self.on_hook_started(hook, result, now),
                }
            }
            Event::Exited { pid, status, group } => self.on_exit(pid, status, group, now),
            Event::Childless => {
                self.childless = true;
                if let Some(command) = self.lingering() {
                    self.on_service_gone(command, now);
                }
            }
            Event::Interrupted => self.ctrl_c_typed = true,
            Event::Surveyed(survey, cost) => self.on_survey(&survey, cost, now),
            Event::Health(id, healthy) => self.on_health(id, healthy),
            Event::Connections(open) => self.on_connections(open, now),
        }
    }

    /// Whether the end of `pid` would change nothing, so that it need not be told. That is so for
    /// an orphan while all is well, which is most of what PID 1 ever hears.
    pub fn is_indifferent_to(&self, pid: Pid) -> bool {
        let is_root = self.services.iter().any(|run| run.root() == Some(pid));
        self.at_rest
            && !is_root
            && !self.is_stopping()
            && !self.plan.warn_on_reap
            && !self.plan.wait_all
    }

    /// The next thing to do, or `None` to wait for an event or [`Self::next_wake`].
    pub fn next_action(&mut self, now: Time) -> Option<Action> {
        while self.actions.is_empty() && self.advance(now) {}
        // Ahead of the queue, so that readiness fails before anything else of a stop happens.
        let readiness = self.readiness();
        if readiness != self.shown_readiness {
            self.shown_readiness = readiness;
            return Some(Action::SetReadiness(readiness));
        }
        // PID 1 can be handed an orphan at any time, so the fact does not outlive the turn.
        self.childless &= !self.actions.is_empty();
        self.at_rest = self.actions.is_empty() && self.next_wake().is_none();
        self.actions.pop_front()
    }

    /// When there will be something to do without any event. `None` when idle.
    pub fn next_wake(&self) -> Option<Time> {
        let stage = match self.stage {
            Stage::Delay { until } => Some(until),
            Stage::Drain { next_count, .. } => Some(next_count),
            _ => None,
        };
        let of_run = |run: &Run| {
            [
                run.due(),
                run.ready_by,
                run.sweep.as_ref().and_then(Sweep::timer),
            ]
        };
        let general = [
            stage,
            self.hook.map(|hook| hook.deadline),
            self.survey_due(),
        ];
        self.services
            .iter()
            .flat_map(of_run)
            .chain(general)
            .flatten()
            .min()
    }

    pub fn is_at_rest(&self) -> bool {
        self.at_rest
    }

    /// The command's pid while it runs.
    pub fn command_pid(&self) -> Option<Pid> {
        self.services[self.plan.command()?].root()
    }

    /// Whether the service's ready check matters at the moment.
    pub fn wants_health(&self, id: ServiceId) -> bool {
        self.services[id].is_running() && !self.is_stopping()
    }

    pub fn is_stopping(&self) -> bool {
        self.stop_began.is_some()
    }

    /// Takes one step, and returns whether there was one to take.
    fn advance(&mut self, now: Time) -> bool {
        if self.stage == Stage::Ended {
            return false;
        }
        let stepped = self.expire_hook(now)
            || self.advance_sweeps(now)
            || match self.stage {
                Stage::Starting(_) | Stage::Running => self.advance_start(now),
                _ => self.advance_stop(now),
            };
        let survey = !stepped && self.survey_due().is_some_and(|due| now >= due);
        if survey {
            self.order_survey(now);
        }
        stepped || survey
    }

    fn tell(&mut self, note: Note) {
        self.actions.push_back(Action::Tell(note));
    }
}

#[cfg(test)]
mod tests;
