//! Carries out the stop rule's decisions for one unit, up to and including the last call.

use super::decision::{Decision, Verdict};
use super::facts::Evidence;
use super::history::History;
use super::no_proc::{self, NoProc};
use super::params::StopParams;
use super::sent::Sent;
use super::tree::{NodeId, ProcessTree};
use super::work::WorkLog;
use super::{choice, hold, strategy};
use crate::config::Strategy;
use crate::engine::exit::result::{ExitKind, ProcessExit, Role};
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::is_in_flight;
use crate::engine::traffic::watch::ConnectionWatch;
use crate::engine::{Context, LogEvent, ProcessList};
use crate::types::{Coverage, ExitStatus, Identity, Process, Signal, Target, Time};
use std::collections::HashMap;

#[derive(Debug, Default)]
pub struct Signaller {
    history: History,
    work: WorkLog,
    sent: Sent,
    no_proc: NoProc,
    /// The rule that last matched each process, so that no reason is logged twice.
    rules: HashMap<Identity, &'static str>,
    next_change: Option<Time>,
}

impl Signaller {
    pub fn history(&self) -> &History {
        &self.history
    }

    /// When a decision may change by time alone.
    pub fn next_change(&self) -> Option<Time> {
        self.next_change
    }

    /// Signals the processes whose turn has come.
    pub fn advance(
        &mut self,
        params: &StopParams,
        view: UnitView<'_>,
        watch: &mut ConnectionWatch,
        cx: &mut Context,
    ) {
        if view.snapshot.coverage == Coverage::NoProc {
            self.next_change = self.no_proc.advance(params, view.targets, &mut self.sent, cx);
            return;
        }
        let tree = ProcessTree::new(view.processes, view.targets.main);
        self.history.observe(&tree, view, params.signal, cx.now);
        self.work.observe(&tree, &self.history);
        if let Some(main) = view.targets.main
            && params.strategy == Strategy::WholeGroup
            && !std::mem::replace(&mut self.sent.to_main, true)
        {
            self.sent.send(params, Target::Leader(main), params.signal, cx);
        }
        self.record_group_signal(params, &tree);
        let decisions = self.decide(params, view, &tree, cx.now);
        self.next_change = decisions.iter().filter_map(|it| it.until).min();
        let earlier_rules = std::mem::take(&mut self.rules);
        for (id, decision) in decisions.into_iter().enumerate() {
            let (node, identity) = (&tree[id], tree[id].process.identity());
            self.rules.insert(identity, decision.rule);
            if earlier_rules.get(&identity) != Some(&decision.rule)
                && !matches!(decision.verdict, Verdict::Sent | Verdict::Soon)
            {
                cx.log(LogEvent::Decided(node.process.into(), decision, params.signal));
            }
            match decision.verdict {
                Verdict::Now | Verdict::FollowUp => {
                    self.signal(params, &tree, id, decision.signal, cx)
                }
                Verdict::Hold => {
                    self.history.on_held(node, cx.now);
                    watch.wait_for(&hold::connections(view, &tree, id), is_in_flight, cx.now);
                }
                Verdict::Bypass => self.work.on_bypassed(node),
                _ => {}
            }
        }
        // Signalling a shell has fixed its foreground command, which may be an orphan by the next scan.
        self.work.observe(&tree, &self.history);
    }

    fn decide(
        &self,
        params: &StopParams,
        view: UnitView<'_>,
        tree: &ProcessTree<'_>,
        now: Time,
    ) -> Vec<Decision> {
        let history = &self.history;
        strategy::decide(&Evidence { params, view, tree, history, now, is_forecast: false })
    }

    /// Enters in the history the signals that were sent without a decision for each process.
    fn record_group_signal(&mut self, params: &StopParams, tree: &ProcessTree<'_>) {
        let pgid = self.sent.to_group.take();
        for (id, node) in tree.nodes().iter().enumerate() {
            let was_reached =
                (node.is_main && self.sent.to_main) || pgid == Some(node.process.pgid);
            if was_reached && self.history.of(node.process).signalled.is_none() {
                self.history.on_signalled(tree, id, params.signal);
            }
        }
    }

    /// A signal that would be ignored is not sent, except to the main process, as tini would.
    fn signal(
        &mut self,
        params: &StopParams,
        tree: &ProcessTree<'_>,
        id: NodeId,
        signal: Signal,
        cx: &mut Context,
    ) {
        let node = &tree[id];
        self.history.on_signalled(tree, id, signal);
        if !node.ignores(signal) || (node.is_main && !self.sent.to_main) {
            self.sent.send(params, Target::Process(node.process.pid), signal, cx);
        }
        self.sent.to_main |= node.is_main;
    }

    /// Signals everyone who has not been, and sends the follow-ups. Returns who that was, or `None`
    /// if it was nobody.
    pub fn last_call(
        &mut self,
        params: &StopParams,
        view: UnitView<'_>,
        cx: &mut Context,
    ) -> Option<ProcessList> {
        let mut signalled = ProcessList::default();
        if view.snapshot.coverage == Coverage::NoProc {
            return no_proc::last_call(params, view.targets, &mut self.sent, cx)
                .then_some(signalled);
        }
        let tree = ProcessTree::new(view.processes, view.targets.main);
        for (id, node) in tree.nodes().iter().enumerate() {
            let record = self.history.of(node.process);
            let signal = if record.got_signal() {
                choice::follow_up(params, node, record)
            } else {
                Some(choice::stop_signal(params, node))
            };
            if let Some(signal) = signal {
                self.signal(params, &tree, id, signal, cx);
                if !node.ignores(signal) {
                    signalled.add(node.process);
                }
            }
        }
        (signalled.count > 0).then_some(signalled)
    }

    /// With no `role`, an exit counts only if the process was stopped as one that the main one ran.
    pub fn on_reaped(
        &mut self,
        params: &StopParams,
        process: &Process,
        status: ExitStatus,
        role: Option<Role>,
    ) -> Option<ProcessExit> {
        let record = self.history.on_reaped(process);
        let (entry, wrapped) = self.work.on_reaped(process, &record);
        let in_group = (self.sent.to_group == Some(process.pgid))
            .then_some(Role::Wrapped { is_foreground: false });
        let kind =
            if status == ExitStatus::Exited(1) && entry.exits_1_on_signal && record.got_signal() {
                ExitKind::Signalled(Signal::TERM.exit_code())
            } else {
                ExitKind::of(status, self.sent.signals.with(params.signal))
            };
        Some(ProcessExit {
            pid: process.pid,
            role: role.or(wrapped).or(in_group)?,
            work: entry.work,
            status,
            kind,
            is_late: false,
        })
    }
}
