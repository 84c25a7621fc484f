//! The stop rule: which process gets the stop signal now. The first matching row wins.
//!
//! Signalling late costs time, and signalling early costs work. So in doubt a process waits, and
//! the last call reaches everyone who is left.

use super::decision::Verdict::{self, *};
use super::facts::Facts;
use super::facts::Position::{self, *};
use crate::types::Time;

pub struct Rule {
    pub name: &'static str,
    pub verdict: Verdict,
    pub reason: &'static str,
    positions: &'static [Position],
    test: fn(&Facts) -> bool,
    /// When the row may stop matching by time alone.
    pub until: fn(&Facts) -> Option<Time>,
}

pub const fn rule(
    name: &'static str,
    positions: &'static [Position],
    verdict: Verdict,
    test: fn(&Facts) -> bool,
    reason: &'static str,
) -> Rule {
    Rule { name, verdict, reason, positions, test, until: |_| None }
}

impl Rule {
    pub const fn until(self, until: fn(&Facts) -> Option<Time>) -> Self {
        Self { until, ..self }
    }

    pub fn matches(&self, facts: &Facts) -> bool {
        self.positions.contains(&facts.position) && (self.test)(facts)
    }
}

pub const ANY: &[Position] = &[Signalled, Main, Child, ShellChild, BelowWrapper, Orphan];
const CHILD: &[Position] = &[Child, ShellChild];
const BELOW_MAIN: &[Position] = &[Child, ShellChild, BelowWrapper, Orphan];

#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    // It has had its signal.
    rule("idle-clients", &[Signalled], FollowUp, |p| p.has_only_idle_clients,
        "only idle clients are left"),
    rule("follow-up", &[Signalled], FollowUp, |p| p.follow_up_is_due,
        "its first signal has not ended it"),
    rule("signalled", &[Signalled], Sent, |p| !p.server_replaced_shell,
        "it has been signalled").until(|p| p.follow_up_timer),

    // It does not wait for its turn.
    rule("trap-timer", &[Orphan], Now, |p| p.started_by_trap && p.main_is_gone && p.is_idling,
        "it is a timer that a trap left behind"),
    rule("early-call", BELOW_MAIN, Now, |p| p.is_past_early_call && p.main_is_gone && p.is_graceful && !p.is_managed && !p.is_stopping && !p.reads_pipe,
        "time is nearly up, and it handles the signal"),

    // Its turn has not come.
    rule("exempt", BELOW_MAIN, LastCall, |p| p.exemption.is_some(),
        "it is left to finish"),
    rule("parent-first", CHILD, LastCall, |p| !p.parent_is_signalled,
        "its parent comes first"),
    rule("parent-handles-it", &[Child], LastCall, |p| p.parent_survives,
        "its parent sees to it"),
    rule("parent-dies-first", CHILD, Next, |p| p.parent_must_go_first && !p.parent_survives && !p.reads_pipe,
        "it is next, once its parent has gone"),
    rule("background-later", &[ShellChild], Later, |p| !p.foreground && (!p.parent_survives || p.shell_defers_int),
        "others may need it, and stop first"),
    rule("job-may-finish", &[ShellChild], LastCall, |p| p.foreground && !p.never_exits && p.parent_survives && !(p.shell_defers_int && p.handles_term),
        "it is left to finish, and its shell's trap runs after it"),
    rule("trap-may-begin", &[ShellChild], Soon, |p| p.blocks_trap && p.trap_timer.is_some() && p.parent_survives && !p.shell_defers_int,
        "its shell's trap may see to it").until(|p| p.trap_timer),
    rule("trap-handles-it", &[ShellChild], LastCall, |p| !p.blocks_trap && p.parent_survives && !p.shell_defers_int,
        "its shell's trap sees to it"),
    rule("others-first", &[Orphan], Later, |p| p.others_go_first,
        "others may need it, and stop first"),
    rule("maybe-forwarded", &[Orphan], Later, |p| p.forward_timer.is_some() && !p.is_sleep,
        "its parent may have passed the signal on").until(|p| p.forward_timer),

    // Its turn has come, but this is a bad moment.
    rule("reads-a-pipe", ANY, Later, |p| p.reads_pipe,
        "it reads a pipe, and may finish at the end of its input").until(|p| p.pipe_timer),
    // Whatever the shell starts after this scan would be mistaken for its trap's.
    rule("between-commands", ANY, Soon, |p| p.settle_timer.is_some(),
        "it is between two commands").until(|p| p.settle_timer),
    rule("wrapper", ANY, Bypass, |p| p.is_bypassed,
        "what it runs is signalled in its place"),
    rule("request-in-flight", ANY, Hold, |p| p.hold_timer.is_some(),
        "the signal would cut a request that is in flight").until(|p| p.hold_timer),

    // It is signalled. These rows differ only in their reason.
    rule("exec-into-server", &[Signalled], Now, |_| true, "it has replaced the shell that was signalled"),
    rule("main", &[Main], Now, |_| true, "lameduck started it"),
    rule("below-wrapper", &[BelowWrapper], Now, |_| true, "it is signalled in the place of its parent"),
    rule("blocks-the-trap", &[ShellChild], Now, |p| !p.shell_defers_int,
        "it never ends by itself, and its shell's trap waits for it"),
    rule("parent-will-die", CHILD, Now, |_| true, "its parent does not handle the signal"),
    ORPHAN,
];

/// The last row of every table.
pub const ORPHAN: Rule = rule("orphan", ANY, Now, |_| true, "it was left behind");
