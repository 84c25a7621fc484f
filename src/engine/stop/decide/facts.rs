//! All that the stop rule may know of one process. A timer is `Some` while it runs.
//!
//! `engine/mod.rs` defines "stop rule".

use super::decision::Exemption;
use crate::types::Time;

/// The facts that have a meaning at every position.
pub struct Facts {
    pub position: Position,
    pub main_is_gone: bool,
    pub is_past_early_call: bool,
    pub exemption: Option<Exemption>,
    pub is_stopping: bool,
    /// The process has a handler for TERM, and so would not just die.
    pub is_graceful: bool,
    pub is_bypassed: bool,
    /// The process reads a pipe that is still open, or that closed a moment ago.
    pub reads_pipe: bool,
    pub pipe_timer: Option<Time>,
    pub settle_timer: Option<Time>,
    pub hold_timer: Option<Time>,
}

/// Where a process stands, with the facts that have a meaning only there.
pub enum Position {
    /// The process has had its signal, wherever it is in the tree.
    Signalled(SignalledFacts),
    Main,
    /// The parent is no shell.
    Child(ParentFacts),
    ShellChild(ShellChildFacts),
    /// The parent would not pass the signal on, and is waiting for the process.
    BelowWrapper {
        is_managed: bool,
    },
    Orphan(OrphanFacts),
}

pub struct SignalledFacts {
    pub server_replaced_shell: bool,
    pub has_only_idle_clients: bool,
    pub follow_up_is_due: bool,
    pub follow_up_timer: Option<Time>,
}

/// What a child's turn depends on in its parent.
pub struct ParentFacts {
    pub is_signalled: bool,
    /// The parent handled its signal when it got it, or ignores it.
    pub survives: bool,
    /// The parent may yet survive, or may reap the child as it dies and so lose its exit code.
    pub must_go_first: bool,
    /// The parent or an ancestor is stopping, or does more than start the child and wait.
    pub manages_child: bool,
}

pub struct ShellChildFacts {
    pub shell: ParentFacts,
    /// The shell got INT and has no trap for TERM. Shells always catch INT, and act on it only
    /// once their foreground command has ended.
    pub shell_defers_int: bool,
    /// `None` for a background command.
    pub foreground: Option<ForegroundFacts>,
}

pub struct ForegroundFacts {
    /// The shell's trap cannot run before this command has ended.
    pub blocks_trap: bool,
    /// Runs while it is not yet known whether the trap has begun.
    pub trap_timer: Option<Time>,
    /// The foreground pipeline as a whole never exits.
    pub never_exits: bool,
    /// The command, or something below it, handles TERM.
    pub handles_term: bool,
}

pub struct OrphanFacts {
    pub started_by_trap: bool,
    /// The orphan idles, or is a shell whose foreground command does.
    pub is_idling: bool,
    pub is_sleep: bool,
    pub others_go_first: bool,
    pub forward_timer: Option<Time>,
}

impl Position {
    /// Whether an ancestor sees to the stop of a process that is still waiting for its signal.
    pub fn is_managed(&self) -> bool {
        match self {
            Self::Child(parent) => parent.manages_child,
            Self::ShellChild(child) => child.shell.manages_child,
            Self::BelowWrapper { is_managed } => *is_managed,
            Self::Signalled(_) | Self::Main | Self::Orphan(_) => false,
        }
    }

    /// The position's own timer. No position has more than one.
    pub fn timer(&self) -> Option<Time> {
        match self {
            Self::Signalled(signalled) => signalled.follow_up_timer,
            Self::ShellChild(child) => child.foreground.as_ref()?.trap_timer,
            Self::Orphan(orphan) => orphan.forward_timer,
            Self::Main | Self::Child(_) | Self::BelowWrapper { .. } => None,
        }
    }
}

impl ShellChildFacts {
    /// Whether the shell traps its signal. A shell that ignores the signal has an empty trap.
    pub fn has_trap(&self) -> bool {
        self.shell.survives && !self.shell_defers_int
    }

    pub fn blocks_trap(&self) -> bool {
        self.foreground.as_ref().is_some_and(|command| command.blocks_trap)
    }
}
