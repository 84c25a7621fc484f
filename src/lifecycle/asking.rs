//! Who gets the stop signal: parents first, and each process once.

use super::Actions;
use super::event::{Action, Roll};
use super::ledger::{Ledger, Mark};
use crate::plan::Reach;
use crate::process::{Pid, Process, Target};
use crate::signal::Signal;
use std::collections::HashMap;

/// Asks `target` to stop. SIGCONT follows, so that a stopped process can act on it.
pub fn ask(actions: &mut Actions, target: Target, signal: Signal) {
    actions.push_back(Action::Send(target, signal));
    actions.push_back(Action::Send(target, Signal::CONT));
}

/// A shell also waits for a command that made a group of its own, as `timeout` does.
fn belongs_with(child: &Process, parent: &Process) -> bool {
    child.group == parent.group || (parent.habits.is_shell && child.session == parent.session)
}

/// One pass over the processes of one service.
pub struct Round<'a> {
    pub signal: Signal,
    pub reach: Reach,
    /// The process that lameduck started, while it lives.
    pub root: Option<Pid>,
    /// Parents come before their children.
    pub members: &'a [&'a Process],
    /// Pipes that had no writer when the stop began, such as here-documents. Their readers are
    /// not waiting for anyone's last lines.
    pub spent_pipes: &'a mut Vec<u64>,
    pub ledger: &'a mut Ledger,
    pub actions: &'a mut Actions,
}

impl Round<'_> {
    /// The first step: the root, and down from it.
    pub fn open(&mut self) {
        let Some(root) = self.root else { return };
        let spent = self
            .members
            .iter()
            .filter(|process| process.habits.input_is_spent);
        self.spent_pipes
            .extend(spent.filter_map(|process| process.habits.input_pipe));
        if self.reach == Reach::WholeGroup {
            return self.ask_whole_group(root);
        }
        // Sent whatever the table says: `hidepid` can hide a root that changed user.
        let seen = self.members.iter().find(|process| process.pid == root);
        let signal = seen.map_or(self.signal, |process| self.signal_for(process));
        ask(self.actions, Target::Process(root), signal);
        if let Some(wrapper) = seen {
            for child in self
                .members
                .iter()
                .filter(|child| child.parent == root && belongs_with(child, wrapper))
            {
                self.ledger.count_in_group(child, wrapper.group);
            }
        }
        self.walk(|_, process| process.pid == root, true);
    }

    /// Once the root has ended: each adopted process that has not been asked, and down from it.
    pub fn ask_adopted(&mut self) {
        let starts_walk = |round: &Self, process: &Process| {
            let waiting = match round.ledger.mark_of(process) {
                Mark::Untouched => true,
                Mark::Deaf => process.habits.hears(round.signal_for(process)),
                Mark::Asked(_) | Mark::Killed => false,
            };
            process.topmost && waiting
        };
        self.walk(starts_walk, false);
    }

    /// Asks everyone who has not been asked, and returns who that was.
    pub fn last_call(&mut self) -> Roll {
        let mut roll = Roll::default();
        for &process in self.members {
            if self.ask_once(process) {
                roll.add(process);
            }
        }
        roll
    }

    fn ask_whole_group(&mut self, root: Pid) {
        ask(self.actions, Target::Job(root), self.signal);
        for &process in self.members {
            if process.group == root || process.pid == root {
                self.record(process, self.signal);
            }
        }
    }

    /// Asks each starting process, then its children in the same group, and so on, down to the
    /// first program that handles the signal.
    fn walk(&mut self, starts: impl Fn(&Self, &Process) -> bool, start_is_sent: bool) {
        let mut passed_through: HashMap<Pid, usize> = HashMap::new();
        for (index, &process) in self.members.iter().enumerate() {
            let is_start = starts(self, process);
            let parent = passed_through
                .get(&process.parent)
                .map(|&index| self.members[index]);
            let reads_pipeline = |pipe: u64| !self.spent_pipes.contains(&pipe);
            if is_start && start_is_sent {
                self.record(process, self.signal_for(process));
            } else if (is_start || parent.is_some_and(|parent| belongs_with(process, parent)))
                && !process.habits.input_pipe.is_some_and(reads_pipeline)
            {
                self.ask_once(process);
            } else {
                continue;
            }
            if self.goes_below(process) {
                passed_through.insert(process.pid, index);
            }
        }
    }

    fn goes_below(&self, process: &Process) -> bool {
        let (signal, habits) = (self.signal_for(process), process.habits);
        match habits.handles.contains(signal) {
            _ if self.reach == Reach::SingleChild => false,
            // A shell defers its traps while a command runs, so its children must be told too.
            true => habits.is_shell,
            // A dying shell may still reap a child, whose exit code is then lost. So its children
            // are asked once lameduck has adopted them, which is the next thing to happen.
            false => !(habits.is_shell && process.topmost && habits.hears(signal)),
        }
    }

    /// Returns whether a signal went out. None goes to a process that would ignore it.
    fn ask_once(&mut self, process: &Process) -> bool {
        let asked = matches!(self.ledger.mark_of(process), Mark::Asked(_) | Mark::Killed);
        if asked || process.ended {
            return false;
        }
        let signal = self.signal_for(process);
        self.record(process, signal);
        let heard = process.habits.hears(signal);
        if heard {
            ask(self.actions, Target::Process(process.pid), signal);
        }
        heard
    }

    fn record(&mut self, process: &Process, sent: Signal) {
        let heard = process.habits.hears(sent);
        self.ledger
            .mark(process, if heard { Mark::Asked(sent) } else { Mark::Deaf });
    }

    /// The stop signal was chosen for the root. Anyone else whom it would not suit gets TERM.
    /// So does a root shell that would ignore it, as bash does QUIT: with its current command
    /// ended, it would go on to the next.
    fn signal_for(&self, process: &Process) -> Signal {
        let (signal, habits) = (self.signal, process.habits);
        let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
        let suits = habits.handles.contains(signal) || (habits.hears(signal) && !harms);
        let is_deaf_shell = habits.is_shell && !habits.hears(signal);
        if suits || (self.root == Some(process.pid) && !is_deaf_shell) {
            signal
        } else {
            Signal::TERM
        }
    }
}
