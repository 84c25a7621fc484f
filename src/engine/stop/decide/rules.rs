//! The stop rule: which process gets the stop signal now. The first matching row wins.
//!
//! Signalling late costs time, and signalling early costs work. So in doubt a process waits, and
//! the last call reaches everyone who is left.
//!
//! `engine/mod.rs` defines "last call".

use super::decision::Verdict::{self, *};
use super::facts::{
    Facts, ForegroundFacts, OrphanFacts, ParentFacts, Position, ShellChildFacts, SignalledFacts,
};
use crate::types::Time;
use Test::*;

pub struct Rule {
    pub name: &'static str,
    pub verdict: Verdict,
    pub reason: &'static str,
    test: Test,
    /// When the row may stop matching by time alone.
    pub until: fn(&Facts) -> Option<Time>,
}

/// The positions that a row applies to, and its condition on the facts that they have.
#[derive(Clone, Copy)]
pub enum Test {
    Any(fn(&Facts) -> bool),
    Signalled(fn(&SignalledFacts) -> bool),
    Main,
    /// Every position but `Signalled` and `Main`.
    BelowMain(fn(&Facts) -> bool),
    /// Both `Child` and `ShellChild`.
    AnyChild(fn(&Facts, &ParentFacts) -> bool),
    Child(fn(&ParentFacts) -> bool),
    ShellChild(fn(&ShellChildFacts) -> bool),
    /// A `ShellChild` in the foreground.
    Foreground(fn(&ShellChildFacts, &ForegroundFacts) -> bool),
    BelowWrapper,
    Orphan(fn(&Facts, &OrphanFacts) -> bool),
}

pub const fn rule(name: &'static str, verdict: Verdict, reason: &'static str, test: Test) -> Rule {
    Rule { name, verdict, reason, test, until: |_| None }
}

impl Rule {
    pub const fn until(self, until: fn(&Facts) -> Option<Time>) -> Self {
        Self { until, ..self }
    }

    pub fn matches(&self, facts: &Facts) -> bool {
        match (self.test, &facts.position) {
            (Any(test), _) => test(facts),
            (Signalled(test), Position::Signalled(signalled)) => test(signalled),
            (Main, Position::Main) => true,
            (
                BelowMain(test),
                Position::Child(_)
                | Position::ShellChild(_)
                | Position::BelowWrapper { .. }
                | Position::Orphan(_),
            ) => test(facts),
            (AnyChild(test), Position::Child(parent)) => test(facts, parent),
            (AnyChild(test), Position::ShellChild(child)) => test(facts, &child.shell),
            (Child(test), Position::Child(parent)) => test(parent),
            (ShellChild(test), Position::ShellChild(child)) => test(child),
            (Foreground(test), Position::ShellChild(child)) => {
                child.foreground.as_ref().is_some_and(|command| test(child, command))
            }
            (BelowWrapper, Position::BelowWrapper { .. }) => true,
            (Orphan(test), Position::Orphan(orphan)) => test(facts, orphan),
            // The row is about another position.
            _ => false,
        }
    }
}

#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    // The process has had its signal.
    rule("idle-clients", FollowUp, "only idle clients are left",
        Signalled(|process| process.has_only_idle_clients)),
    rule("follow-up", FollowUp, "its first signal has not ended it",
        Signalled(|process| process.follow_up_is_due)),
    rule("signalled", Sent, "it has been signalled",
        Signalled(|process| !process.server_replaced_shell))
        .until(|facts| facts.position.timer()),

    // The process does not wait for its turn.
    rule("trap-timer", Now, "it is a timer that a trap left behind",
        Orphan(|facts, orphan| orphan.started_by_trap && facts.main_is_gone && orphan.is_idling)),
    rule("early-call", Now, "time is nearly up, and it handles the signal",
        BelowMain(|facts| facts.is_past_early_call && facts.main_is_gone && facts.is_graceful
            && !facts.position.is_managed() && !facts.is_stopping && !facts.reads_pipe)),

    // The process's turn has not come.
    rule("exempt", LastCall, "it is left to finish",
        BelowMain(|facts| facts.exemption.is_some())),
    rule("parent-first", LastCall, "its parent comes first",
        AnyChild(|_, parent| !parent.is_signalled)),
    rule("parent-handles-it", LastCall, "its parent sees to it",
        Child(|parent| parent.survives)),
    rule("parent-dies-first", Next, "it is next, once its parent has gone",
        AnyChild(|facts, parent| parent.must_go_first && !parent.survives && !facts.reads_pipe)),
    rule("background-later", Later, "others may need it, and stop first",
        ShellChild(|child| child.foreground.is_none() && !child.has_trap())),
    rule("job-may-finish", LastCall, "it is left to finish, and its shell's trap runs after it",
        Foreground(|child, command| !command.never_exits && child.shell.survives
            && !(child.shell_defers_int && command.handles_term))),
    rule("trap-may-begin", Soon, "its shell's trap may see to it",
        Foreground(|child, command| command.blocks_trap && command.trap_timer.is_some() && child.has_trap()))
        .until(|facts| facts.position.timer()),
    rule("trap-handles-it", LastCall, "its shell's trap sees to it",
        ShellChild(|child| !child.blocks_trap() && child.has_trap())),
    rule("others-first", Later, "others may need it, and stop first",
        Orphan(|_, orphan| orphan.others_go_first)),
    rule("maybe-forwarded", Later, "its parent may have passed the signal on",
        Orphan(|_, orphan| orphan.forward_timer.is_some() && !orphan.is_sleep))
        .until(|facts| facts.position.timer()),

    // The process's turn has come, but this is a bad moment.
    rule("reads-a-pipe", Later, "it reads a pipe, and may finish at the end of its input",
        Any(|facts| facts.reads_pipe))
        .until(|facts| facts.pipe_timer),
    // Whatever the shell starts after this scan would be mistaken for a command of its trap.
    rule("between-commands", Soon, "it is between two commands",
        Any(|facts| facts.settle_timer.is_some()))
        .until(|facts| facts.settle_timer),
    rule("wrapper", Bypass, "what it runs is signalled in its place",
        Any(|facts| facts.is_bypassed)),
    rule("request-in-flight", Hold, "the signal would cut a request that is in flight",
        Any(|facts| facts.hold_timer.is_some()))
        .until(|facts| facts.hold_timer),

    // The process is signalled. These rows differ only in their reason.
    rule("exec-into-server", Now, "it has replaced the shell that was signalled",
        Signalled(|_| true)),
    rule("main", Now, "lameduck started it",
        Main),
    rule("below-wrapper", Now, "it is signalled in the place of its parent",
        BelowWrapper),
    rule("blocks-the-trap", Now, "it never ends by itself, and its shell's trap waits for it",
        ShellChild(|child| !child.shell_defers_int)),
    rule("parent-will-die", Now, "its parent does not handle the signal",
        AnyChild(|_, _| true)),
    ORPHAN,
];

/// The last row of every table.
pub const ORPHAN: Rule = rule("orphan", Now, "it was left behind", Any(|_| true));
