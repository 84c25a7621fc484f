//! Who gets the stop signal: parents first, and each process once.

use super::history::{History, Mark};
use super::order::Order;
use crate::plan::Reach;
use crate::process::{Pid, Process};
use crate::signal::Signal;
use std::collections::HashMap;

/// Whom to ask now, and with what. `members` has parents before their children.
pub fn whom_to_ask<'a>(
    order: &Order,
    root: Option<Pid>,
    members: &[&'a Process],
    history: &History,
) -> Vec<(&'a Process, Signal)> {
    let mut passed_through: HashMap<Pid, &Process> = HashMap::new();
    let mut asked = Vec::new();
    for &process in members {
        let signal = signal_for(order, root, process);
        let (mark, is_root) = (history.mark_of(process), root == Some(process.pid));
        let is_waiting =
            mark == Mark::Untouched || (mark == Mark::Deaf && process.details.hears(signal));
        let is_start = is_root || (root.is_none() && process.topmost && is_waiting);
        let parent = passed_through.get(&process.parent);
        let is_reached = is_start || parent.is_some_and(|parent| belongs_with(process, parent));
        if !is_reached || (!is_root && history.reads_pipeline(process)) {
            continue;
        }
        if is_waiting && !process.ended {
            asked.push((process, signal));
        }
        if goes_below(order, process, signal) {
            passed_through.insert(process.pid, process);
        }
    }
    asked
}

/// A shell also waits for a command that made a group of its own, as `timeout` does.
fn belongs_with(child: &Process, parent: &Process) -> bool {
    child.group == parent.group || (parent.details.is_shell && child.session == parent.session)
}

fn goes_below(order: &Order, process: &Process, signal: Signal) -> bool {
    let details = process.details;
    match details.handles.contains(signal) {
        _ if order.reach == Reach::SingleChild => false,
        // A shell defers its traps while a command runs, so its children must be told too.
        true => details.is_shell,
        // A dying shell may still reap a child, whose exit code is then lost. So its children
        // are asked once lameduck has adopted them, which is the next thing to happen.
        false => !(details.is_shell && process.topmost && details.hears(signal)),
    }
}

/// The stop signal was chosen for the root. Anyone else whom it would not suit gets TERM.
/// So does a root shell that would ignore it, as bash does QUIT: with its current command
/// ended, it would go on to the next.
pub fn signal_for(order: &Order, root: Option<Pid>, process: &Process) -> Signal {
    let (signal, details) = (order.signal, process.details);
    let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
    let suits = details.handles.contains(signal) || (details.hears(signal) && !harms);
    let is_deaf_shell = details.is_shell && !details.hears(signal);
    if suits || (root == Some(process.pid) && !is_deaf_shell) {
        signal
    } else {
        Signal::TERM
    }
}
