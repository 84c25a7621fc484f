//! Every decision, with no I/O and no clock: events and the time go in, actions come out.
//!
//! Each part keeps its own state and rules. This file only routes: an event to the parts that it
//! concerns, and one part's answer to the next. [`Lifecycle::handle`] records what happened and
//! [`Lifecycle::next_action`] works out what follows, so events that arrive together are all
//! known before any is acted on.

pub mod action;
pub mod control;
pub mod event;
pub mod exit;
pub mod forward;
pub mod log_event;
pub mod service;
pub mod shutdown;
pub mod stop;
pub mod terminal;
pub mod tracking;
pub mod traffic;

pub use action::{Action, Depth, Scan, Start};
pub use control::reply::{Forecast, Reply, Status};
pub use event::{CheckResult, Event, Exit, Hook, Host, RequestId, Time, Tty, Unit};
pub use exit::code::{Cause, Outcome, RunResult};
pub use log_event::{LogEvent, ProcessInfo, ProcessList};
pub use service::health::verdict;
pub use service::set::Readiness;
pub use service::state::Condition;
pub use stop::decision::{Decision, Exemption, Why};
pub use tracking::ProcessTracker;

use crate::config::{Config, ControlRequest, ServiceId};
use crate::types::process::{ExitStatus, Pid, SigInfo, Snapshot};
use crate::types::signal::Signal;
use action::Actions;
use control::{ControlOp, ControlRequests};
use exit::code::{Circumstances, Origin};
use forward::{Forwarding, Passing};
use service::notify::Notifier;
use service::state::Recall;
use service::{Means, ServiceManager};
use shutdown::sequence::{Call, Sequence};
use shutdown::trigger::{Effect, ShutdownTrigger};
use stop::StopManager;
use terminal::Terminal;

#[derive(Debug)]
pub struct Engine<'p> {
    config: &'p Config,
    requests: ShutdownTrigger,
    forwarding: Forwarding<'p>,
    terminal: Terminal,
    errands: ControlRequests<'p>,
    notifier: Notifier<'p>,
    workload: ServiceManager<'p>,
    sequence: Sequence<'p>,
    stops: StopManager<'p>,
    actions: Actions,
}

impl<'p> Engine<'p> {
    pub fn new(config: &'p Config, host: Host) -> Self {
        Self {
            config,
            requests: ShutdownTrigger::default(),
            forwarding: Forwarding::new(config),
            terminal: Terminal::new(config.terminal, host),
            errands: ControlRequests::new(config),
            notifier: Notifier::new(config),
            workload: ServiceManager::new(config, host.most_at_once),
            sequence: Sequence::new(config),
            stops: StopManager::new(config, host.adopts_orphans),
            actions: Actions::default(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        let is_stopping = self.is_stopping();
        let (stops, actions) = (&mut self.stops, &mut self.actions);
        let (terminal, by) = (
            &mut self.terminal,
            &mut Means {
                stops,
                actions,
                now,
            },
        );
        match event {
            _ if self.sequence.has_ended() => {}
            Event::Signal {
                received,
                came_at,
                tty,
            } => self.on_signal(received, tty, came_at, now),
            Event::Forked {
                unit,
                child,
                took_terminal,
            } => self.on_forked(unit, child, took_terminal, now),
            Event::Started(unit, result) => self.workload.on_started(unit, result, by),
            Event::Exited(exit) => self.on_exit(&exit, now),
            Event::Suspended {
                signal,
                handles_ttin,
                tty,
            } => terminal.on_command_suspended((signal, handles_ttin), tty, is_stopping, actions),
            Event::NotSuspended(tty) => {
                if terminal.on_not_suspended(tty, is_stopping, actions) {
                    self.forward(Passing::plain(Signal::CONT));
                }
            }
            Event::LeftSession => terminal.resume(actions),
            Event::GroupEmptied(group) => stops.tracker_mut().on_group_emptied(group),
            Event::Childless => stops.tracker_mut().on_childless(),
            Event::Scanned(table) => self.on_scan(&table, now),
            Event::Probed(id, verdict) => self.workload.on_verdict(id, verdict, by),
            Event::Rechecked(key, socket) => stops.on_rechecked(key, socket.as_ref()),
            Event::ControlRequest(request_id, errand) => self.on_errand(request_id, errand, now),
            Event::Closed(tcp_info) => stops.cuts().on_closed(tcp_info),
            Event::Notified(sender, message) => {
                if let Some(Unit::Service(id)) = by.stops.tracker().owner_of(&sender)
                    && let Some(is_healthy) = self.notifier.on_message(id, &message, by.actions)
                {
                    self.workload.on_health(id, is_healthy, by);
                }
            }
        }
    }

    /// The next thing to do, or `None` to wait for an event or [`Self::next_wake`].
    pub fn next_action(&mut self, now: Time) -> Option<Action> {
        while self.actions.is_empty() && !self.sequence.has_ended() && self.advance(now) {}
        let action = self.actions.pop();
        if action.is_none() {
            self.stops.tracker_mut().on_idle();
        }
        Some(self.terminal.on_action(action?))
    }

    /// When there will be something to do without any event. `None` when idle.
    pub fn next_wake(&self) -> Option<Time> {
        let timers = [
            self.sequence.next_wake(),
            self.workload.next_wake(&self.stops),
            self.stops.next_wake(),
        ];
        let first = timers.into_iter().flatten().min();
        first.filter(|_| !self.sequence.has_ended())
    }

    pub fn readiness(&self) -> Readiness {
        self.workload.readiness(&self.stops)
    }

    pub fn is_stopping(&self) -> bool {
        self.stops.has_begun()
    }

    /// By when a stop with this outcome was to be over, and when the grace is as good as used up.
    pub fn deadlines(&self, outcome: Outcome) -> (Time, Time) {
        self.stops.deadlines(outcome)
    }

    pub fn tracker(&self) -> &ProcessTracker {
        self.stops.tracker()
    }

    /// The command's pid while it runs.
    pub fn command_pid(&self) -> Option<Pid> {
        let command = Unit::Service(self.config.command()?);
        self.tracker().units().root(command)
    }

    pub fn has_lent_terminal(&self) -> bool {
        self.terminal.is_lent()
    }

    fn workload(&mut self, now: Time) -> (&mut ServiceManager<'p>, Means<'_, 'p>) {
        let (stops, actions) = (&mut self.stops, &mut self.actions);
        (
            &mut self.workload,
            Means {
                stops,
                actions,
                now,
            },
        )
    }

    fn on_signal(&mut self, received: SigInfo, tty: Option<Tty>, came_at: Time, now: Time) {
        let (config, is_stopping) = (self.config, self.is_stopping());
        let is_live = self.terminal.on_signal(received, tty, &mut self.actions);
        let Some(signal) = config.rewrite(received.signal).filter(|_| is_live) else {
            return;
        };
        if config.stop_on.contains(received.signal) {
            return self.on_request(received, came_at, now);
        }
        self.terminal.on_heard(received);
        self.forward(Passing {
            received,
            signal,
            came_at,
            may_be_request: shutdown::trigger::may_be_request(config, received, tty),
            to: None,
        });
        if (self.terminal).after_forwarding(tty, is_stopping, &mut self.actions) {
            self.forward(Passing::plain(Signal::CONT));
        }
    }

    fn on_request(&mut self, received: SigInfo, came_at: Time, now: Time) {
        match (self.requests).on_request(self.config, received, (came_at, now), &mut self.actions) {
            Effect::Stop(request) => {
                self.terminal.on_heard(received);
                self.stops.on_request(request);
                let (workload, by) = &mut self.workload(now);
                let origin = Origin::of(Cause::Signal, None, request.signal.exit_code());
                workload.begin_stop(origin, by);
            }
            Effect::Force => self.kill_everything(now),
            Effect::Nothing => {}
        }
    }

    fn forward(&mut self, passing: Passing) {
        (self.forwarding).forward(passing, self.stops.tracker(), &mut self.actions);
    }

    fn on_forked(&mut self, unit: Unit, child: Result<Pid, u8>, took_terminal: bool, now: Time) {
        if let Ok(pid) = child {
            self.stops.tracker_mut().on_forked(unit, pid);
        }
        let hooks = self.sequence.hooks();
        match (unit, child.map_err(ExitStatus::Exited)) {
            (Unit::Service(id), Ok(pid)) if self.config.command() == Some(id) => {
                self.terminal.on_command_forked(pid, took_terminal);
            }
            (Unit::Service(id), Err(status)) => {
                let (workload, by) = &mut self.workload(now);
                workload.on_exit(id, status, None, by);
            }
            (Unit::Hook(hook), Ok(pid)) => hooks.on_forked(hook, pid, now),
            (Unit::Hook(hook), Err(status)) => hooks.fail(hook, Some(status), &mut self.actions),
            (Unit::Service(_) | Unit::Check(_), _) => {}
        }
    }

    fn on_exit(&mut self, exit: &Exit, now: Time) {
        let (pid, status) = (exit.process.pid, exit.status);
        self.actions.forget(pid);
        if self.command_pid() == Some(pid) {
            (self.terminal).on_command_exit(status, exit.tty, &mut self.actions);
        }
        (self.sequence.hooks()).on_exit(pid, status, &mut self.actions);
        let reaped = (self.stops.tracker_mut()).on_reaped(&exit.process, status);
        if self.config.warn_on_reap && !reaped.is_root {
            self.actions.tell(LogEvent::OrphanReaped(pid, status));
        }
        let (workload, by) = &mut self.workload(now);
        workload.on_reaped(reaped, status, by);
    }

    fn on_errand(&mut self, request_id: RequestId, errand: ControlRequest, now: Time) {
        let (services, is_stopping) = (self.workload.services(), self.is_stopping());
        match (self.errands).take(
            (request_id, errand),
            services,
            is_stopping,
            &mut self.actions,
        ) {
            Some(ControlOp::Restart(ids)) => ids.for_each(|id| {
                let (workload, by) = &mut self.workload(now);
                by.actions.tell(LogEvent::Restarting(id));
                workload.recall(id, Recall::Ordered, by);
            }),
            Some(ControlOp::Signal(ids, signal)) => self.forward(Passing {
                to: Some(ids),
                ..Passing::plain(signal)
            }),
            None => {}
        }
    }

    fn on_scan(&mut self, table: &Snapshot, now: Time) {
        let (stops, actions) = (&mut self.stops, &mut self.actions);
        let shares = stops.tracker_mut().share_out(table, actions);
        let view = |id: ServiceId| stops.tracker().view(&shares, Unit::Service(id));
        let requests = self.forwarding.on_scan(&view, actions);
        (self.errands).on_scan(&shares, (&self.workload, stops), now, actions);
        if stops.finish_drains(&shares, self.workload.services(), now, actions) {
            // The stop signal goes out on this very table, while the idle instant lasts.
            self.advance_stop(now);
        }
        let (workload, by) = &mut self.workload(now);
        for gone in by.stops.on_scan(&shares, now, by.actions) {
            workload.on_gone(gone, by);
        }
        for request in requests {
            self.on_request(request.received, request.came_at, now);
        }
    }

    fn kill_everything(&mut self, now: Time) {
        self.sequence.cut_off(&mut self.actions);
        self.stops.kill_everything(now);
    }

    /// Lets one part act on the time, and returns whether anything may follow from that.
    fn advance(&mut self, now: Time) -> bool {
        let (is_stopping, lends_terminal) = (self.is_stopping(), self.terminal.is_wanted());
        (self.notifier).on_readiness(self.readiness(), &mut self.actions);
        (self.errands).advance(self.workload.services(), is_stopping, &mut self.actions);
        let (workload, by) = &mut self.workload(now);
        let has_moved = workload.expire(by)
            || match is_stopping {
                true => self.advance_stop(now),
                false => workload.advance(lends_terminal, by),
            };
        if has_moved || !self.actions.is_empty() {
            return true;
        }
        let wanted = self.errands.wanted_scan().or(self.forwarding.wanted_scan());
        let (workload, by) = &mut self.workload(now);
        if !by.stops.look(wanted, now, by.actions) {
            workload.try_a_check(by);
        }
        false
    }

    fn advance_stop(&mut self, now: Time) -> bool {
        let (stops, services, actions) =
            (&mut self.stops, self.workload.services(), &mut self.actions);
        let Some(beginning) = stops.beginning() else {
            return false;
        };
        match (self.sequence).advance(beginning, stops.awaited(services), now, actions) {
            Some(Call::Nothing) => {}
            Some(Call::StartHook(hook)) => {
                let exit_code = (hook == Hook::PostStop).then(|| self.ending().code);
                let start = Unit::Hook(hook).into();
                (self.actions).push(Action::Start(Start { exit_code, ..start }));
            }
            Some(Call::BeginDrain) => stops.begin_drain_step(now),
            Some(Call::StopPhase(phase)) => stops.stop_phase(phase, services, now, actions),
            Some(Call::KillEverything) => self.kill_everything(now),
            Some(Call::Exit) if !stops.cuts().settle(now, actions) => return false,
            Some(Call::Exit) => {
                self.sequence.end(actions);
                self.terminal.on_end(actions);
                let ending = self.ending();
                self.actions.push(Action::Exit(ending));
            }
            None => return false,
        }
        true
    }

    fn ending(&mut self) -> RunResult {
        self.workload.ending(Circumstances {
            is_requested: self.requests.has_come(),
            is_forced: self.requests.is_forced(),
            was_interrupted: self.terminal.was_interrupted(),
            cut: self.stops.cuts().cut(),
            post_stop_failed: self.sequence.hooks().post_stop_failed(),
        })
    }
}

#[cfg(test)]
mod tests;
