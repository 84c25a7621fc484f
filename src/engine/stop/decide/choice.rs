//! Which signal a process gets, and which one follows it.

use super::programs::Role;
use crate::engine::stop::observe::history::Record;
use crate::engine::stop::observe::tree::Node;
use crate::engine::stop::params::StopParams;
use crate::types::Signal;

/// A known program's own signal, if the user has not chosen another.
pub fn own_signal(params: &StopParams, node: &Node<'_>) -> Option<Signal> {
    let is_fast = node.kind.program()?.fast_signal == Some(params.signal);
    node.own_signal().filter(|_| params.uses_own_signals && !is_fast)
}

/// With a request in flight, an abrupt own signal gives way to the one received.
pub fn stop_signal(params: &StopParams, node: &Node<'_>, is_busy: impl FnOnce() -> bool) -> Signal {
    let gives_way = node.kind.has(|it| it.is_abrupt) && is_busy();
    own_signal(params, node).filter(|_| !gives_way).unwrap_or_else(|| common_signal(params, node))
}

/// The stop signal was chosen for the main process. Anyone else whom it does not suit gets TERM.
fn common_signal(params: &StopParams, node: &Node<'_>) -> Signal {
    let (is_shell, is_unknown) = (node.kind.is_shell(), node.details().caught.is_none());
    // A script that traps the image's STOPSIGNAL was written for it.
    let trapped = params.image_signal.filter(|&it| is_shell && !is_unknown && node.handles(it));
    let signal = trapped.unwrap_or(params.signal);
    let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
    // Shells and background commands often ignore these, and here the kernel does not show it.
    let may_be_lost = is_unknown
        && node.own_signal() != Some(signal)
        && !node.kind.has(|it| it.fast_signal.is_some())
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

/// The second signal for a process that has had its first. Nobody gets a third.
pub fn follow_up(params: &StopParams, node: &Node<'_>, record: &Record) -> Option<(Signal, When)> {
    let first = record.signalled.filter(|it| !it.has_follow_up)?;
    let program = first.program.filter(|_| params.uses_own_signals);
    let Some((program, own)) = program.and_then(|it| Some((it, it.signal?))) else {
        // If the kernel does not show its handlers, it may have ignored anything but TERM.
        let may_be_lost = node.details().caught.is_none() && first.signal != Signal::TERM;
        return (may_be_lost || has_replaced_shell(node, record))
            .then_some((Signal::TERM, When::Timeout));
    };
    // PgBouncer's INT waits for sessions, and any second signal ends that wait.
    if program.fast_signal == Some(first.signal) {
        return Some((own, When::LastCall));
    }
    if first.signal != own {
        return (program.is_abrupt && node.handles(own)).then_some((own, When::Idle));
    }
    let received = if params.signal == Signal::INT { Signal::INT } else { Signal::TERM };
    let when = match program.role {
        Role::JobRunner => When::Timeout,
        // It got what tini would have sent it, so the wait is not lameduck's choice.
        _ if params.image_signal == Some(own) => When::LastCall,
        _ => When::EarlyCall,
    };
    match (program.fast_signal, own) {
        (Some(fast), _) => Some((fast, when)),
        (None, own) if own != received => Some((received, when)),
        (None, Signal::TERM) => None,
        (None, _) => Some((Signal::TERM, When::LastCall)),
    }
}

/// Whether a shell caught the signal and then ran `exec`, so that the new program never got it.
pub fn has_replaced_shell(node: &Node<'_>, record: &Record) -> bool {
    let was_trapped = record.signalled.is_some_and(|it| it.has_trap && !it.has_follow_up);
    was_trapped && !node.kind.is_shell() && !node.details().cmdline.is_empty()
}
