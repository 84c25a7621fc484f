//! Tells a shell's foreground command from its background commands.
//!
//! A shell starts a background command with INT and QUIT ignored, and with `/dev/null` opened
//! read-only as its input. A foreground command is always the last one that it started.

use super::identify::ProcessKind;
use super::tree::{Node, NodeId, ProcessTree};
use crate::types::{Pipe, Process, Signal, Stdin, Wchan};

#[derive(Clone, Debug, Default)]
pub struct Foreground {
    /// The command that the shell waits for, and the rest of its pipeline.
    pub pipeline: Vec<NodeId>,
    pub confidence: Confidence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Confidence {
    Certain,
    /// The command was started like a foreground one. But bash gives `command <&0 &` the same
    /// input, and runs an EXIT trap without waiting, so the trap may begin all the same.
    Likely,
    /// The command may as well be a background one that the shell waits for. If it wakes, the trap
    /// may have signalled it.
    IfAsleep,
    /// The command's input does not tell. A shell runs its trap only after the foreground command
    /// ends, so this is the foreground if the trap shows no activity.
    IfTrapIsQuiet,
    /// Enough to signal the command before its siblings, but not to run ahead of a trap.
    #[default]
    Guess,
}

/// `None` if `node` is no shell, or has no foreground command.
pub fn foreground(tree: &ProcessTree<'_>, node: &Node<'_>) -> Option<Foreground> {
    let shell = node.process;
    let ProcessKind::Shell { waits_in_sigsuspend } = node.kind else {
        return None;
    };
    let has_shells_stdin = |process: &Process| process.details.stdin == shell.details.stdin;
    let starts_pipeline = |process: &Process| {
        let pipe = process.details.stdin.as_ref().and_then(|stdin| stdin.pipe);
        // ksh makes its pipelines of sockets.
        let is_socket = process.details.stdin.as_ref().is_some_and(Stdin::is_socket);
        (pipe != Some(Pipe::Open) && !is_socket) || has_shells_stdin(process)
    };
    let start = node.children.iter().rposition(|&child| starts_pipeline(tree[child].process))?;
    let pipeline = &node.children[start..];
    let first = tree[pipeline[0]].process;
    let reopens_stdin = tree[pipeline[0]].kind.has(|program| program.reopens_stdin);

    let ignores_int = first.details.ignored.contains(Signal::INT);
    let ignores_quit = first.details.ignored.contains(Signal::QUIT);
    // All commands of a shell that is itself in the background inherit its ignored INT and QUIT.
    let is_inherited = shell.details.ignored.contains(Signal::INT)
        && shell.details.ignored.contains(Signal::QUIT)
        && has_shells_stdin(first)
        && shell.details.wchan == Wchan::Wait;
    if (waits_in_sigsuspend && shell.details.wchan == Wchan::Sigsuspend)
        || (ignores_int && ignores_quit && !is_inherited)
    {
        return None;
    }
    // Under `set -m` a background command has the shell's input too, but a group of its own.
    // timeout(1) makes a group for itself anyway.
    let has_own_group =
        first.pgid != shell.pgid && first.sid == shell.sid && first.name != "timeout";
    let is_null = first.details.stdin.as_ref().map(Stdin::is_read_only_null);
    // mksh closes its input while it runs a pipeline.
    let has_closed_stdin = shell.details.stdin.as_ref().is_some_and(|stdin| stdin.file.is_empty());
    let confidence = if is_inherited && !has_own_group {
        // bash blocks CHLD while it waits.
        let is_dash = waits_in_sigsuspend && !shell.details.blocked.contains(Signal::CHLD);
        if is_dash { Confidence::Certain } else { Confidence::IfAsleep }
    } else if is_null == Some(false)
        && (has_shells_stdin(first) || has_closed_stdin)
        && !has_own_group
    {
        // `sh` may be bash, which always ignores QUIT.
        let is_dash = waits_in_sigsuspend && !shell.details.ignored.contains(Signal::QUIT);
        if is_dash { Confidence::Certain } else { Confidence::Likely }
    } else if reopens_stdin || (is_null.is_none() && !ignores_int && !ignores_quit) {
        Confidence::IfTrapIsQuiet
    } else if is_null == Some(false) {
        Confidence::Guess
    } else {
        return None;
    };
    Some(Foreground { pipeline: pipeline.to_vec(), confidence })
}
