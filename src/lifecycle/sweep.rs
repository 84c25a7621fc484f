//! The stop of one service: stop signal, adopted processes, last call, SIGKILL, a bounded wait.

use super::Actions;
use super::asking::{Round, ask};
use super::event::{Action, Note, Roll, Time};
use super::ledger::{Ledger, Mark};
use crate::plan::{Reach, ServiceId};
use crate::process::{Pid, Process, Target};
use crate::signal::Signal;
use std::time::Duration;

const EARLIEST_LAST_CALL: Duration = Duration::from_secs(2);
/// Added to twice the cost of a survey, so that the roll call is over by the deadline.
pub const ROLL_CALL_LEAD: Duration = Duration::from_millis(2);
/// Past the time to give up, a sweep still chases new processes for this many surveys.
const LEAST_KILL_ROUNDS: u8 = 8;

/// What one survey shows of one service.
pub enum Sight<'a> {
    Members {
        members: &'a [&'a Process],
        complete: bool,
    },
    Blind {
        group_occupied: bool,
        has_strays: bool,
    },
}

/// The service that a sweep works on.
#[derive(Clone, Copy)]
pub struct Subject {
    pub id: ServiceId,
    pub root: Option<Pid>,
    pub group: Option<Pid>,
    /// Nothing else is left to protect, so every process in the namespace may be signalled.
    pub is_last: bool,
}

#[derive(Debug)]
enum Step {
    Opening,
    Asking,
    AfterLastCall {
        roll_call: Time,
    },
    /// These are left. Naming them ahead of the deadline keeps SIGKILL on time.
    Doomed(Roll),
    Killing {
        give_up: Time,
        rounds: u8,
        found_more: bool,
        left: Roll,
    },
}

#[derive(Debug)]
pub struct Sweep {
    pub signal: Signal,
    reach: Reach,
    last_call: Option<Time>,
    deadline: Option<Time>,
    step: Step,
    spent_pipes: Vec<u64>,
    /// It took the last call or SIGKILL to end something.
    pub overran: bool,
    /// With no process table, its whole group has been asked at once.
    pub group_asked: bool,
}

impl Sweep {
    pub fn new(signal: Signal, reach: Reach, timeout: Option<Duration>, now: Time) -> Self {
        let notice = |timeout: Duration| (timeout / 10).min(EARLIEST_LAST_CALL);
        Self {
            signal,
            reach,
            last_call: timeout.map(|timeout| now + timeout - notice(timeout)),
            deadline: timeout.map(|timeout| now + timeout),
            step: Step::Opening,
            spent_pipes: Vec::new(),
            overran: false,
            group_asked: false,
        }
    }

    pub fn is_past_last_call(&self) -> bool {
        !matches!(self.step, Step::Opening | Step::Asking)
    }

    pub fn is_doomed(&self) -> bool {
        matches!(self.step, Step::Doomed(_))
    }

    pub fn is_killing(&self) -> bool {
        matches!(self.step, Step::Killing { .. })
    }

    /// The SIGKILL deadline, while it is still to be met.
    pub fn pending_deadline(&self) -> Option<Time> {
        self.deadline.filter(|_| !self.is_killing())
    }

    /// When the sweep must see a survey to take its next step.
    pub fn survey_due(&self) -> Option<Time> {
        match self.step {
            Step::Opening => Some(Time::ZERO),
            Step::Asking => self.last_call,
            Step::AfterLastCall { roll_call } => Some(roll_call),
            Step::Doomed(_) => None,
            Step::Killing { found_more, .. } => found_more.then_some(Time::ZERO),
        }
    }

    /// When the sweep acts without a survey.
    pub fn timer(&self) -> Option<Time> {
        match self.step {
            Step::Doomed(_) => self.deadline,
            Step::Killing { give_up, .. } => Some(give_up),
            Step::Opening | Step::Asking | Step::AfterLastCall { .. } => None,
        }
    }

    /// Sends SIGKILL to all that can be reached at once. Surveys then find the rest.
    pub fn kill(&mut self, subject: Subject, give_up: Time, actions: &mut Actions) {
        let left = Roll::default();
        let killing = Step::Killing {
            give_up,
            rounds: 0,
            found_more: true,
            left,
        };
        let Step::Doomed(roll) = std::mem::replace(&mut self.step, killing) else {
            return;
        };
        let own = subject
            .root
            .map(Target::Job)
            .or(subject.group.map(Target::Remnant));
        for target in own
            .into_iter()
            .chain(subject.is_last.then_some(Target::Everyone))
        {
            actions.push_back(Action::Send(target, Signal::KILL));
        }
        self.overran = true;
        actions.push_back(Action::Tell(Note::Killed(subject.id, roll)));
    }

    /// Who is being left behind, once the wait after SIGKILL is over.
    pub fn given_up(&self, now: Time) -> Option<&Roll> {
        match &self.step {
            Step::Killing {
                give_up,
                rounds,
                found_more,
                left,
            } if now >= *give_up && (!found_more || *rounds >= LEAST_KILL_ROUNDS) => Some(left),
            _ => None,
        }
    }

    /// Takes every step that is due, given what a survey showed.
    pub fn act(
        &mut self,
        subject: Subject,
        sight: &Sight<'_>,
        (now, survey_cost): (Time, Duration),
        ledger: &mut Ledger,
        actions: &mut Actions,
    ) {
        let (members, complete) = match *sight {
            Sight::Members { members, complete } => (members, complete),
            Sight::Blind { .. } => (&[][..], true),
        };
        let due = |time: Option<Time>| time.is_some_and(|time| now >= time);
        if let Step::Killing {
            rounds,
            found_more,
            left,
            ..
        } = &mut self.step
        {
            if subject.is_last && matches!(sight, Sight::Blind { .. }) {
                // It may have become the last only now, as the rest of its phase went.
                actions.push_back(Action::Send(Target::Everyone, Signal::KILL));
            }
            *found_more = kill_each(members, ledger, actions);
            *rounds = rounds.saturating_add(1);
            *left = Roll::of_living(members);
            return;
        }
        if complete && !due(self.deadline) && !self.is_past_last_call() {
            if let Sight::Blind { group_occupied, .. } = *sight {
                self.ask_blindly(subject, group_occupied, ledger, actions);
            }
            let (signal, reach, root) = (self.signal, self.reach, subject.root);
            let spent_pipes = &mut self.spent_pipes;
            let mut round = Round {
                signal,
                reach,
                root,
                members,
                spent_pipes,
                ledger,
                actions,
            };
            match *sight {
                Sight::Members { .. } if root.is_none() => round.ask_adopted(),
                Sight::Members { .. } if matches!(self.step, Step::Opening) => round.open(),
                Sight::Members { .. } | Sight::Blind { .. } => {}
            }
            self.step = Step::Asking;
            if let Some(deadline) = self.deadline.filter(|_| due(self.last_call)) {
                let roll = round.last_call();
                if roll.count > 0 {
                    self.overran = true;
                    actions.push_back(Action::Tell(Note::LastCall(roll)));
                }
                let roll_call = deadline.saturating_sub(2 * survey_cost + ROLL_CALL_LEAD);
                self.step = Step::AfterLastCall { roll_call };
            }
        }
        let roll_call = match self.step {
            Step::AfterLastCall { roll_call } => Some(roll_call),
            _ => self.deadline,
        };
        if due(roll_call) {
            self.step = Step::Doomed(Roll::of_living(members));
        }
    }

    /// With no table: the group at once, and after it whatever else PID 1 can reach.
    fn ask_blindly(
        &mut self,
        subject: Subject,
        group_occupied: bool,
        ledger: &mut Ledger,
        actions: &mut Actions,
    ) {
        let opening = matches!(self.step, Step::Opening);
        let target = match (subject.root, subject.group) {
            (Some(_), _) if !opening => return,
            (Some(root), _) if self.reach == Reach::SingleChild => Target::Process(root),
            (Some(root), _) => Target::Job(root),
            (None, Some(group)) if group_occupied && !self.group_asked => Target::Remnant(group),
            (None, _) if !group_occupied && subject.is_last && !ledger.everyone_asked => {
                ledger.everyone_asked = true;
                return ask(actions, Target::Everyone, Signal::TERM);
            }
            (None, _) => return,
        };
        self.group_asked |= !matches!(target, Target::Process(_));
        ask(actions, target, self.signal);
    }
}

/// Returns whether anyone had not been killed before.
fn kill_each(members: &[&Process], ledger: &mut Ledger, actions: &mut Actions) -> bool {
    let mut found = false;
    for &process in members {
        if !process.ended && ledger.mark_of(process) != Mark::Killed {
            ledger.mark(process, Mark::Killed);
            // The kernel signals a group in one step, which no fork can slip past.
            let target = match process.group == process.pid {
                true => Target::Job(process.pid),
                false => Target::Process(process.pid),
            };
            actions.push_back(Action::Send(target, Signal::KILL));
            found = true;
        }
    }
    found
}
