//! Every decision, with no I/O and no clock: events and the time go in, actions come out.
//!
//! Each part keeps its own state and rules. This file only routes: an event to the parts that it
//! concerns, and one part's answer to the next. [`Lifecycle::handle`] records what happened and
//! [`Lifecycle::next_action`] works out what follows, so events that arrive together are all
//! known before any is acted on.

mod account;
mod action;
mod answer;
mod checks;
mod cuts;
mod descendants;
mod drain;
mod errands;
mod event;
mod forwarding;
mod hooks;
mod note;
mod notify;
mod outcome;
mod owners;
mod pace;
mod requests;
mod sequence;
mod service;
mod services;
mod stopper;
mod terminal;
mod traffic;

pub use action::{Action, Depth, Scan, Start};
pub use answer::{Answer, Overview};
pub use checks::verdict;
pub use descendants::Descendants;
pub use event::{Event, Exit, Hook, Owner, Surroundings, Ticket, Time, Tty, Verdict};
pub use note::{Named, Names, Note};
pub use outcome::{Cause, Ending, Outcome};
pub use service::Condition;
pub use services::Readiness;
pub use stopper::{Decision, Exemption, Forecast, Why};

use crate::plan::budget::{self, Step, Turn};
use crate::plan::{CheckId, Errand, Phase, Plan, Purpose, ServiceId};
use crate::process::{Coverage, Pid, Received, Status, Table};
use crate::signal::Signal;
use account::Account;
use action::Actions;
use checks::Checks;
use cuts::Cuts;
use descendants::Gone;
use drain::Drains;
use errands::{Chore, Errands};
use forwarding::{Forwarding, Passing};
use notify::Notifier;
use outcome::{Circumstances, End, Manner, Origin, Role, Work};
use requests::{Effect, Requests};
use sequence::{Awaited, Call, Sequence};
use service::{Fate, May, Recall, Service, State};
use services::{Progress, Services};
use std::time::Duration;
use stopper::{Order, View};
use terminal::Terminal;
use traffic::Watch;

#[derive(Debug)]
pub struct Lifecycle<'p> {
    plan: &'p Plan,
    requests: Requests,
    sequence: Sequence<'p>,
    services: Services<'p>,
    checks: Checks<'p>,
    descendants: Descendants,
    forwarding: Forwarding<'p>,
    drains: Drains<'p>,
    watch: Watch,
    cuts: Cuts,
    notifier: Notifier<'p>,
    terminal: Terminal,
    errands: Errands<'p>,
    account: Account<'p>,
    actions: Actions,
}

impl<'p> Lifecycle<'p> {
    pub fn new(plan: &'p Plan, surroundings: Surroundings) -> Self {
        Self {
            plan,
            requests: Requests::default(),
            sequence: Sequence::new(plan),
            services: Services::new(plan, surroundings.most_at_once),
            checks: Checks::new(plan, surroundings.most_at_once),
            descendants: Descendants::new(
                surroundings.adopts_orphans,
                plan.runs_one_program().then_some(Owner::Service(0)),
            ),
            forwarding: Forwarding::new(plan),
            drains: Drains::new(plan),
            watch: Watch::default(),
            cuts: Cuts::default(),
            notifier: Notifier::new(plan),
            terminal: Terminal::new(plan.terminal, surroundings),
            errands: Errands::new(plan),
            account: Account::new(plan),
            actions: Actions::default(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        let is_stopping = self.is_stopping();
        let (terminal, actions) = (&mut self.terminal, &mut self.actions);
        match event {
            _ if self.sequence.has_ended() => {}
            Event::Signal {
                received,
                came_at,
                tty,
            } => self.on_signal(received, tty, came_at, now),
            Event::Forked {
                owner,
                child,
                took_terminal,
            } => self.on_forked(owner, child, took_terminal, now),
            Event::Started(owner, result) => self.on_started(owner, result, now),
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
            Event::GroupEmptied(group) => self.descendants.on_group_emptied(group),
            Event::Childless => self.descendants.on_childless(),
            Event::Scanned(table) => self.on_scan(&table, now),
            Event::Dialled(id, verdict) => self.on_verdict(id, verdict, now),
            Event::Rechecked(key, socket) => {
                self.watch.on_rechecked(key, socket.as_ref());
                self.cuts.on_rechecked(socket.as_ref());
            }
            Event::Errand(ticket, errand) => self.on_errand(ticket, errand, now),
            Event::Closed(talk) => self.cuts.on_closed(talk),
            Event::Notified(sender, message) => {
                if let Some(Owner::Service(id)) = self.descendants.owner_of(&sender)
                    && let Some(is_healthy) = self.notifier.on_message(id, &message, actions)
                {
                    self.on_health(id, is_healthy, now);
                }
            }
        }
    }

    /// The next thing to do, or `None` to wait for an event or [`Self::next_wake`].
    pub fn next_action(&mut self, now: Time) -> Option<Action> {
        while self.actions.is_empty() && !self.sequence.has_ended() && self.advance(now) {}
        let action = self.actions.pop();
        if action.is_none() {
            self.descendants.on_idle();
        }
        Some(self.terminal.on_action(action?))
    }

    /// When there will be something to do without any event. `None` when idle.
    pub fn next_wake(&self) -> Option<Time> {
        let timers = [
            self.sequence.next_wake(),
            self.services.next_wake(),
            self.checks
                .next_wake(&|it| self.descendants.is_stopping(it)),
            self.descendants.next_wake(),
            self.drains.scan_due(),
            self.watch.next_wake(),
            self.cuts.next_wake(),
            self.descendants.scan_due(),
        ];
        timers
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !self.sequence.has_ended())
    }

    pub fn readiness(&self) -> Readiness {
        match self.is_stopping() {
            true => Readiness::Stopping,
            false => self.services.readiness(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.sequence.stop_began().is_some()
    }

    /// Once the run has ended: by when the stop was to be over, and when the grace is as good as
    /// used up. A run that simply came to its end has neither.
    pub fn deadlines(&mut self) -> (Time, Time) {
        let (began, ending) = (
            self.sequence.stop_began().unwrap_or_default(),
            self.ending(),
        );
        let after = |limit: Option<Duration>| {
            limit.map_or(Time::MAX, |it| began + it - budget::EXIT_RESERVE)
        };
        match ending.outcome {
            Outcome::Exited => (Time::MAX, Time::MAX),
            Outcome::Forced => (Time::ZERO, after(self.plan.grace)),
            _ => (
                after(budget::total(&budget::steps(self.plan))),
                after(self.plan.grace),
            ),
        }
    }

    pub fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    /// The command's pid while it runs.
    pub fn command_pid(&self) -> Option<Pid> {
        let command = Owner::Service(self.plan.command()?);
        self.descendants.owners().root(command)
    }

    pub fn has_lent_terminal(&self) -> bool {
        self.terminal.is_lent()
    }

    fn on_signal(&mut self, received: Received, tty: Option<Tty>, came_at: Time, now: Time) {
        let (plan, is_stopping) = (self.plan, self.is_stopping());
        let is_live = self.terminal.on_signal(received, tty, &mut self.actions);
        let Some(signal) = plan.rewrite(received.signal).filter(|_| is_live) else {
            return;
        };
        if plan.stop_on.contains(received.signal) {
            return self.on_request(received, came_at, now);
        }
        self.terminal.on_heard(received);
        let may_be_request = requests::may_be_request(plan, received, tty);
        self.forward(Passing {
            received,
            signal,
            came_at,
            may_be_request,
            to: None,
        });
        if (self.terminal).after_forwarding(tty, is_stopping, &mut self.actions) {
            self.forward(Passing::plain(Signal::CONT));
        }
    }

    fn on_request(&mut self, received: Received, came_at: Time, now: Time) {
        match (self.requests).on_request(self.plan, received, (came_at, now), &mut self.actions) {
            Effect::Stop => {
                self.terminal.on_heard(received);
                if let Some(request) = self.requests.first().filter(|_| !self.is_stopping()) {
                    let code = request.signal.exit_code();
                    self.begin_stop(
                        Origin {
                            code,
                            ..Origin::default()
                        },
                        now,
                    );
                }
            }
            Effect::Force => self.kill_everything(now),
            Effect::Nothing => {}
        }
    }

    fn forward(&mut self, passing: Passing) {
        (self.forwarding).forward(passing, &self.descendants, &mut self.actions);
    }

    fn on_forked(&mut self, owner: Owner, child: Result<Pid, u8>, took_terminal: bool, now: Time) {
        if let Ok(pid) = child {
            self.descendants.on_forked(owner, pid);
        }
        match (owner, child.map_err(Status::Exited)) {
            (Owner::Service(id), Ok(pid)) if self.plan.command() == Some(id) => {
                self.terminal.on_command_forked(pid, took_terminal);
            }
            (Owner::Service(id), Err(end)) => self.on_service_exit(id, end, None, now),
            (Owner::Hook(hook), Ok(pid)) => self.sequence.hooks().on_forked(hook, pid, now),
            (Owner::Hook(hook), Err(end)) => {
                self.sequence
                    .hooks()
                    .fail(hook, Some(end), &mut self.actions)
            }
            (Owner::Service(_) | Owner::Check(_), _) => {}
        }
    }

    fn on_started(&mut self, owner: Owner, result: Result<(), String>, now: Time) {
        match (owner, result, self.descendants.owners().root(owner)) {
            (Owner::Check(id), Err(cause), _) => self.on_verdict(id, Err(cause), now),
            (_, Err(cause), _) => self.actions.tell(Note::CannotRun(cause)),
            (Owner::Check(_), Ok(()), _) | (_, Ok(()), None) => {}
            (_, Ok(()), Some(pid)) => {
                self.actions.tell(Note::Started(owner, pid));
                if let Owner::Service(id) = owner {
                    self.services.update(id, Service::on_started);
                    if !self.is_stopping() && self.services.state(id) == State::Running {
                        self.checks.watch(id, now);
                    }
                }
            }
        }
    }

    fn on_verdict(&mut self, check: CheckId, verdict: Verdict, now: Time) {
        match (
            self.checks
                .on_verdict(check, verdict, now, &mut self.actions),
            check.purpose,
        ) {
            (Some(passes), Purpose::Ready) => self.on_health(check.service, passes, now),
            (Some(false), Purpose::Live) => self.recall(check.service, Recall::Hung, now),
            _ => {}
        }
        self.clear_check(check, now);
    }

    fn on_health(&mut self, id: ServiceId, is_healthy: bool, now: Time) {
        self.services.update(id, |it| it.on_health(is_healthy));
        if is_healthy && !self.is_stopping() && self.services.is_ready(id) {
            self.checks.on_ready(id, now);
        }
    }

    fn clear_check(&mut self, check: CheckId, now: Time) {
        let order = Order::kill(self.plan, self.sequence.stop_began(), false);
        self.descendants.clear(Owner::Check(check), order, now);
    }

    fn end_checks(&mut self, only: Option<ServiceId>, now: Time) {
        for check in self.checks.unwatch(only, &mut self.actions) {
            self.clear_check(check, now);
        }
    }

    fn on_errand(&mut self, ticket: Ticket, errand: Errand, now: Time) {
        let is_stopping = self.is_stopping();
        match self.errands.take(
            (ticket, errand),
            &self.services,
            is_stopping,
            &mut self.actions,
        ) {
            Some(Chore::Restart(ids)) => ids.for_each(|id| {
                self.actions.tell(Note::Restarting(id));
                self.recall(id, Recall::Ordered, now);
            }),
            Some(Chore::Signal(ids, signal)) => self.forward(Passing {
                to: Some(ids),
                ..Passing::plain(signal)
            }),
            None => {}
        }
    }

    /// Stops one service while the others run on.
    fn recall(&mut self, id: ServiceId, recall: Recall, now: Time) {
        if self.services.update(id, |it| it.recall(recall, now)) {
            self.end_checks(Some(id), now);
            if recall == Recall::Hung || !self.drains.begin_for(id, now, &mut self.actions) {
                self.stop_service(id, now);
            }
        }
    }

    fn on_exit(&mut self, exit: &Exit, now: Time) {
        let (pid, status, actions) = (exit.process.pid, exit.status, &mut self.actions);
        actions.forget(pid);
        let reaped = self.descendants.on_reaped(&exit.process, status);
        if self.plan.warn_on_reap && !reaped.is_root {
            actions.tell(Note::OrphanReaped(pid, status));
        }
        match (reaped.owner, reaped.is_root) {
            (Some(Owner::Service(id)), true) => {
                if self.plan.command() == Some(id) {
                    self.terminal.on_command_exit(status, exit.tty, actions);
                }
                self.on_service_exit(id, status, reaped.end, now);
            }
            (Some(Owner::Service(id)), false) => match (self.is_stopping(), reaped.end) {
                (false, _) => self.services.update(id, |it| it.on_descendant_exit(status)),
                (true, Some(end)) => self.account.on_end(id, end),
                (true, None) if self.services.lingering() == Some(id) => {
                    self.record_unasked(id, Role::Daemon, status)
                }
                (true, None) => {}
            },
            (Some(Owner::Hook(_)), true) => self.sequence.hooks().on_exit(pid, status, actions),
            (Some(Owner::Check(id)), true) => self.on_verdict(id, checks::verdict(status), now),
            _ => {}
        }
    }

    /// There is an `end` if it was being stopped.
    fn on_service_exit(&mut self, id: ServiceId, status: Status, end: Option<End>, now: Time) {
        let may = May {
            restart: !self.is_stopping(),
            linger: self.plan.wait_all && self.plan.command() == Some(id) && end.is_none(),
        };
        let fate = self.services.update(id, |it| it.on_exit(status, may, now));
        self.actions
            .tell(match end.map(|end| (end.work, end.manner)) {
                Some((Work::Wrapper { .. }, Manner::Obeyed(_))) => Note::WrapperEnded(id),
                _ => Note::ServiceEnded {
                    id,
                    status,
                    as_asked: end.is_some_and(|end| end.manner != Manner::Failed),
                    restart_in: if let Fate::RestartIn(pause) = fate {
                        Some(pause)
                    } else {
                        None
                    },
                },
            });
        match (fate, end) {
            (Fate::Linger, _) => return self.descendants.wait_for_all_of(Owner::Service(id)),
            (Fate::RestartIn(_), Some(_)) => {}
            (Fate::RestartIn(_), None) => {
                self.drains.cancel_for(id);
                self.stop_service(id, now);
            }
            (Fate::End(cause), _) if !self.is_stopping() => {
                self.conclude(id, cause, status.code(), now)
            }
            (Fate::End(_), Some(end)) => self.account.on_end(id, end),
            (Fate::End(_), None) => self.record_unasked(id, Role::Root, status),
        }
        self.end_checks(Some(id), now);
    }

    /// A service has ended for good, with no stop under way.
    fn conclude(&mut self, id: ServiceId, cause: Cause, code: u8, now: Time) {
        match self.account.origin_of_end(id, cause, code) {
            Some(origin) => self.begin_stop(origin, now),
            // The grace need keep no time for a step that has left nothing.
            None if self.plan.grace.is_some() => self.descendants.look_for_leftovers(id),
            None => {}
        }
    }

    fn record_unasked(&mut self, id: ServiceId, role: Role, status: Status) {
        let signal = self.order(id, Time::ZERO).signal;
        self.account
            .on_unasked_end((id, role), status, signal, &mut self.actions);
    }

    fn order_scan(&mut self, now: Time) {
        let everyone = self
            .errands
            .wants_scan()
            .then_some(0..self.plan.services.len());
        let to_forward = self.forwarding.to_scan();
        let depth = match (
            everyone.is_some() || self.drains.services().next().is_some(),
            &to_forward,
        ) {
            (true, _) => Depth::Full,
            (false, Some(_)) => Depth::Signals,
            (false, None) => Depth::Outline,
        };
        let others = everyone
            .or(to_forward)
            .unwrap_or_default()
            .chain(self.drains.services());
        let scan = self.descendants.order_scan(others.collect(), depth, now);
        let ports = self.drains.ports().to_vec();
        self.actions.push(Action::Scan(Scan { ports, ..scan }));
    }

    fn on_scan(&mut self, table: &Table, now: Time) {
        let shares = self.descendants.share_out(table, &mut self.actions);
        let view = |id: ServiceId| self.descendants.view(&shares, Owner::Service(id));
        let requests = self.forwarding.on_scan(&view, &mut self.actions);
        if self.errands.wants_scan() {
            let overview = self.overview(table, &view, now);
            self.errands.on_overview(&overview, &mut self.actions);
        }
        self.watch.on_scan(table.cost, now);
        // The stop signal goes out on this very table, while the idle instant lasts.
        for id in self
            .drains
            .on_scan((table, &view), &mut self.watch, now, &mut self.actions)
        {
            match self.plan.command() == Some(id) {
                true => _ = self.advance_stop(now),
                false => self.stop_service(id, now),
            }
        }
        let is_counted = self.is_stopping() && table.coverage != Coverage::Blind;
        for owner in self.descendants.being_stopped().filter(|_| is_counted) {
            if let Owner::Service(id) = owner {
                let connections = self.descendants.view(&shares, owner).connections();
                self.cuts
                    .on_scan((id, &connections), &mut self.watch, now, &mut self.actions);
            }
        }
        for gone in self
            .descendants
            .on_scan(&shares, &mut self.watch, now, &mut self.actions)
        {
            self.on_gone(gone, now);
        }
        for request in requests {
            self.on_request(request.received, request.came_at, now);
        }
    }

    fn overview<'v>(
        &self,
        table: &Table,
        view: &dyn Fn(ServiceId) -> View<'v>,
        now: Time,
    ) -> Overview {
        let service = |id: ServiceId| {
            let stopper = self.descendants.stopper(Owner::Service(id));
            let unbegun = || stopper::forecast(&self.order(id, now), view(id), None, now);
            let forecasts = stopper.map_or_else(unbegun, |it| it.forecast(view(id), now));
            (
                self.services.condition(id, stopper.is_some(), now),
                forecasts,
            )
        };
        Overview {
            readiness: self.readiness(),
            uptime: now,
            is_blind: table.coverage == Coverage::Blind,
            services: (0..self.plan.services.len()).map(service).collect(),
        }
    }

    fn on_gone(&mut self, gone: Gone, now: Time) {
        let Owner::Service(id) = gone.owner else {
            return;
        };
        let state = self.services.state(id);
        // What SIGKILL did not end, or what outlived a launcher that has gone already.
        if matches!(state, State::Recalled(_)) && !self.is_stopping() {
            self.on_service_exit(id, Status::Killed(Signal::KILL), None, now);
            return;
        }
        self.services.update(id, Service::on_gone);
        if let State::Lingering { own, last } = state {
            match self.is_stopping() {
                true => self.record_unasked(id, Role::Root, own),
                false => self.conclude(
                    id,
                    Cause::Exited,
                    self.account.code_of_daemon(id, own, last),
                    now,
                ),
            }
        }
        if self.sequence.is_stopping_a_phase() {
            self.account.on_stopped(id, gone.overran, &mut self.actions);
        }
    }

    fn begin_stop(&mut self, origin: Origin, now: Time) {
        let has_traffic = origin.cause == Cause::Request && self.services.have_all_run();
        self.sequence
            .begin(self.services.reached(), has_traffic, now);
        self.end_checks(None, now);
        let kept_from_running = self.services.on_stop_began();
        self.account
            .on_stop_began(origin, &kept_from_running, &mut self.actions);
    }

    fn turn(&self, phase: Phase) -> Turn {
        let owners = self.descendants.owners();
        Turn::of(self.plan, phase, &|id| {
            owners.may_have_processes(Owner::Service(id))
        })
    }

    fn order(&self, id: ServiceId, now: Time) -> Order {
        let is_running = !matches!(self.services.state(id), State::Ended | State::Clearing(_));
        let (turn, times) = (
            self.turn(self.plan.services[id].phase),
            (self.sequence.stop_began(), now),
        );
        Order::for_service(
            self.plan,
            (id, is_running),
            self.requests.first(),
            turn,
            times,
        )
    }

    fn stop_service(&mut self, id: ServiceId, now: Time) {
        (self.descendants).stop(Owner::Service(id), self.order(id, now), now);
    }

    fn stop_phase(&mut self, phase: Phase, now: Time) {
        let ids = self.plan.ids_of(phase);
        let elapsed = now - self.sequence.stop_began().unwrap_or(now);
        let limit = self
            .turn(phase)
            .limit(&self.plan.services[ids.clone()], elapsed);
        // The step before may have been cut short.
        self.drains.cancel();
        self.actions.tell(Note::StepBegan(Step::Stop(phase), limit));
        for id in ids {
            if self.services.state(id) == State::Ended
                || !self.drains.begin_for(id, now, &mut self.actions)
            {
                self.stop_service(id, now);
            }
        }
    }

    fn kill_everything(&mut self, now: Time) {
        self.sequence.cut_off(&mut self.actions);
        self.drains.cancel();
        let order = Order::kill(self.plan, self.sequence.stop_began(), true);
        let keeper = Owner::Service(self.plan.services.len() - 1);
        self.descendants.stop_all(order, keeper, now);
    }

    /// Lets one part act on the time, and returns whether anything may follow from that.
    fn advance(&mut self, now: Time) -> bool {
        self.notifier
            .on_readiness(self.readiness(), &mut self.actions);
        self.errands.advance(
            &self.services,
            self.sequence.stop_began().is_some(),
            &mut self.actions,
        );
        if let Some(gone) = self.descendants.advance(now, &mut self.actions) {
            self.on_gone(gone, now);
        } else if let Some((id, verdict)) = self.checks.overdue(now) {
            self.on_verdict(id, verdict, now);
        } else if !self.advance_stop(now) && !self.advance_start(now) && self.actions.is_empty() {
            let dues = [
                self.descendants.scan_due(),
                self.drains.scan_due(),
                self.watch.scan_due(),
            ];
            if self.forwarding.to_scan().is_some()
                || self.errands.wants_scan()
                || dues.into_iter().flatten().any(|at| now >= at)
            {
                self.order_scan(now);
            } else {
                self.watch.advance(now, &mut self.actions);
                let is_clearing = |check: Owner| self.descendants.is_stopping(check);
                self.checks.advance(&is_clearing, now, &mut self.actions);
            }
            return false;
        }
        true
    }

    fn advance_start(&mut self, now: Time) -> bool {
        let progress = (!self.is_stopping()).then(|| self.services.advance(now));
        match progress.flatten() {
            Some(Progress::Start(id)) => self.actions.push(Action::Start(Start {
                wants_terminal: self.plan.command() == Some(id) && self.terminal.is_wanted(),
                ..Owner::Service(id).into()
            })),
            Some(Progress::MissedStart(id)) => {
                self.actions.tell(Note::MissedStart(id));
                let (cause, service) = (Cause::StartTimeout, Some(id));
                self.begin_stop(
                    Origin {
                        cause,
                        service,
                        code: 1,
                    },
                    now,
                );
            }
            Some(Progress::AllStarted) => self.actions.tell(Note::Running),
            Some(Progress::AllDone) => self.begin_stop(
                Origin {
                    cause: Cause::StepsDone,
                    ..Origin::default()
                },
                now,
            ),
            None => return false,
        }
        true
    }

    fn advance_stop(&mut self, now: Time) -> bool {
        if !self.is_stopping() {
            return false;
        }
        let awaited = Awaited {
            server: !self.services.have_nothing_to_serve(),
            drain: self.drains.is_waiting(),
            phase: self.descendants.is_stopping_any_in_turn(),
            any_stop: self.descendants.is_stopping_any(),
        };
        match self.sequence.advance(awaited, now, &mut self.actions) {
            Some(Call::Nothing) => {}
            Some(Call::StartHook(hook)) => {
                let exit_code = (hook == Hook::PostStop).then(|| self.ending().code);
                let start = Owner::Hook(hook).into();
                (self.actions).push(Action::Start(Start { exit_code, ..start }));
            }
            Some(Call::BeginDrain) => self.drains.begin_step(now),
            Some(Call::StopPhase(phase)) => self.stop_phase(phase, now),
            Some(Call::KillEverything) => self.kill_everything(now),
            Some(Call::Exit) if !self.cuts.settle(now, &mut self.actions) => return false,
            Some(Call::Exit) => {
                self.sequence.end(&mut self.actions);
                self.terminal.on_end(&mut self.actions);
                let ending = self.ending();
                self.actions.push(Action::Exit(ending));
            }
            None => return false,
        }
        true
    }

    fn ending(&mut self) -> Ending {
        let circumstances = Circumstances {
            is_requested: self.requests.first().is_some(),
            is_forced: self.requests.is_forced(),
            was_interrupted: self.terminal.was_interrupted(),
            cut: self.cuts.cut(),
            post_stop_failed: self.sequence.hooks().post_stop_failed(),
        };
        self.account.ending(circumstances)
    }
}

#[cfg(test)]
mod tests;
