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
    let (mut suspended_by, mut last, mut events) = (None, None, Vec::new());
    for _ in 0..REAPS_PER_TURN {
        scanner.responder.serve_if_overdue();
        match next_change(engine, scanner) {
            (Change::Exited(pid, status), process) => {
                capture.on_reaped(pid, status);
                launcher.on_reaped(pid, status, &mut events);
                events.extend(exit(engine, scanner, pid, status, process));
                events.drain(..).for_each(|it| engine.handle(it, now));
            }
            (Change::Stopped(pid, signal), _) if Some(pid) == engine.command_pid() => {
                suspended_by = Some(signal)
            }
            (Change::Stopped(..), _) => {}
            (change @ (Change::Nothing | Change::NoChildren), _) => {
                last = Some(change);
                break;
            }
        }
    }
    let are_groups_empty = find_emptied_groups(engine, now);
    if matches!(last, Some(Change::NoChildren)) && (scanner.adopts_orphans() || are_groups_empty) {
        engine.handle(Event::Childless, now);
    }
    if let Some((command, signal)) = engine.command_pid().zip(suspended_by) {
        let tty = tty::state(Some(command));
        let handles_ttin = tty.is_some() && scanner.catches(command, Signal::TTIN);
        engine.handle(Event::Suspended(Suspension { signal, handles_ttin, tty }), now);
    }
    last.is_none()
}

/// While it matters whose an orphan was, it is read before it is reaped, which leaves no trace.
fn next_change(engine: &Engine, scanner: &mut Scanner) -> (Change, Option<Process>) {
    if !engine.traces_orphans() {
        return (children::take_any(), None);
    }
    match children::peek() {
        Change::Exited(pid, _) => {
            let process = scanner.child(pid);
            (children::take(pid), Some(process))
        }
        Change::Stopped(pid, _) => (children::take(pid), None),
        nothing => (nothing, None),
    }
}

/// `None` for a helper, and for a child from before `exec lameduck`.
fn exit(
    engine: &Engine,
    scanner: &mut Scanner,
    pid: Pid,
    status: ExitStatus,
    process: Option<Process>,
) -> Option<Event> {
    if scanner.on_reaped(pid) {
        return None;
    }
    if process.as_ref().is_some_and(|it| scanner.is_inherited(it))
        && engine.tracker().unit_of_main(pid).is_none()
    {
        return None;
    }
    let has_terminal = engine.has_lent_terminal() && engine.command_pid() == Some(pid);
    Some(Event::Exited(Exit {
        process: process.unwrap_or(Process { pid, ..Process::default() }),
        status,
        tty: has_terminal.then(|| tty::state(None)).flatten(),
    }))
}

/// Returns whether every group whose leader has been reaped is empty.
pub fn find_emptied_groups(engine: &mut Engine, now: Time) -> bool {
    let mut groups = engine.tracker().leaderless_groups();
    for pgid in groups.extract_if(.., |it| !signals::group_has_members(*it)) {
        engine.handle(Event::GroupEmptied(pgid), now);
    }
    groups.is_empty()
}
