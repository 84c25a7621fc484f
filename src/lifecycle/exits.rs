//! What the end of a process means: a restart, a stop, or a fact for the verdict.

use super::event::{Action, Note, Time};
use super::ledger::Mark;
use super::sweep::Sweep;
use super::{Lifecycle, State};
use crate::plan::{Restart, ServiceId};
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Also how long a service must run for its back-off to start over.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

impl Lifecycle<'_> {
    pub(super) fn on_exit(&mut self, pid: Pid, status: Status, group: Option<Pid>, now: Time) {
        self.pace.stale = true;
        // A signal that came in the same turn is still queued, and the pid is now free for reuse.
        self.actions.retain_mut(|action| match action {
            Action::Send(target, _) if *target == Target::Job(pid) => {
                *target = Target::Remnant(pid);
                true
            }
            Action::Send(target, _) => *target != Target::Process(pid),
            _ => true,
        });
        let asked = match self.ledger.remove(pid) {
            Some(entry) => match entry.mark {
                Mark::Asked(signal) => Some((entry.owner, entry.group, signal)),
                Mark::Untouched | Mark::Deaf | Mark::Killed => None,
            },
            None => group.and_then(|group| self.asked_with_group(group)),
        };
        let sent = asked.map(|(_, _, signal)| signal);
        if let Some(id) = self.services.iter().position(|run| run.root() == Some(pid)) {
            self.services[id].sent_to_root = sent;
            return self.on_root_exit(id, status, now);
        }
        if self.hook.is_some_and(|hook| hook.pid == pid) {
            return self.on_hook_end(Some(status), now);
        }
        if self.plan.warn_on_reap {
            self.tell(Note::OrphanReaped(pid, status));
        }
        if let Some((id, group, signal)) = asked
            && self.services[id].group == Some(group)
        {
            self.on_asked_leftover_exit(id, pid, status, signal);
        }
        if let Some(command) = self.lingering() {
            self.on_daemon_exit(command, status, sent);
        }
    }

    /// Under `--wait-all` a launcher's 0 says nothing of how its daemon ends. The last process to
    /// end does, or in a stop the worst.
    fn on_daemon_exit(&mut self, command: ServiceId, status: Status, sent: Option<Signal>) {
        let obeyed = Status::Killed(self.stop_signal(command));
        let status = match sent {
            Some(sent) if status.code() == sent.exit_code() => obeyed,
            _ => status,
        };
        let badness = |status: Status| {
            u8::from(status.code() != 0) + u8::from(status.code() != 0 && status != obeyed)
        };
        if !self.is_stopping()
            || self
                .daemon_status
                .is_none_or(|worst| badness(status) > badness(worst))
        {
            self.daemon_status = Some(status);
        }
    }

    fn asked_with_group(&self, group: Pid) -> Option<(ServiceId, Pid, Signal)> {
        let id = self
            .services
            .iter()
            .position(|run| run.group == Some(group))?;
        let sweep = self.services[id].sweep.as_ref()?;
        sweep.group_asked.then_some((id, group, sweep.signal))
    }

    /// A wrapper shell dies of the stop signal at once. The server behind it has the real result.
    fn on_asked_leftover_exit(&mut self, id: ServiceId, pid: Pid, status: Status, sent: Signal) {
        let run = &mut self.services[id];
        let ours = run.sweep.as_ref().is_none_or(Sweep::is_killing);
        let failed = ![0, sent.exit_code()].contains(&status.code());
        if failed && !ours && run.leftover_failure.is_none() {
            run.leftover_failure = Some((pid, status));
            self.count_leftover_failure(id);
        }
    }

    /// Runs when either fact is learnt: the leftover and the root are reaped in any order.
    fn count_leftover_failure(&mut self, id: ServiceId) {
        let run = &self.services[id];
        if let Some((pid, status)) = run.leftover_failure.filter(|_| run.died_of_stop_signal) {
            self.tell(Note::LeftoverFailed(pid, status));
            self.count_failure(id, status.code());
        }
    }

    pub(super) fn on_root_exit(&mut self, id: ServiceId, status: Status, now: Time) {
        let restart_in = self.backoff(id, status, now);
        let as_asked = self.services[id].sweep.is_some()
            && (status.code() == 0
                || self.ended_by_stop_signal(id, status)
                || self.was_killed(id, status));
        let run = &mut self.services[id];
        let lingers = self.plan.wait_all && self.plan.command() == Some(id) && run.group.is_some();
        run.state = match restart_in {
            Some(backoff) => State::Due(now + backoff),
            None if lingers && run.sweep.is_none() => State::Lingering(status),
            None => State::Ended,
        };
        self.tell(Note::ServiceEnded {
            id,
            status,
            as_asked,
            restart_in,
        });
        match self.services[id].state {
            // Its workers would hold the port against the next instance.
            State::Due(_) => self.begin_sweep(id, now),
            State::Lingering(_) => {}
            _ => self.conclude(id, status, now),
        }
        if self
            .being_stopped()
            .all(|id| self.services[id].root().is_none())
            && self.is_stopping()
        {
            // The next phase waits for nothing but a survey.
            self.pace.skip_rest();
        }
    }

    /// How long until the service is started again, if it will be.
    fn backoff(&mut self, id: ServiceId, status: Status, now: Time) -> Option<Duration> {
        let wanted = match self.plan.services[id].restart {
            Restart::Never => false,
            Restart::OnFailure => status.code() != 0,
            Restart::Always => true,
        };
        if !wanted || self.is_stopping() {
            return None;
        }
        let run = &mut self.services[id];
        if now >= run.started_at + LONGEST_BACKOFF {
            run.backoff = Duration::ZERO;
        }
        run.backoff = (run.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        Some(run.backoff)
    }

    /// No process of the service is left, or none is waited for any longer.
    pub(super) fn on_service_gone(&mut self, id: ServiceId, now: Time) {
        if let State::Lingering(own) = self.services[id].state {
            self.services[id].state = State::Ended;
            let last = self
                .daemon_status
                .filter(|_| self.code_of(id, own.code()) == 0);
            self.conclude(id, last.unwrap_or(own), now);
        }
        // Under `--pause` nothing was asked of a command, so nothing can time out.
        let in_turn = self.being_stopped().contains(&id) && !self.is_clearing();
        let counts = in_turn && !self.plan.services[id].words.is_empty();
        let run = &mut self.services[id];
        self.verdict.timed_out |= run.sweep.take().is_some_and(|sweep| sweep.overran) && counts;
        run.group = None;
        run.leftover_failure = None;
        if run.root().is_some() {
            run.state = State::Ended;
        }
        self.ledger.forget_service(id);
    }

    /// The service has ended for good, with `status`.
    fn conclude(&mut self, id: ServiceId, status: Status, now: Time) {
        let is_command = self.plan.command() == Some(id);
        self.services[id].ready_by = None;
        if self.is_stopping() {
            return self.conclude_in_stop(id, status);
        }
        let code = self.code_of(id, status.code());
        if is_command {
            self.verdict.interrupted = self.ctrl_c_typed && code == Signal::INT.exit_code();
            self.verdict.settled = Some(code);
            self.stop_at_once(now);
        } else if code != 0 || !self.plan.services[id].once {
            self.give_up_on(id, code.max(1), now);
        }
    }

    fn was_killed(&self, id: ServiceId, status: Status) -> bool {
        let sweep = self.services[id].sweep.as_ref();
        status == Status::Killed(Signal::KILL) && sweep.is_some_and(Sweep::is_killing)
    }

    fn ended_by_stop_signal(&self, id: ServiceId, status: Status) -> bool {
        let mut signals = self.services[id]
            .sent_to_root
            .into_iter()
            .chain([self.stop_signal(id)]);
        signals.any(|signal| status.code() == signal.exit_code())
            // A shell passes on the code of a command that got TERM instead.
            || (status.code() == Signal::TERM.exit_code() && self.ledger.has_asked_with(id, Signal::TERM))
    }

    fn conclude_in_stop(&mut self, id: ServiceId, status: Status) {
        if self.was_killed(id, status) {
            return;
        }
        let obeyed = self.ended_by_stop_signal(id, status);
        if obeyed || (self.ctrl_c_typed && status.code() == Signal::INT.exit_code()) {
            self.count_cut_off(id, status.code());
        }
        if !obeyed {
            return self.count_failure(id, status.code());
        }
        self.services[id].died_of_stop_signal = matches!(status, Status::Killed(_));
        self.count_leftover_failure(id);
    }

    /// The stop ended a service, or kept it from starting. That matters if it had work to finish.
    pub(super) fn count_cut_off(&mut self, id: ServiceId, code: u8) {
        let code = self.code_of(id, code);
        let is_work = self.plan.command() == Some(id) || self.plan.services[id].once;
        if !is_work || code == 0 || self.verdict.settled.is_some() {
            return;
        }
        self.verdict.interrupted |= self.ctrl_c_typed;
        if self.plan.batch {
            let slot = match self.is_late(id) {
                true => &mut self.verdict.late_failure,
                false => &mut self.verdict.cut_off,
            };
            slot.get_or_insert(code);
        }
    }

    fn count_failure(&mut self, id: ServiceId, code: u8) {
        let code = self.code_of(id, code);
        if code == 0 {
            return;
        }
        if self.missed_start == Some(id) {
            self.verdict.settled = Some(code);
        }
        let slot = match self.is_late(id) {
            true => &mut self.verdict.late_failure,
            false if self.plan.command() == Some(id) => &mut self.verdict.command_failure,
            false => &mut self.verdict.service_failure,
        };
        slot.get_or_insert(code);
    }

    fn is_late(&self, id: ServiceId) -> bool {
        let sweep = self.services[id].sweep.as_ref();
        sweep.is_some_and(Sweep::is_past_last_call)
    }

    /// Applies `--ok-exit`.
    fn code_of(&self, id: ServiceId, code: u8) -> u8 {
        let forgiven = self.plan.command() == Some(id) && self.plan.ok_exits.contains(&code);
        if forgiven { 0 } else { code }
    }

    pub(super) fn give_up_on(&mut self, id: ServiceId, code: u8, now: Time) {
        self.verdict.settled = Some(code);
        self.verdict.announced = true;
        self.tell(Note::GaveUpOn(id));
        self.stop_at_once(now);
    }
}
