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

/// One pass over the processes of one service.
pub struct Round<'a> {
    pub signal: Signal,
    pub reach: Reach,
    /// The process that lameduck started, while it lives.
    pub root: Option<Pid>,
    /// Parents come before their children.
    pub members: &'a [&'a Process],
    pub ledger: &'a mut Ledger,
    pub actions: &'a mut Actions,
}

impl Round<'_> {
    /// The first step: the root, and down from it.
    pub fn open(&mut self) {
        let Some(root) = self.root else { return };
        if self.reach == Reach::WholeGroup {
            return self.ask_whole_group(root);
        }
        // Sent whatever the table says: `hidepid` can hide a root that changed user.
        ask(self.actions, Target::Process(root), self.signal);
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
        let mut group_below: HashMap<Pid, Pid> = HashMap::new();
        for &process in self.members {
            let is_start = starts(self, process);
            let reached = is_start || group_below.get(&process.parent) == Some(&process.group);
            if is_start && start_is_sent {
                self.record(process, self.signal);
            } else if reached && !process.habits.reads_pipeline {
                self.ask_once(process);
            } else {
                continue;
            }
            // A shell defers its traps while a command runs, so its children must be told too.
            let drains = process.habits.handles.contains(self.signal_for(process));
            if self.reach != Reach::SingleChild && (process.habits.is_shell || !drains) {
                group_below.insert(process.pid, process.group);
            }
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
    fn signal_for(&self, process: &Process) -> Signal {
        let (signal, habits) = (self.signal, process.habits);
        let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
        let suits = habits.handles.contains(signal) || (habits.hears(signal) && !harms);
        if suits || self.root == Some(process.pid) {
            signal
        } else {
            Signal::TERM
        }
    }
}
