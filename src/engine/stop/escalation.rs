//! One owner's way from stop signal to SIGKILL: ask, last call, kill, a bounded wait.

pub use super::forecast::forecast;
pub use super::params::{StopParams, latest};
pub use super::tree::{Node, ProcessTree};
pub use crate::engine::tracking::view::UnitView;

use super::strategy::Asking;
use crate::engine::action::Actions;
use crate::engine::control::reply::Forecast;
use crate::engine::event::{Time, Unit};
use crate::engine::exit::code::{Manner, ProcessExit, Role};
use crate::engine::log_event::{LogEvent, ProcessList};
use crate::engine::tracking::units::KillTargets;
use crate::engine::traffic::in_flight::ConnectionWatch;
use crate::types::process::{Coverage, ExitStatus, Identity, Process, Target};
use crate::types::signal::Signal;
use std::collections::HashSet;
use std::time::Duration;

const EARLIEST_LAST_CALL: Duration = Duration::from_secs(2);
/// Added to twice the cost of a scan, so that those left have been named by the deadline.
pub const NAMING_LEAD: Duration = Duration::from_millis(2);
/// The longest wait for what SIGKILL was sent to.
pub const KILL_WAIT: Duration = Duration::from_secs(2);
/// Past the time to give up, new processes are still chased for this many scans.
const LEAST_KILL_ROUNDS: u8 = 8;

#[derive(Debug)]
enum State {
    Opening,
    Asking,
    AfterLastCall {
        name_at: Time,
    },
    /// These are left. Naming them ahead of the deadline keeps SIGKILL on time.
    Doomed(ProcessList),
    Killing {
        since: Time,
        rounds: u8,
        found_more: bool,
        killed: HashSet<Identity>,
        left: ProcessList,
    },
}

#[derive(Debug)]
pub struct TreeStop {
    unit: Unit,
    order: StopParams,
    began: Time,
    state: State,
    asking: Asking,
    overran: bool,
}

impl TreeStop {
    pub fn new(unit: Unit, order: StopParams, now: Time) -> Self {
        Self {
            unit,
            order,
            began: now,
            state: State::Opening,
            asking: Asking::default(),
            overran: false,
        }
    }

    /// The clock starts again, but nobody is asked twice and an overrun is not forgotten.
    pub fn renew(&mut self, order: StopParams, now: Time) {
        (self.order, self.began) = (order, now);
        if !self.is_killing() {
            self.state = State::Opening;
        }
    }

    pub fn give_up_by(&mut self, latest: Option<Time>) {
        self.order.latest = latest;
    }

    fn deadline(&self) -> Option<Time> {
        Some(self.began + self.order.timeout?)
    }

    fn last_call(&self) -> Option<Time> {
        Some(self.deadline()? - (self.order.timeout? / 10).min(EARLIEST_LAST_CALL))
    }

    pub fn unit(&self) -> Unit {
        self.unit
    }

    pub fn is_in_turn(&self) -> bool {
        self.order.is_in_turn
    }

    /// Whether it took the last call or SIGKILL to end something.
    pub fn overran(&self) -> bool {
        self.overran
    }

    pub fn is_past_last_call(&self) -> bool {
        !matches!(self.state, State::Opening | State::Asking)
    }

    pub fn wants_details(&self) -> bool {
        matches!(self.unit, Unit::Service(_)) && !self.is_doomed() && !self.is_killing()
    }

    pub fn is_doomed(&self) -> bool {
        matches!(self.state, State::Doomed(_))
    }

    pub fn is_killing(&self) -> bool {
        matches!(self.state, State::Killing { .. })
    }

    /// The SIGKILL deadline, while it is still to be met.
    pub fn pending_deadline(&self) -> Option<Time> {
        self.deadline().filter(|_| !self.is_killing())
    }

    /// When it must see a scan to go on.
    pub fn scan_due(&self) -> Option<Time> {
        match self.state {
            State::Opening => Some(Time::ZERO),
            State::Asking => self
                .last_call()
                .into_iter()
                .chain(self.asking.next_change())
                .min(),
            State::AfterLastCall { name_at } => Some(name_at),
            State::Doomed(_) => None,
            State::Killing { found_more, .. } => found_more.then_some(Time::ZERO),
        }
    }

    /// When it acts without a scan.
    pub fn timer(&self) -> Option<Time> {
        match self.state {
            State::Doomed(_) => self.deadline(),
            State::Killing { since, .. } => Some(
                self.order
                    .latest
                    .unwrap_or(Time::MAX)
                    .min(since + KILL_WAIT),
            ),
            State::Opening | State::Asking | State::AfterLastCall { .. } => None,
        }
    }

    /// The [`Self::timer`] is due. Returns whether it gives up on what SIGKILL has not ended.
    pub fn on_timer(&mut self, handles: KillTargets, now: Time, actions: &mut Actions) -> bool {
        match &mut self.state {
            State::Doomed(names) => {
                let names = std::mem::take(names);
                self.kill(handles, now, actions);
                actions.tell(LogEvent::Killed(self.unit, names));
                false
            }
            State::Killing {
                rounds,
                found_more,
                left,
                ..
            } if !*found_more || *rounds >= LEAST_KILL_ROUNDS => {
                actions.tell(LogEvent::Abandoned(std::mem::take(left)));
                true
            }
            _ => false,
        }
    }

    /// Sends SIGKILL to all that can be reached at once. Scans then find the rest.
    fn kill(&mut self, handles: KillTargets, now: Time, actions: &mut Actions) {
        let own = (handles.root.map(Target::Leader)).or(handles.group.map(Target::Group));
        let everyone = handles.is_last.then_some(Target::Everyone);
        for target in own.into_iter().chain(everyone) {
            actions.send(target, Signal::KILL);
        }
        self.overran = true;
        self.state = State::Killing {
            since: now,
            rounds: 0,
            found_more: true,
            killed: HashSet::new(),
            left: ProcessList::default(),
        };
    }

    /// Takes every step that is due, given what a scan showed.
    pub fn on_scan(
        &mut self,
        view: UnitView<'_>,
        watch: &mut ConnectionWatch,
        now: Time,
        actions: &mut Actions,
    ) {
        let is_due = |time: Option<Time>| time.is_some_and(|time| now >= time);
        let (members, handles) = (view.members, view.handles);
        if let State::Killing {
            rounds,
            found_more,
            killed,
            left,
            ..
        } = &mut self.state
        {
            if handles.is_last && view.table.coverage == Coverage::NoProc {
                // It may have become the last only now, as the rest of its phase went.
                actions.send(Target::Everyone, Signal::KILL);
            }
            *found_more = kill_each(members, killed, actions);
            (*rounds, *left) = (rounds.saturating_add(1), ProcessList::of_living(members));
            return;
        }
        if view.table.coverage != Coverage::Partial
            && !is_due(self.deadline())
            && !self.is_past_last_call()
        {
            let (is_blind, times) = (view.table.coverage == Coverage::NoProc, (self.began, now));
            match is_blind {
                true => self
                    .asking
                    .go_on_blindly(&self.order, handles, now, actions),
                false => self.asking.go_on(&self.order, view, times, watch, actions),
            }
            self.state = State::Asking;
            if let Some(deadline) = self.deadline().filter(|_| is_due(self.last_call())) {
                let names = self.asking.last_call(&self.order, view, times, actions);
                if names.count > 0
                    || (is_blind && self.asking.last_call_blindly(&self.order, handles, actions))
                {
                    self.overran = true;
                    actions.tell(LogEvent::LastCall(names));
                }
                let name_at = deadline.saturating_sub(2 * view.table.cost + NAMING_LEAD);
                self.state = State::AfterLastCall { name_at };
            }
        }
        let name_at = match self.state {
            State::AfterLastCall { name_at } => Some(name_at),
            _ => self.deadline(),
        };
        if is_due(name_at) {
            self.state = State::Doomed(ProcessList::of_living(members));
        }
    }

    pub fn forecast(&self, view: UnitView<'_>, now: Time) -> Vec<Forecast> {
        forecast(&self.order, view, Some(self.asking.history()), now)
    }

    /// With no `role`, it counts only if it was asked and its end can stand for a wrapper's.
    pub fn on_reaped(
        &mut self,
        process: &Process,
        status: ExitStatus,
        role: Option<Role>,
    ) -> Option<ProcessExit> {
        let (wrapped, work, quits_with_1) = self.asking.on_reaped(process);
        Some(ProcessExit {
            pid: process.pid,
            role: role.or(wrapped.filter(|_| !self.is_killing()))?,
            work,
            status,
            manner: match status {
                ExitStatus::Killed(Signal::KILL) if self.is_killing() => Manner::Killed,
                ExitStatus::Exited(1) if quits_with_1 => Manner::Obeyed(Signal::TERM.exit_code()),
                _ => Manner::of(status, self.asking.sent().with(self.order.signal)),
            },
            is_late: self.is_past_last_call(),
        })
    }
}

/// Returns whether anyone had not been killed before.
fn kill_each(members: &[&Process], killed: &mut HashSet<Identity>, actions: &mut Actions) -> bool {
    let before = killed.len();
    for process in members.iter().filter(|process| !process.is_zombie) {
        if killed.insert(process.identity()) {
            // The kernel signals a group in one step, which no fork can slip past.
            match process.pgid == process.pid.as_pgid() {
                true => actions.send(Target::Leader(process.pid), Signal::KILL),
                false => actions.send(Target::Process(process.pid), Signal::KILL),
            }
        }
    }
    killed.len() > before
}
