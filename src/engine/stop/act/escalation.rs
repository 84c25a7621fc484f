//! One unit's stop over time: the stop rule, the last call, SIGKILL, and a bounded wait.
//!
//! `engine/mod.rs` defines "stop rule" and "last call".

use super::signaller::Signaller;
use crate::engine::exit::result::{ExitKind, ProcessExit, Relation};
use crate::engine::stop::decide::forecast::{self, Forecast};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::{KillTargets, UnitView};
use crate::engine::traffic::Traffic;
use crate::engine::{Context, Depth, LogEvent, ProcessList, Unit};
use crate::types::{Coverage, ExitStatus, Identity, Process, Signal, Target, Time, earliest};
use std::collections::HashSet;
use std::time::Duration;

/// The last scan starts this long before SIGKILL, plus twice the time that a scan takes.
pub const LAST_SCAN_LEAD: Duration = Duration::from_millis(2);
/// The longest wait for processes to die of SIGKILL.
pub const KILL_WAIT: Duration = Duration::from_secs(2);
/// Even when time is up, new processes are found and killed for this many scans.
const MIN_KILL_SCANS: u8 = 8;

#[derive(Debug)]
enum State {
    /// Waiting for its first scan.
    New,
    Signalling,
    AfterLastCall {
        last_scan_at: Time,
    },
    /// The processes that are left. Listing them for the log in advance keeps SIGKILL on time.
    AboutToKill(ProcessList),
    Killing(Killing),
}

#[derive(Debug, Default)]
struct Killing {
    since: Time,
    scans: u8,
    /// The last scan found nobody who had not been sent SIGKILL.
    has_reached_all: bool,
    killed: HashSet<Identity>,
    left: ProcessList,
}

#[derive(Debug)]
pub struct TreeStop {
    unit: Unit,
    params: StopParams,
    state: State,
    signaller: Signaller,
    timed_out: bool,
    /// Who was there at the last scan that was not cut short.
    last_seen: ProcessList,
}

impl TreeStop {
    pub fn new(unit: Unit, params: StopParams) -> Self {
        Self {
            unit,
            params,
            state: State::New,
            signaller: Signaller::default(),
            timed_out: false,
            last_seen: ProcessList::default(),
        }
    }

    /// Restarts the clock. Nobody is signalled twice, and a timeout is not forgotten.
    pub fn renew(&mut self, params: StopParams) {
        self.params = params;
        if !self.is_killing() {
            self.state = State::New;
        }
    }

    pub fn give_up_at(&mut self, at: Option<Time>) {
        self.params.give_up_at = at;
    }

    pub fn set_early_call(&mut self, at: Option<Time>) {
        self.params.early_call = if self.params.is_for_shutdown { at } else { None };
    }

    pub fn is_for_shutdown(&self) -> bool {
        self.params.is_for_shutdown
    }

    /// Whether it took the last call or SIGKILL to end something.
    pub fn timed_out(&self) -> bool {
        self.timed_out
    }

    fn is_past_last_call(&self) -> bool {
        match self.state {
            State::New | State::Signalling => false,
            State::AfterLastCall { .. } | State::AboutToKill(_) | State::Killing(_) => true,
        }
    }

    /// Whether scans must read each process in full. Hooks and checks are only ever killed, which
    /// needs no details.
    pub fn wants_details(&self) -> bool {
        matches!(self.unit, Unit::Service(_)) && !self.is_about_to_kill() && !self.is_killing()
    }

    pub fn depth(&self) -> Depth {
        match (self.wants_details(), self.signaller.needs_activity()) {
            (false, _) => Depth::Stat,
            (true, false) => Depth::Full,
            (true, true) => Depth::Activity,
        }
    }

    pub fn is_about_to_kill(&self) -> bool {
        matches!(self.state, State::AboutToKill(_))
    }

    pub fn is_killing(&self) -> bool {
        matches!(self.state, State::Killing(_))
    }

    /// When SIGKILL is due, if it has not been sent yet.
    pub fn kill_at(&self) -> Option<Time> {
        if self.is_killing() { None } else { self.params.deadline() }
    }

    /// When the stop needs a scan to go on.
    pub fn scan_due(&self) -> Option<Time> {
        match &self.state {
            State::New => Some(Time::ZERO),
            State::Signalling => earliest([self.params.last_call(), self.signaller.next_change()]),
            State::AfterLastCall { last_scan_at } => Some(*last_scan_at),
            State::AboutToKill(_) => None,
            State::Killing(killing) if killing.has_reached_all => None,
            State::Killing(_) => Some(Time::ZERO),
        }
    }

    /// When the stop acts without a scan.
    pub fn timer(&self) -> Option<Time> {
        match &self.state {
            State::AboutToKill(_) => self.params.deadline(),
            State::Killing(killing) => {
                earliest([self.params.give_up_at, Some(killing.since + KILL_WAIT)])
            }
            State::New | State::Signalling | State::AfterLastCall { .. } => None,
        }
    }

    /// Returns whether the stop gives up on the processes that SIGKILL has not ended.
    pub fn on_timer(&mut self, targets: KillTargets, cx: &mut Context) -> bool {
        match &mut self.state {
            State::AboutToKill(left) => {
                if let Some(main) = targets.main {
                    cx.send(Target::Leader(main), Signal::KILL);
                } else if let Some(pgid) = targets.pgid {
                    cx.send(Target::Group(pgid), Signal::KILL);
                }
                if targets.is_last {
                    cx.send(Target::Everyone, Signal::KILL);
                }
                cx.log(LogEvent::Killed(self.unit, std::mem::take(left)));
                self.timed_out = true;
                self.state = State::Killing(Killing { since: cx.now, ..Killing::default() });
                false
            }
            State::Killing(killing)
                if killing.has_reached_all || killing.scans >= MIN_KILL_SCANS =>
            {
                cx.log(LogEvent::Abandoned(std::mem::take(&mut killing.left)));
                true
            }
            State::New | State::Signalling | State::AfterLastCall { .. } | State::Killing(_) => {
                false
            }
        }
    }

    pub fn on_scan(&mut self, view: UnitView<'_>, traffic: &mut Traffic, cx: &mut Context) {
        if let State::Killing(killing) = &mut self.state {
            killing.on_scan(view, cx);
            return;
        }
        if self.signaller.is_holding() && !self.is_past_last_call() {
            self.params.postpone(cx.now);
        }
        let deadline = self.params.deadline();
        let view = self.params.view(view);
        if view.snapshot.coverage != Coverage::Partial
            && !cx.is_due(deadline)
            && !self.is_past_last_call()
        {
            self.signaller.advance(&self.params, view, traffic, cx);
            self.state = State::Signalling;
            if cx.is_due(self.params.last_call()) {
                self.last_call(view, traffic, cx);
            }
        }

        let last_scan_at = match self.state {
            State::AfterLastCall { last_scan_at } => Some(last_scan_at),
            State::New | State::Signalling | State::AboutToKill(_) | State::Killing(_) => deadline,
        };
        if view.snapshot.coverage != Coverage::Partial || self.last_seen.count == 0 {
            self.last_seen = ProcessList::of_living(view.processes);
        }
        if cx.is_due(last_scan_at) {
            self.state = State::AboutToKill(self.last_seen.clone());
        }
    }

    fn last_call(&mut self, view: UnitView<'_>, traffic: &mut Traffic, cx: &mut Context) {
        let Some(deadline) = self.params.deadline() else {
            return;
        };
        self.timed_out |= self.signaller.last_call(&self.params, view, traffic, cx);
        let last_scan_at = deadline.saturating_sub(2 * view.snapshot.cost + LAST_SCAN_LEAD);
        self.state = State::AfterLastCall { last_scan_at };
    }

    /// Whether the end of `process` may bring the turn of what it ran.
    pub fn awaits_end_of(&self, process: &Process) -> bool {
        let record = self.signaller.history().of(process);
        record.signalled.is_some_and(|first| first.had_children && !first.was_handled)
    }

    pub fn forecast(&self, view: UnitView<'_>, now: Time) -> Vec<Forecast> {
        forecast::forecast(&self.params, view, Some(self.signaller.history()), now)
    }

    /// `None` if the exit has no bearing on the service's result.
    pub fn on_reaped(
        &mut self,
        process: &Process,
        status: ExitStatus,
        relation: Option<Relation>,
    ) -> Option<ProcessExit> {
        let mut exit = self.signaller.on_reaped(&self.params, process, status, relation)?;
        exit.is_late = self.is_past_last_call();
        if self.is_killing() && status == ExitStatus::Killed(Signal::KILL) {
            exit.kind = ExitKind::Killed;
        }
        Some(exit)
    }
}

impl Killing {
    /// Kills the processes that the first SIGKILL could not reach, or that were forked just before
    /// it.
    fn on_scan(&mut self, view: UnitView<'_>, cx: &mut Context) {
        if view.targets.is_last && view.snapshot.coverage == Coverage::NoProc {
            // The unit may have become the last service only now.
            cx.send(Target::Everyone, Signal::KILL);
        }
        self.has_reached_all = true;
        for process in view.processes.iter().filter(|process| !process.is_zombie) {
            if self.killed.insert(process.identity()) {
                self.has_reached_all = false;
                // The kernel signals a whole group at once, so no fork can slip past.
                let target =
                    if process.is_group_leader() { Target::Leader } else { Target::Process };
                cx.send(target(process.pid), Signal::KILL);
            }
        }
        self.scans = self.scans.saturating_add(1);
        self.left = ProcessList::of_living(view.processes);
    }
}
