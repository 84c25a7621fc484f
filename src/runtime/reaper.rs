//! Children that have ended or been suspended, turned into events.

use super::launcher::Launcher;
use super::scanner::Scanner;
use super::tty;
use crate::engine::{Engine, Event, Exit, Time};
use crate::sys::children;
use crate::sys::children::Change;
use crate::sys::signals;
use crate::types::process::{Pgid, Pid, Process};
use crate::types::signal::Signal;

/// Reaping yields after this many, so that a stream of orphans cannot hold up a deadline.
const REAPS_PER_TURN: usize = 256;

/// Returns whether there may be more to reap.
pub fn reap(
    engine: &mut Engine<'_>,
    launcher: &mut Launcher<'_>,
    tree: &mut Scanner,
    now: Time,
) -> bool {
    let (mut suspended_by, mut last) = (None, None);
    for _ in 0..REAPS_PER_TURN {
        let (change, process) = next_change(engine, tree);
        match change {
            Change::Ended(pid, status) => {
                launcher.on_reaped(pid, status, &mut |event| engine.handle(event, now));
                let has_terminal = engine.has_lent_terminal() && engine.command_pid() == Some(pid);
                let tty = has_terminal.then(|| tty::look(None)).flatten();
                let is_stranger = process.as_ref().is_some_and(|it| tree.is_stranger(it));
                let process = process.unwrap_or(Process {
                    pid,
                    ..Process::default()
                });
                if !is_stranger || engine.tracker().units().owner_of_root(pid).is_some() {
                    engine.handle(
                        Event::Exited(Exit {
                            process,
                            status,
                            tty,
                        }),
                        now,
                    );
                }
            }
            Change::Stopped(pid, signal) if Some(pid) == engine.command_pid() => {
                suspended_by = Some(signal);
            }
            Change::Stopped(..) => {}
            Change::Nothing | Change::NoChildren => {
                last = Some(change);
                break;
            }
        }
    }
    let are_groups_empty = find_emptied_groups(engine, now);
    if matches!(last, Some(Change::NoChildren)) && (tree.adopts_orphans() || are_groups_empty) {
        engine.handle(Event::Childless, now);
    }
    if let Some((command, signal)) = engine.command_pid().zip(suspended_by) {
        engine.handle(suspension(command, signal, tree), now);
    }
    last.is_none()
}

/// While it matters who an orphan was, it is read first: once reaped it leaves no trace.
fn next_change(engine: &Engine<'_>, tree: &mut Scanner) -> (Change, Option<Process>) {
    if !engine.tracker().is_watching_any() {
        return (children::take_any(), None);
    }
    match children::peek() {
        Change::Ended(pid, _) => {
            let process = tree.child(pid);
            (children::take(pid), Some(process))
        }
        Change::Stopped(pid, _) => (children::take(pid), None),
        nothing => (nothing, None),
    }
}

/// Returns whether no group whose founder has ended is left.
pub fn find_emptied_groups(engine: &mut Engine<'_>, now: Time) -> bool {
    let groups: Vec<Pgid> = engine.tracker().units().leaderless_groups().collect();
    let mut are_all_empty = true;
    for group in groups {
        match signals::group_has_members(group) {
            true => are_all_empty = false,
            false => engine.handle(Event::GroupEmptied(group), now),
        }
    }
    are_all_empty
}

fn suspension(command: Pid, signal: Signal, tree: &mut Scanner) -> Event {
    let tty = tty::look(Some(command));
    Event::Suspended {
        signal,
        handles_ttin: tty.is_some() && tree.handles(command, Signal::TTIN),
        tty,
    }
}
