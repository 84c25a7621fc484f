//! Applies the table that the strategy chooses: the stop rule, or a short one for `-c`.
//!
//! `-g` signals the whole group first, and then uses the stop rule for what is left. The stop
//! without `/proc` has no facts to go by, and is in `no_proc.rs`.

use super::choice;
use super::decision::Decision;
use super::decision::Verdict::{FollowUp, LastCall, Later, Now, Sent};
use super::facts::Position::{Main, Orphan, Signalled};
use super::facts::{Evidence, Facts};
use super::rules::{ANY, ORPHAN, RULES, Rule, rule};
use crate::config::Strategy;
use crate::engine::stop::act::hold;
use crate::types::Time;

#[rustfmt::skip]
static SINGLE_CHILD: &[Rule] = &[
    rule("signalled", &[Signalled], Sent, |p| !p.server_replaced_shell, "it has been signalled"),
    rule("main", &[Main, Signalled], Now, |_| true, "lameduck started it"),
    rule("reads-a-pipe", &[Orphan], Later, |p| p.reads_pipe,
        "it reads a pipe, and may finish at the end of its input").until(|p| p.pipe_timer),
    rule("main-first", &[Orphan], Later, |p| !p.main_is_gone, "the main process stops first"),
    rule("single-child", ANY, LastCall, |p| p.position != Orphan, "its parent sees to it"),
    ORPHAN,
];

/// One decision for each node of the tree.
pub fn decide(evidence: &Evidence<'_>) -> Vec<Decision> {
    let params = evidence.params;
    let rules = match params.strategy {
        Strategy::Rules | Strategy::WholeGroup => RULES,
        Strategy::SingleChild => SINGLE_CHILD,
    };
    let mut decided: Vec<(Facts, Decision)> = Vec::new();
    for (id, node) in evidence.tree.nodes().iter().enumerate() {
        let signal =
            choice::stop_signal(params, node, || hold::is_busy(evidence.view, evidence.tree, id));
        let facts = evidence.facts(id, signal, node.parent.map(|parent| &decided[parent]));
        let rule = rules.iter().find(|it| it.matches(&facts)).unwrap_or(&ORPHAN);
        let follow_up = (rule.verdict == FollowUp)
            .then(|| choice::follow_up(params, node, evidence.history.of(node.process)))
            .flatten();
        let is_own = follow_up.is_none() && choice::own_signal(params, node) == Some(signal);
        let decision = Decision {
            rule: rule.name,
            verdict: rule.verdict,
            reason: rule.reason,
            exemption: facts.exemption.filter(|_| rule.verdict == LastCall),
            signal: follow_up.map_or(signal, |it| it.0),
            program: node.kind.program().filter(|_| is_own).map(|it| it.title),
            until: (rule.until)(&facts),
            hold_limit: facts
                .hold_timer
                .filter(|&end| end != Time::MAX)
                .map(|end| end - evidence.now),
        };
        decided.push((facts, decision));
    }
    decided.into_iter().map(|it| it.1).collect()
}
