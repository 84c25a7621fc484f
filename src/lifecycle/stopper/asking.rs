//! The asking of one owner's processes, up to and with the last call.

use super::history::{History, Mark};
use super::order::Order;
use super::rule;
use crate::lifecycle::action::Actions;
use crate::lifecycle::note::Names;
use crate::lifecycle::owners::Handles;
use crate::plan::Reach;
use crate::process::{Group, Pid, Process, Target};
use crate::signal::{Signal, SignalSet};

#[derive(Debug, Default)]
pub struct Asking {
    history: History,
    has_asked_root: bool,
    /// With no process table, this whole group has been asked at once.
    asked_group: Option<Group>,
    has_asked_everyone: bool,
    sent: SignalSet,
}

impl Asking {
    /// Every signal that anyone has been asked with.
    pub fn sent(&self) -> SignalSet {
        self.sent
    }

    fn ask(&mut self, target: Target, signal: Signal, actions: &mut Actions) {
        self.sent = self.sent.with(signal);
        actions.ask(target, signal);
    }

    /// None goes to a process that would ignore it. Returns whether one went out.
    fn ask_process(&mut self, process: &Process, signal: Signal, actions: &mut Actions) -> bool {
        self.history.on_asked(process, signal);
        let is_heard = process.details.hears(signal);
        if is_heard {
            self.ask(Target::Process(process.pid), signal, actions);
        }
        is_heard
    }

    pub fn go_on(
        &mut self,
        order: &Order,
        root: Option<Pid>,
        members: &[&Process],
        out: &mut Actions,
    ) {
        let Some(root) = root else {
            for (process, signal) in rule::whom_to_ask(order, None, members, &self.history) {
                self.ask_process(process, signal, out);
            }
            return;
        };
        if std::mem::replace(&mut self.has_asked_root, true) {
            return;
        }
        let seen = members.iter().copied().find(|process| process.pid == root);
        self.history.on_opening(seen, members);
        if order.reach == Reach::WholeGroup {
            self.ask(Target::Leader(root), order.signal, out);
            let is_reached = |it: &&&Process| it.group == root.as_group() || it.pid == root;
            for process in members.iter().filter(is_reached) {
                self.history.on_asked(process, order.signal);
            }
            return;
        }
        let signal = seen.map_or(order.signal, |seen| {
            rule::signal_for(order, Some(root), seen)
        });
        self.ask(Target::Process(root), signal, out);
        for (process, signal) in rule::whom_to_ask(order, Some(root), members, &self.history) {
            match process.pid == root {
                true => self.history.on_asked(process, signal),
                false => _ = self.ask_process(process, signal, out),
            }
        }
    }

    /// With no table: the group at once, and after it whatever else PID 1 can reach.
    pub fn go_on_blindly(&mut self, order: &Order, handles: Handles, actions: &mut Actions) {
        let target = match (handles.root, handles.group) {
            (Some(_), _) if std::mem::replace(&mut self.has_asked_root, true) => return,
            (Some(root), _) if order.reach == Reach::SingleChild => Target::Process(root),
            (Some(root), _) => Target::Leader(root),
            (None, Some(group)) if self.asked_group.is_none() => Target::Group(group),
            (None, None) if handles.is_last && !self.has_asked_everyone => {
                self.has_asked_everyone = true;
                return self.ask(Target::Everyone, Signal::TERM, actions);
            }
            (None, _) => return,
        };
        if !matches!(target, Target::Process(_)) {
            self.asked_group = handles.group;
        }
        self.ask(target, order.signal, actions);
    }

    /// Asks everyone who has not been asked, and returns who that was.
    pub fn last_call(
        &mut self,
        order: &Order,
        root: Option<Pid>,
        members: &[&Process],
        out: &mut Actions,
    ) -> Names {
        let mut names = Names::default();
        for &process in members.iter().filter(|process| !process.ended) {
            let is_waiting = matches!(self.history.mark_of(process), Mark::Untouched | Mark::Deaf);
            let signal = rule::signal_for(order, root, process);
            if is_waiting && self.ask_process(process, signal, out) {
                names.add(process);
            }
        }
        names
    }

    /// Returns whether anyone had not been killed before.
    pub fn kill_each(&mut self, members: &[&Process], actions: &mut Actions) -> bool {
        let mut found = false;
        for &process in members {
            if !process.ended && self.history.mark_of(process) != Mark::Killed {
                self.history.on_killed(process);
                // The kernel signals a group in one step, which no fork can slip past.
                let target = match process.group == process.pid.as_group() {
                    true => Target::Leader(process.pid),
                    false => Target::Process(process.pid),
                };
                actions.send(target, Signal::KILL);
                found = true;
            }
        }
        found
    }

    /// Returns whether its end can stand for that of a wrapper.
    pub fn on_reaped(&mut self, process: &Process) -> bool {
        self.history.on_reaped(process) || self.asked_group == Some(process.group)
    }
}
