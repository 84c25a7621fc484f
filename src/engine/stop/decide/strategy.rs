//! Applies the table that the strategy chooses: the stop rule, or a short one for `-c`.
//!
//! `-g` signals the whole group first, and then uses the stop rule for what is left. The stop
//! without `/proc` has no facts to go by, and is in `act/no_proc.rs`.
//!
//! `engine/mod.rs` defines "stop rule".

use super::choice;
use super::decision::Decision;
use super::decision::Verdict::{FollowUp, LastCall, Later, Now, Sent};
use super::evidence::{Decided, Evidence};
use super::facts::Position;
use super::rules::Test::{Any, Orphan, Signalled};
use super::rules::{ORPHAN, RULES, Rule, rule};
use crate::config::Strategy;
use crate::engine::stop::act::hold;
use crate::types::Time;

#[rustfmt::skip]
static SINGLE_CHILD: &[Rule] = &[
    rule("signalled", Sent, "it has been signalled",
        Signalled(|process| !process.server_replaced_shell)),
    rule("main", Now, "lameduck started it",
        Any(|facts| matches!(facts.position, Position::Main | Position::Signalled(_)))),
    rule("reads-a-pipe", Later, "it reads a pipe, and may finish at the end of its input",
        Orphan(|facts, _| facts.reads_pipe))
        .until(|facts| facts.pipe_timer),
    rule("main-first", Later, "the main process stops first",
        Orphan(|facts, _| !facts.main_is_gone)),
    rule("single-child", LastCall, "its parent sees to it",
        Any(|facts| !matches!(facts.position, Position::Orphan(_)))),
    ORPHAN,
];

/// One decision for each node of the tree.
pub fn decide(evidence: &Evidence<'_>) -> Vec<Decision> {
    let &Evidence { params, view, tree, history, now, .. } = evidence;
    let rules = match params.strategy {
        Strategy::Rules | Strategy::WholeGroup => RULES,
        Strategy::SingleChild => SINGLE_CHILD,
    };

    let mut decided: Vec<Decided> = Vec::new();
    for (id, node) in tree.nodes().iter().enumerate() {
        let signal = choice::stop_signal(params, node, || hold::is_busy(view, tree, id));
        let facts = evidence.facts(id, signal, &decided);
        let rule = rules.iter().find(|rule| rule.matches(&facts)).unwrap_or(&ORPHAN);

        let follow_up = if rule.verdict == FollowUp {
            choice::follow_up(params, node, history.of(node.process))
        } else {
            None
        };
        let is_own = follow_up.is_none() && choice::own_signal(params, node) == Some(signal);
        let program = if is_own { node.kind.program() } else { None };
        let hold_limit = match facts.hold_timer {
            Some(end) if end != Time::MAX => Some(end - now),
            Some(_) | None => None,
        };

        let decision = Decision {
            rule: rule.name,
            verdict: rule.verdict,
            reason: rule.reason,
            exemption: if rule.verdict == LastCall { facts.exemption } else { None },
            signal: follow_up.map_or(signal, |follow_up| follow_up.signal),
            program: program.map(|program| program.title),
            until: (rule.until)(&facts),
            hold_limit,
        };
        decided.push(Decided { facts, decision });
    }
    decided.into_iter().map(|process| process.decision).collect()
}
