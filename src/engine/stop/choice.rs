//! Which signal a process gets, and which one follows it.

use super::history::Record;
use super::params::StopParams;
use super::tree::Node;
use crate::types::Signal;

/// A known program's own signal, if the user has not chosen another.
pub fn own_signal(params: &StopParams, node: &Node<'_>) -> Option<Signal> {
    node.own_signal().filter(|_| params.uses_own_signals)
}

/// The stop signal was chosen for the main process. Anyone else whom it does not suit gets TERM.
pub fn stop_signal(params: &StopParams, node: &Node<'_>) -> Signal {
    if let Some(own) = own_signal(params, node) {
        return own;
    }
    let (is_shell, is_unknown) = (node.kind.is_shell(), node.details().caught.is_none());
    // A script that traps the image's STOPSIGNAL was written for it.
    let trapped = params.image_signal.filter(|&it| is_shell && !is_unknown && node.handles(it));
    let signal = trapped.unwrap_or(params.signal);
    let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
    // Shells and background commands often ignore these, and here the kernel does not show it.
    let may_be_lost = is_unknown
        && node.own_signal() != Some(signal)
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

/// The second signal for a process that has had its first. Nobody gets a third.
pub fn follow_up(params: &StopParams, node: &Node<'_>, record: &Record) -> Option<Signal> {
    let first = record.signalled.filter(|it| !it.has_follow_up)?.signal;
    // If the kernel does not show its handlers, it may have ignored anything but TERM.
    let may_be_lost = node.details().caught.is_none() && first != Signal::TERM;
    if may_be_lost || has_replaced_shell(node, record) {
        return Some(Signal::TERM);
    }
    let program = node.kind.program().filter(|_| params.uses_own_signals)?;
    program.follow_up.filter(|_| program.signal == Some(first))
}

/// Whether a shell caught the signal and then ran `exec`, so that the new program never got it.
pub fn has_replaced_shell(node: &Node<'_>, record: &Record) -> bool {
    let was_trapped =
        record.signalled.is_some_and(|it| it.has_trap && !it.was_ignored && !it.has_follow_up);
    was_trapped && !node.kind.is_shell() && !node.details().cmdline.is_empty()
}
