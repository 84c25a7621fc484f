//! Every decision, with no I/O and no clock: events and the time go in, and actions come out.
//!
//! Each part keeps its own state and rules, and this file only routes between them.
//! [`Engine::handle`] records what happened, and [`Engine::next_action`] works out what follows.
//! So events that arrive together are all known before any is acted on.
//!
//! Terms that the engine's files share:
//! - *Keys*: a service's settings, as the configuration files give them.
//! - *Order*: a client's request to start, stop, restart or reload services.
//! - *Step*: a service that runs once, to its end.
//! - *Stop rule*: the table in `stop/decide/rules.rs`, which says who gets the stop signal now.
//! - *Own signal*: the signal on which a program in `stop/decide/programs.rs` stops best.
//! - *Follow-up*: a second signal, for a process that the first has not ended.
//! - *Hold*: delaying a stop signal while a request is in flight.
//! - *Early call*: the time, shortly before Docker's SIGKILL, when lameduck's own waits end.
//! - *Last call*: the time, shortly before a stop's SIGKILL, when everyone left is signalled.

mod action;
mod control;
mod event;
mod exit;
mod forward;
mod log_event;
mod service;
mod shutdown;
mod stop;
mod terminal;
mod timers;
mod tracking;
mod traffic;

pub use action::{Action, Depth, Scan, Start, StateChanged};
pub use control::reload::{Change, Check as PlannedCheck, Plan, Preflight, Reconfiguration};
pub use event::*;
pub use exit::code::{Cause, Lost, Outcome, Reason, RunResult};
pub use exit::result::Doubt;
pub use log_event::{LogEvent, ProcessInfo, ProcessList};
pub use service::health::result_of_exit;
pub use service::machine::Service;
pub use service::set::ServiceSet;
pub use service::state::Intent;
pub use stop::decision::{Decision, Exemption, Verdict};
pub use stop::identify::{is_known_program, is_shell_process};
pub use tracking::ProcessTracker;

use crate::config::{Config, DEFAULT_SHUTDOWN_TIMEOUT, Options, ServiceId, ShutdownTimeout};
use crate::control::protocol::Command;
use crate::control::status::{Readiness, Status};
use crate::types::{ExitStatus, Pid, Process, Sender, SigInfo, Signal, Snapshot, Time, earliest};
use action::Context;
use control::ControlRequests;
pub use control::resolve_or_all;
use exit::code::{Circumstances, Origin};
use forward::{Forward, Forwarding};
use jiff::Timestamp;
use service::ServiceManager;
use service::notify::{self, Notifier};
use shutdown::sequence::{Progress, Sequence};
use shutdown::trigger::{self, Effect, ShutdownTrigger};
use std::rc::Rc;
use std::time::Duration;
use stop::set::Gone;
use terminal::Terminal;

#[derive(Debug)]
pub struct Engine {
    options: Rc<Options>,
    services: ServiceManager,
    trigger: ShutdownTrigger,
    sequence: Sequence,
    forwarding: Forwarding,
    terminal: Terminal,
    control: ControlRequests,
    notifier: Option<Notifier>,
    /// The readiness that the log last knew of.
    readiness: Readiness,
    cx: Context,
}

/// How long the last output may wait for its reader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadlines {
    /// When the shutdown's own limits are used up.
    pub shutdown: Option<Time>,
    /// When `--grace` is used up.
    pub grace: Option<Time>,
    /// How long a reader may take nothing.
    pub stall: Option<Duration>,
}

impl Engine {
    pub fn new(config: Config, host: Host) -> Self {
        let is_lone = config.runs_one_program();
        let notifier = if config.options.notify_socket.is_some() {
            Some(Notifier::new(config.command()))
        } else {
            None
        };
        let options = Rc::new(config.options);
        let services = ServiceManager::new(options.clone(), config.services, is_lone, host);
        Self {
            services,
            trigger: ShutdownTrigger::default(),
            sequence: Sequence::new(options.clone()),
            forwarding: Forwarding::new(options.strategy),
            terminal: Terminal::new(options.terminal, host),
            control: ControlRequests::default(),
            notifier,
            readiness: Readiness::Starting,
            cx: Context::default(),
            options,
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        // `--status` is answered while the last output waits for its reader.
        let is_answered =
            matches!(event, Event::Status { .. } | Event::Command(..) | Event::Scanned(_));
        if self.sequence.has_ended() && !is_answered {
            return;
        }

        self.cx.now = now;
        let is_shutting_down = self.is_shutting_down();
        let Self { services, terminal, cx, .. } = self;
        match event {
            Event::Signal(received) => self.on_signal(received),
            Event::Forked { unit, child, took_terminal } => {
                self.on_forked(unit, child, took_terminal)
            }
            Event::Started(unit, result) => services.on_started(unit, result, cx),
            Event::Exited(exit) => self.on_exit(&exit),
            Event::Suspended(suspension) => {
                terminal.on_command_suspended(suspension, is_shutting_down, cx)
            }
            Event::NotSuspended(tty) => {
                if terminal.on_not_suspended(tty, is_shutting_down, cx) {
                    self.forward(self.to_principal(Signal::CONT));
                }
            }
            Event::LeftSession => terminal.resume(cx),
            Event::GroupEmptied(pgid) => services.stops.trees.tracker.on_group_emptied(pgid),
            Event::Childless => services.stops.trees.set_childless(true),
            Event::Scanned(snapshot) => self.on_scan(&snapshot),
            Event::Probed(id, result) => services.on_check(id, result, cx),
            Event::CheckOutput(id, text) => services.on_check_output(id, text),
            Event::Rechecked(id, socket) => services.stops.on_rechecked(id, socket.as_ref(), cx),
            Event::Status { client, names, processes } => {
                self.control.on_status(client, &names, processes, services, cx)
            }
            Event::Command(client, command) => self.on_command(client, command),
            Event::Reconfigure(client, reconfiguration) => {
                self.control.orders.add_reconfiguration(client, reconfiguration, services, cx)
            }
            Event::Preflight(faults) => self.control.orders.on_preflight(faults),
            Event::InputPending(ids) => services.with_input_pending = ids,
            Event::SocketClosed(info) => services.stops.traffic.dropped.on_closed(info, cx),
            Event::Notified(sender, message) => self.on_notified(&sender, &message),
        }
    }

    /// Schedules go by the wall clock, which may be set at any time.
    pub fn set_clock(&mut self, wall_clock: Timestamp, now: Time) {
        self.services.set_clock(wall_clock, now);
    }

    /// The next thing to do, or `None` to wait for an event or for [`Self::next_wake`].
    pub fn next_action(&mut self, now: Time) -> Option<Action> {
        self.cx.now = now;
        while !self.cx.has_actions() && !self.sequence.has_ended() && self.advance() {}

        // `--status` may still need a scan after the shutdown has ended.
        let is_finished = self.sequence.has_ended() && !self.cx.has_actions();
        if is_finished {
            self.scan_for_status();
        }

        let Some(action) = self.cx.pop() else {
            self.services.stops.trees.set_childless(false);
            return None;
        };
        Some(self.terminal.on_action(action))
    }

    fn scan_for_status(&mut self) {
        if let Some(scan) = self.control.status.wanted_scan() {
            self.cx.push(Action::Scan(scan));
        }
    }

    /// When the last action was decided on. Limits count from then, however late it is carried out.
    pub fn decided_at(&self) -> Time {
        self.cx.decided_at
    }

    /// When there will be something to do without any event. `None` when idle.
    pub fn next_wake(&self) -> Option<Time> {
        if self.sequence.has_ended() {
            return None;
        }
        earliest([self.sequence.next_wake(), self.services.next_wake()])
    }

    pub fn readiness(&self) -> Readiness {
        self.services.readiness()
    }

    /// The status of every service, without the processes.
    pub fn status(&self, now: Time) -> Status {
        control::status::status(self.services().ids(), None, &self.services, now)
    }

    pub fn is_shutting_down(&self) -> bool {
        self.services.stops.is_shutting_down()
    }

    /// A run that simply came to its end waits for as long as its reader makes progress.
    pub fn deadlines(&self, outcome: Outcome) -> Deadlines {
        let stall = self.stall_limit();
        let clock = self.services.stops.clock();
        let grace = clock.give_up_at(self.options.grace);
        match outcome {
            Outcome::Exited => Deadlines { shutdown: None, grace: None, stall },
            Outcome::Forced => Deadlines { shutdown: Some(Time::ZERO), grace, stall },
            Outcome::Clean | Outcome::Incomplete | Outcome::Failed | Outcome::TimedOut => {
                let budget_ends = clock.give_up_at(self.services.budget().total());
                Deadlines { shutdown: earliest([budget_ends, clock.docker_kills()]), grace, stall }
            }
        }
    }

    /// A reader of the last output may stall for as long as the command may take to stop.
    fn stall_limit(&self) -> Option<Duration> {
        let command = self.services().command().and_then(|id| self.services().spec(id));
        match command.map(|spec| spec.shutdown_timeout) {
            Some(ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout)) => {
                Some(timeout)
            }
            Some(ShutdownTimeout::Never) => None,
            Some(ShutdownTimeout::Shared) | None => {
                Some(self.options.grace.unwrap_or(DEFAULT_SHUTDOWN_TIMEOUT))
            }
        }
    }

    pub fn options(&self) -> &Rc<Options> {
        &self.options
    }

    pub fn services(&self) -> &ServiceSet {
        self.services.set()
    }

    pub fn tracker(&self) -> &ProcessTracker {
        &self.services.stops.trees.tracker
    }

    /// Whether it matters which unit an orphan that exits belonged to.
    pub fn traces_orphans(&self) -> bool {
        self.services.stops.trees.is_watching_any()
    }

    /// The command's pid while it runs.
    pub fn command_pid(&self) -> Option<Pid> {
        self.tracker().main(Unit::Service(self.services().command()?))
    }

    pub fn has_lent_terminal(&self) -> bool {
        self.terminal.is_lent()
    }

    fn on_signal(&mut self, received: Received) {
        let Received { info, tty, .. } = received;
        let is_unhandled = self.terminal.on_signal(info, tty, &mut self.cx);
        if !is_unhandled {
            return;
        }
        let Some(signal) = self.options.rewrite(info.signal) else {
            return;
        };
        if self.options.stop_on.contains(info.signal) {
            return self.on_shutdown_signal(received);
        }

        self.terminal.note_ctrl_c(info);
        let mut forward = self.to_principal(signal);
        forward.is_from_terminal = info.sender == Sender::Kernel;
        if trigger::may_be_own_stop_signal(&self.options, received) {
            forward.as_shutdown_signal = Some(received);
        }
        self.forward(forward);

        let is_shutting_down = self.is_shutting_down();
        if self.terminal.after_forwarding(tty, is_shutting_down, &mut self.cx) {
            self.forward(self.to_principal(Signal::CONT));
        }
    }

    fn on_shutdown_signal(&mut self, received: Received) {
        let Self { services, cx, .. } = self;
        match self.trigger.on_signal(&self.options, received, cx) {
            Some(Effect::Begin(signal)) => {
                self.terminal.note_ctrl_c(received.info);
                services.stops.on_shutdown_signal(signal);
                let code = signal.to_send.exit_code();
                services.begin_shutdown(Origin { code, ..Origin::default() }, cx);
            }
            Some(Effect::Force) => self.sequence.kill_everything(services, cx),
            None => {}
        }
    }

    fn to_principal(&self, signal: Signal) -> Forward {
        Forward {
            reaches_orphans: self.services().command().is_some(),
            ..Forward::new(signal, self.services().principal())
        }
    }

    fn forward(&mut self, forward: Forward) {
        if forward.signal == Signal::KILL {
            self.services.on_sent_kill(&forward.to);
        }
        self.forwarding.forward(forward, &self.services.stops.trees, &mut self.cx);
    }

    fn on_forked(&mut self, unit: Unit, child: Result<Pid, u8>, took_terminal: bool) {
        let Self { services, cx, .. } = self;
        if let Ok(pid) = child {
            services.stops.trees.set_childless(false);
            services.stops.trees.tracker.on_forked(unit, pid);
            if let Unit::Service(id) = unit {
                services.on_forked(id, pid, cx);
            }
        }

        let hooks = &mut self.sequence.hooks;
        match (unit, child.map_err(ExitStatus::Exited)) {
            (Unit::Service(id), Ok(pid)) if services.set().command() == Some(id) => {
                self.terminal.on_command_forked(pid, took_terminal);
            }
            (Unit::Service(id), Err(status)) => services.on_exit(id, status, None, cx),
            (Unit::Hook(hook), Ok(pid)) => {
                hooks.on_forked(hook, pid, cx.now + self.options.hook_timeout.value)
            }
            (Unit::Hook(hook), Err(status)) => hooks.fail(hook, Some(status), cx),
            (Unit::Service(_) | Unit::Check(_), _) => {}
        }
    }

    fn on_exit(&mut self, exit: &Exit) {
        let pid = exit.process.pid;
        let status = exit.status;
        self.cx.forget(pid);
        if self.command_pid() == Some(pid) {
            self.terminal.on_command_exit(status, exit.tty, &mut self.cx);
        }
        self.sequence.hooks.on_exit(pid, status, &mut self.cx);

        let reaped = self.services.stops.trees.on_reaped(&exit.process, status);
        if self.options.warn_on_reap && !reaped.is_main {
            self.cx.log(LogEvent::OrphanReaped(pid, status));
        }
        self.services.on_reaped(reaped, status, &mut self.cx);
    }

    fn on_gone(&mut self, gone: Gone) {
        if let Unit::Service(id) = gone.unit {
            let was_shutting_down = self.is_shutting_down();
            self.services.on_gone(id, &mut self.cx);
            if was_shutting_down {
                self.sequence.on_gone(id, gone, &mut self.services, &mut self.cx);
            }
        }
    }

    fn on_notified(&mut self, sender: &Process, message: &str) {
        let Some(Unit::Service(id)) = self.tracker().unit_of(sender) else {
            return;
        };
        let Some(spec) = self.services.set().spec(id) else {
            return;
        };
        match &self.notifier {
            Some(notifier) if spec.is_command() => notifier.relay(message, &mut self.cx),
            Some(_) | None => {}
        }
        if let Some(is_healthy) = notify::health(spec, message) {
            self.services.on_health(id, is_healthy, &mut self.cx);
        }
    }

    fn on_command(&mut self, client: RequestId, command: Command) {
        if command == Command::Shutdown && !self.trigger.was_signalled() {
            let info = SigInfo { signal: Signal::TERM, sender: Sender::Other };
            self.on_shutdown_signal(Received { info, sent_at: self.cx.now, tty: None });
        }
        for forward in self.control.on_command(client, command, &mut self.services, &mut self.cx) {
            self.forward(forward);
        }
    }

    fn reconcile(&mut self) {
        self.options = self.services.reconcile();
        self.sequence.set_options(self.options.clone());
        self.cx.push(Action::Reconcile);
    }

    fn on_scan(&mut self, snapshot: &Snapshot) {
        let Self { services, cx, .. } = self;
        let by_unit = services.stops.trees.group_by_unit(snapshot, cx);
        let view = |id: ServiceId| services.stops.trees.view(&by_unit, Unit::Service(id));
        let shutdown_signals = self.forwarding.on_scan(view, cx);
        self.control.status.on_scan(&by_unit, services, cx);
        if self.sequence.has_ended() {
            return;
        }

        if services.stops.finish_drains(&by_unit, cx) {
            // The stop signal must go out on this very scan, while no request is in flight.
            self.advance_shutdown();
        }
        for gone in self.services.stops.on_scan(&by_unit, &mut self.cx) {
            self.on_gone(gone);
        }
        for received in shutdown_signals {
            self.on_shutdown_signal(received);
        }
    }

    /// Lets one part act on the time. Returns whether more may follow from that.
    fn advance(&mut self) -> bool {
        if self.services.needs_reconcile() {
            self.reconcile();
            return true;
        }
        self.announce_readiness();

        let is_shutting_down = self.is_shutting_down();
        let Self { services, cx, .. } = self;
        if let Some(gone) = services.stops.trees.advance(cx) {
            self.on_gone(gone);
            return true;
        }
        let has_advanced = if is_shutting_down {
            self.control.orders.advance(services, cx) || self.advance_shutdown()
        } else {
            services.fail_overdue_check(cx)
                || services.advance(self.terminal.is_wanted(), cx)
                || self.control.orders.advance(services, cx)
                || (self.control.orders.is_empty() && services.end_if_steps_are_done(cx))
        };
        if has_advanced || self.cx.has_actions() {
            return true;
        }

        let wanted = self.control.status.wanted_scan().or(self.forwarding.wanted_scan());
        if !self.services.stops.scan_if_due(wanted, &mut self.cx) {
            self.services.run_due_check(&mut self.cx);
        }
        false
    }

    /// Tells systemd and the log of a change in readiness.
    fn announce_readiness(&mut self) {
        let readiness = self.readiness();
        if let Some(notifier) = &mut self.notifier {
            notifier.on_readiness(readiness, &mut self.cx);
        }

        let was_ready = self.readiness == Readiness::Ready;
        self.readiness = readiness;
        if !was_ready || readiness != Readiness::Unready {
            return;
        }
        if let Some(id) = self.services().first_unready() {
            self.cx.log(LogEvent::Unready(id));
        }
    }

    fn advance_shutdown(&mut self) -> bool {
        match self.sequence.advance(&mut self.services, &mut self.cx) {
            None => return false,
            Some(Progress::Advanced) => {}
            Some(Progress::StartHook(hook)) => {
                let exit_code = match hook {
                    Hook::PreStop => None,
                    Hook::PostStop => Some(self.run_result().code),
                };
                self.cx.push(Action::Start(Start { exit_code, ..Start::from(Unit::Hook(hook)) }));
            }
            Some(Progress::Exit) => {
                self.terminal.on_end(&mut self.cx);
                self.cx.push(Action::Exit(self.run_result()));
            }
        }
        true
    }

    fn run_result(&self) -> RunResult {
        self.services.results().run_result(Circumstances {
            was_signalled: self.trigger.was_signalled(),
            was_forced: self.trigger.was_forced(),
            ctrl_c_was_typed: self.terminal.ctrl_c_was_typed(),
            dropped: self.services.stops.traffic.dropped.by_service(),
            cut_streams: self.services.stops.traffic.dropped.streams.cut_by_service(),
            post_stop_failed: self.sequence.hooks.post_stop_failed(),
        })
    }
}

#[cfg(test)]
mod tests;
