//! Turns children that have exited or been suspended into events.

use super::capture::Capture;
use super::launcher::Launcher;
use super::scan::Scanner;
use super::tty;
use crate::engine::{Engine, Event, Exit, Suspension};
use crate::sys::children::{self, Change};
use crate::sys::signals;
use crate::types::{ExitStatus, Pid, Process, Signal, Time};

/// Reaping yields after this many, so that a stream of orphans cannot hold up a deadline.
const REAPS_PER_TURN: usize = 256;

/// Returns whether there may be more to reap.
pub fn reap(
    engine: &mut Engine,
    launcher: &mut Launcher,
    scanner: &mut Scanner,
    capture: &mut Capture,
    now: Time,
) -> bool {
    let mut suspended_by = None;
    let mut has_more = true;
    let mut has_children = true;
    let mut events = Vec::new();
    for _ in 0..REAPS_PER_TURN {
        scanner.responder.serve_if_overdue();
        let Waited { change, process } = wait_for_next(engine, scanner);
        match change {
            Change::Exited(pid, status) => {
                capture.on_reaped(pid, status);
                launcher.on_reaped(pid, status, &mut events);
                if let Some(event) = exit_event(engine, scanner, pid, status, process) {
                    events.push(event);
                }
                for event in events.drain(..) {
                    engine.handle(event, now);
                }
            }
            Change::Stopped(pid, signal) => {
                if Some(pid) == engine.command_pid() {
                    suspended_by = Some(signal);
                }
            }
            Change::Nothing => {
                has_more = false;
                break;
            }
            Change::NoChildren => {
                has_more = false;
                has_children = false;
                break;
            }
        }
    }

    let are_groups_empty = find_emptied_groups(engine, now);
    if !has_children && (scanner.adopts_orphans() || are_groups_empty) {
        engine.handle(Event::Childless, now);
    }

    if let (Some(command), Some(signal)) = (engine.command_pid(), suspended_by) {
        let tty = tty::state(Some(command));
        let handles_ttin = tty.is_some() && scanner.catches(command, Signal::TTIN);
        engine.handle(Event::Suspended(Suspension { signal, handles_ttin, tty }), now);
    }
    has_more
}

struct Waited {
    change: Change,
    /// The child that has exited, if it was read from `/proc` first.
    process: Option<Process>,
}

/// Reaping leaves no trace of a child. So while the engine needs to know which unit an orphan
/// belonged to, the child is read from `/proc` before it is reaped.
fn wait_for_next(engine: &Engine, scanner: &mut Scanner) -> Waited {
    if !engine.traces_orphans() {
        return Waited { change: children::take_any(), process: None };
    }
    match children::peek() {
        Change::Exited(pid, _) => {
            let process = scanner.child(pid);
            Waited { change: children::take(pid), process: Some(process) }
        }
        Change::Stopped(pid, _) => Waited { change: children::take(pid), process: None },
        change @ (Change::Nothing | Change::NoChildren) => Waited { change, process: None },
    }
}

/// The event for a child's exit. `None` for a helper, and for a child from before `exec lameduck`.
fn exit_event(
    engine: &Engine,
    scanner: &mut Scanner,
    pid: Pid,
    status: ExitStatus,
    process: Option<Process>,
) -> Option<Event> {
    if scanner.on_reaped(pid) {
        return None;
    }
    let is_inherited = process.as_ref().is_some_and(|process| scanner.is_inherited(process));
    if is_inherited && engine.tracker().unit_of_main(pid).is_none() {
        return None;
    }
    let has_terminal = engine.has_lent_terminal() && engine.command_pid() == Some(pid);
    Some(Event::Exited(Exit {
        process: process.unwrap_or(Process { pid, ..Process::default() }),
        status,
        tty: if has_terminal { tty::state(None) } else { None },
    }))
}

/// Returns whether every group whose leader has been reaped is empty.
pub fn find_emptied_groups(engine: &mut Engine, now: Time) -> bool {
    let mut groups = engine.tracker().leaderless_groups();
    for pgid in groups.extract_if(.., |pgid| !signals::group_has_members(*pgid)) {
        engine.handle(Event::GroupEmptied(pgid), now);
    }
    groups.is_empty()
}
