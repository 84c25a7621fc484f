//! Which signal a process gets, and which one follows it.
//!
//! `engine/mod.rs` defines "last call" and "own signal".

use super::programs::{Program, Role};
use crate::engine::stop::observe::history::Record;
use crate::engine::stop::observe::tree::Node;
use crate::engine::stop::params::StopParams;
use crate::types::Signal;

/// A known program's own signal, if the user has not chosen another.
pub fn own_signal(params: &StopParams, node: &Node<'_>) -> Option<Signal> {
    let is_fast = node.kind.program()?.fast_signal == Some(params.signal);
    if params.uses_own_signals && !is_fast { node.own_signal() } else { None }
}

/// With a request in flight, a program whose own signal is abrupt gets the common stop signal
/// instead.
pub fn stop_signal(params: &StopParams, node: &Node<'_>, is_busy: impl FnOnce() -> bool) -> Signal {
    if node.kind.has(|program| program.is_abrupt) && is_busy() {
        return common_signal(params, node);
    }
    own_signal(params, node).unwrap_or_else(|| common_signal(params, node))
}

/// The stop signal was chosen for the main process. Anyone else whom it does not suit gets TERM.
fn common_signal(params: &StopParams, node: &Node<'_>) -> Signal {
    let is_shell = node.kind.is_shell();
    let is_unknown = node.details().caught.is_none();
    let signal = match params.image_signal {
        // A script that traps the image's STOPSIGNAL was written for it.
        Some(trapped) if is_shell && !is_unknown && node.handles(trapped) => trapped,
        Some(_) | None => params.signal,
    };

    let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
    // Shells and background commands often ignore these, and here the kernel does not show it.
    let may_be_lost = is_unknown
        && node.own_signal() != Some(signal)
        && !node.kind.has(|program| program.fast_signal.is_some())
        && (harms || signal.ignored_by_default() || signal == Signal::INT);
    let is_lost = may_be_lost || node.ignores(signal);
    let suits = match (node.is_main, is_shell) {
        (true, false) => true,
        // bash ignores QUIT. Once its command had ended, it would go on to the next.
        (true, true) => !is_lost,
        (false, _) => !is_lost && (node.handles(signal) || !harms),
    };
    if suits { signal } else { Signal::TERM }
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// As soon as no request is in flight.
    Idle,
    EarlyCall,
    /// At the last call, where it counts as the program's own stop, and not as a timeout.
    LastCall,
    /// At the last call, like any first signal then.
    Timeout,
}

/// A signal that a process is yet to get.
#[derive(Clone, Copy)]
pub struct NextSignal {
    pub signal: Signal,
    pub when: When,
}

/// The second signal for a process that has had its first. Nobody gets a third.
pub fn follow_up(params: &StopParams, node: &Node<'_>, record: &Record) -> Option<NextSignal> {
    let first = record.signalled?;
    if first.has_follow_up {
        return None;
    }

    let program = if params.uses_own_signals { first.program } else { None };
    let Some(program @ &Program { signal: Some(own), .. }) = program else {
        // If the kernel does not show a process's handlers, it may have ignored anything but TERM.
        let may_be_lost = node.details().caught.is_none() && first.signal != Signal::TERM;
        if may_be_lost || has_replaced_shell(node, record) {
            return Some(NextSignal { signal: Signal::TERM, when: When::Timeout });
        }
        return None;
    };

    // PgBouncer's INT waits for sessions, and any second signal ends that wait.
    if program.fast_signal == Some(first.signal) {
        return Some(NextSignal { signal: own, when: When::LastCall });
    }
    if first.signal != own {
        if program.is_abrupt && node.handles(own) {
            return Some(NextSignal { signal: own, when: When::Idle });
        }
        return None;
    }

    let received = if params.signal == Signal::INT { Signal::INT } else { Signal::TERM };
    let when = if program.role == Role::JobRunner {
        When::Timeout
    } else if params.image_signal == Some(own) {
        // The program got what tini would have sent it, so the wait is not lameduck's choice.
        When::LastCall
    } else {
        When::EarlyCall
    };
    match program.fast_signal {
        Some(fast) => Some(NextSignal { signal: fast, when }),
        None if own != received => Some(NextSignal { signal: received, when }),
        None if own == Signal::TERM => None,
        None => Some(NextSignal { signal: Signal::TERM, when: When::LastCall }),
    }
}

/// Whether a shell caught the signal and then ran `exec`, so that the new program never got it.
pub fn has_replaced_shell(node: &Node<'_>, record: &Record) -> bool {
    let was_trapped = record.signalled.is_some_and(|first| first.has_trap && !first.has_follow_up);
    was_trapped && !node.kind.is_shell() && !node.details().cmdline.is_empty()
}
