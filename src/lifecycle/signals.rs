//! A received signal is dropped, forwarded, or a stop request.

use super::event::{Action, Note, Time};
use super::sweep::{Sight, Subject};
use super::{Lifecycle, Request, Stage};
use crate::plan::{Reach, SecondSignal};
use crate::process::{Pid, Target};
use crate::signal::{Signal, SignalSet};
use std::time::Duration;

/// Wrappers and some runtimes send each request twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

impl Lifecycle<'_> {
    pub(super) fn on_signal(&mut self, received: Signal, typed: bool, came_at: Time, now: Time) {
        let Some(signal) = self.plan.rewrite(received) else {
            return;
        };
        if !self.plan.stop_on.contains(received) {
            self.ctrl_c_typed |= typed;
            return self.forward(signal);
        }
        match self.request {
            None => {
                self.ctrl_c_typed |= typed;
                self.request = Some(Request {
                    signal,
                    typed,
                    at: now,
                });
                self.verdict.announced = true;
                self.tell(Note::Requested(received));
                self.on_request(now);
            }
            Some(first) if came_at < first.at + DUPLICATE_WINDOW || self.verdict.forced => {}
            Some(_) if self.plan.second_signal == SecondSignal::Ignore => {
                self.tell(Note::RepeatIgnored(received));
            }
            Some(_) => {
                self.verdict.forced = true;
                self.tell(Note::Forced(received));
                self.kill_everything(now);
            }
        }
    }

    fn forward(&mut self, signal: Signal) {
        let receivers = match self.plan.command() {
            Some(command) => &self.services[command..],
            None => &self.services[..],
        };
        for root in receivers.iter().filter_map(|run| run.root()) {
            let target = match self.plan.reach {
                Reach::SingleChild => Target::Process(root),
                Reach::ParentsFirst | Reach::WholeGroup => Target::Job(root),
            };
            self.actions.push_back(Action::Send(target, signal));
        }
        // What the command left behind may be in any group, and only a survey can tell which.
        let left_behind = self.plan.command().is_some_and(|id| {
            let run = &self.services[id];
            let is_stopping = run.sweep.is_some() && matches!(self.stage, Stage::Stopping(_));
            run.root().is_none() && (is_stopping || self.lingering().is_some())
        });
        if left_behind {
            self.held_signals = self.held_signals.with(signal);
            self.pace.stale = true;
        }
    }

    pub(super) fn forward_held_signals(&mut self, subject: Subject, sight: &Sight<'_>) {
        if self.plan.command() != Some(subject.id) || self.held_signals == SignalSet::EMPTY {
            return;
        }
        let mut targets: Vec<Target> = Vec::new();
        let mut groups: Vec<Pid> = Vec::new();
        match *sight {
            Sight::Blind { .. } => groups.extend(subject.group),
            Sight::Members { members, .. } => {
                for adopted in members.iter().filter(|process| process.topmost) {
                    if self.plan.reach == Reach::SingleChild {
                        targets.push(Target::Process(adopted.pid));
                    } else if !groups.contains(&adopted.group) {
                        groups.push(adopted.group);
                    }
                }
            }
        }
        targets.extend(groups.into_iter().map(Target::Remnant));
        for signal in std::mem::take(&mut self.held_signals).iter() {
            let sends = targets.iter().map(|&target| Action::Send(target, signal));
            self.actions.extend(sends);
        }
    }
}
