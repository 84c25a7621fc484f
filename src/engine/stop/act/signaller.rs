//! Carries out the stop rule's decisions for one unit, up to and including the last call.
//!
//! `engine/mod.rs` defines "stop rule", "last call" and "follow-up".

use super::hold::Holds;
use super::no_proc::{self, NoProc};
use super::sent::Sent;
use super::{cut, hold};
use crate::config::Strategy;
use crate::engine::exit::result::{ExitKind, ProcessExit, Relation};
use crate::engine::stop::decide::choice::{NextSignal, When};
use crate::engine::stop::decide::decision::{Decision, Verdict};
use crate::engine::stop::decide::evidence::Evidence;
use crate::engine::stop::decide::{choice, strategy};
use crate::engine::stop::observe::busy::ListeningJobs;
use crate::engine::stop::observe::history::History;
use crate::engine::stop::observe::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::observe::work::WorkByProcess;
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::engine::traffic::Traffic;
use crate::engine::{Context, LogEvent, ProcessList};
use crate::types::{Coverage, ExitStatus, Identity, Process, Signal, Target, Time, earliest};
use std::collections::HashMap;

#[derive(Debug, Default)]
pub struct Signaller {
    history: History,
    work: WorkByProcess,
    busy: ListeningJobs,
    holds: Holds,
    sent: Sent,
    no_proc: NoProc,
    /// The rule that last matched each process, so that no reason is logged twice.
    rules: HashMap<Identity, &'static str>,
    next_change: Option<Time>,
    /// The last decisions held a signal back.
    is_holding: bool,
}

/// One scan of the unit.
#[derive(Clone, Copy)]
struct Scanned<'a> {
    params: &'a StopParams,
    view: UnitView<'a>,
    tree: &'a ProcessTree<'a>,
}

impl Signaller {
    pub fn history(&self) -> &History {
        &self.history
    }

    /// When a decision may change by time alone.
    pub fn next_change(&self) -> Option<Time> {
        self.next_change
    }

    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    pub fn needs_activity(&self) -> bool {
        self.busy.needs_activity()
    }

    /// Signals the processes whose turn has come.
    pub fn advance(
        &mut self,
        params: &StopParams,
        view: UnitView<'_>,
        traffic: &mut Traffic,
        cx: &mut Context,
    ) {
        let early_call = params.early_call.filter(|&at| cx.now < at);
        if view.snapshot.coverage == Coverage::NoProc {
            let next_signal = self.no_proc.advance(params, view.targets, &mut self.sent, cx);
            self.next_change = earliest([next_signal, early_call]);
            self.is_holding = false;
            return;
        }
        let mut tree = ProcessTree::new(view.processes, view.targets.main);
        self.history.observe(&tree, view, params, cx.now);
        let jobs = self.busy.observe(params, &tree, view, &self.history, cx.now);
        tree.mark_jobs(&jobs);
        self.work.observe(&tree, &self.history);

        // Nobody is signalled while it is in doubt whether a listening process is a job.
        let pending_look = self.busy.pending_look();
        if pending_look.is_some() && !cx.is_due(params.last_call()) {
            self.next_change = pending_look;
            return;
        }

        let scanned = Scanned { params, view, tree: &tree };
        self.signal_group(scanned, cx);
        let decisions = strategy::decide(&Evidence {
            params,
            view,
            tree: &tree,
            history: &self.history,
            holds: &self.holds,
            now: cx.now,
            is_forecast: false,
        });
        self.next_change =
            earliest(decisions.iter().map(|decision| decision.until).chain([early_call]));
        self.is_holding = decisions.iter().any(|decision| decision.verdict == Verdict::Hold);

        let earlier_rules = std::mem::take(&mut self.rules);
        for (id, decision) in decisions.into_iter().enumerate() {
            let process = tree[id].process;
            self.rules.insert(process.identity(), decision.rule);
            if earlier_rules.get(&process.identity()) != Some(&decision.rule)
                && !matches!(decision.verdict, Verdict::Sent | Verdict::Soon)
            {
                cx.log(LogEvent::Decided(process.into(), decision, params.signal));
            }
            self.carry_out(scanned, id, decision, traffic, cx);
        }
    }

    fn carry_out(
        &mut self,
        scanned: Scanned<'_>,
        id: NodeId,
        decision: Decision,
        traffic: &mut Traffic,
        cx: &mut Context,
    ) {
        let Scanned { params, view, tree } = scanned;
        match decision.verdict {
            Verdict::Now | Verdict::FollowUp => {
                self.signal(scanned, id, decision.signal, traffic, cx)
            }
            Verdict::Hold => {
                let process = tree[id].process.identity();
                let hold = hold::kind(params, tree, id, decision.signal);
                let connections = hold::connections(view, tree, id);
                let awaited = self.holds.awaited(params, process, hold, &connections, cx.now);
                let awaited = Vec::from_iter(awaited.iter().map(|request| request.socket));
                self.holds.on_held(process, &awaited, cx.now);
                traffic.dropped.streams.on_held(&connections);
                traffic.watch.wait_for(&awaited, hold::test(hold), cx.now);
            }
            Verdict::Bypass => self.work.on_bypassed(&tree[id]),
            Verdict::Sent | Verdict::Soon | Verdict::Next | Verdict::Later | Verdict::LastCall => {}
        }
    }

    /// Sends the signal of `-g`, and enters in the history each signal that went out without a
    /// decision for each process.
    fn signal_group(&mut self, Scanned { params, view, tree }: Scanned<'_>, cx: &mut Context) {
        // A known server sees to its own group, unless a typed Ctrl-C is being passed on.
        let has_better_signal = |node: &Node<'_>| {
            node.is_main
                && params.signal == Signal::TERM
                && choice::own_signal(params, node).is_some_and(|own| own != Signal::TERM)
        };
        if let Some(main) = view.targets.main
            && params.strategy == Strategy::WholeGroup
            && !tree.nodes().iter().any(has_better_signal)
            && !self.sent.to_main
        {
            self.sent.to_main = true;
            self.sent.send(params, Target::Leader(main), params.signal, cx);
        }
        let pgid = self.sent.to_group.take();
        for (id, node) in tree.nodes().iter().enumerate() {
            let was_reached =
                (node.is_main && self.sent.to_main) || pgid == Some(node.process.pgid);
            if was_reached && self.history.of(node.process).signalled.is_none() {
                self.history.on_signalled(tree, id, params.signal, cx.now);
            }
        }
    }

    /// Signals one process. A signal that would be ignored is not sent, except to the main process,
    /// as tini would.
    fn signal(
        &mut self,
        scanned: Scanned<'_>,
        id: NodeId,
        signal: Signal,
        traffic: &mut Traffic,
        cx: &mut Context,
    ) {
        let Scanned { params, view, tree } = scanned;
        let node = &tree[id];
        let is_follow_up = self.history.of(node.process).got_signal();
        if let Some((program, service)) = node.kind.program().zip(params.service)
            && params.is_for_shutdown
            && (is_follow_up || program.fast_signal == Some(signal))
        {
            cut::count(program, view, tree, id, service, &mut traffic.dropped);
        }
        let is_unknown = || {
            view.snapshot.connections.is_none()
                || hold::connections(view, tree, id).iter().any(|socket| socket.tcp_info.is_none())
        };
        if !is_follow_up && node.is_server() && !node.is_known_server() && is_unknown() {
            self.work.on_unknown_traffic(node);
        }
        self.history.on_signalled(tree, id, signal, cx.now);
        if !node.ignores(signal) || (node.is_main && !self.sent.to_main) {
            self.sent.send(params, Target::Process(node.process.pid), signal, cx);
        }
        self.sent.to_main |= node.is_main;
    }

    /// Signals everyone who has not been, and sends the follow-ups. Returns whether that counts as
    /// a timeout.
    pub fn last_call(
        &mut self,
        params: &StopParams,
        view: UnitView<'_>,
        traffic: &mut Traffic,
        cx: &mut Context,
    ) -> bool {
        let mut signalled = ProcessList::default();
        let mut timed_out = view.snapshot.coverage == Coverage::NoProc
            && no_proc::last_call(params, view.targets, &mut self.sent, cx);
        let tree = &ProcessTree::new(view.processes, view.targets.main);
        for (id, node) in tree.nodes().iter().enumerate() {
            let record = self.history.of(node.process);
            let next = if record.got_signal() {
                choice::follow_up(params, node, record)
            } else {
                let signal = choice::stop_signal(params, node, || hold::is_busy(view, tree, id));
                Some(NextSignal { signal, when: When::Timeout })
            };
            if let Some(NextSignal { signal, when }) = next {
                self.signal(Scanned { params, view, tree }, id, signal, traffic, cx);
                if !node.ignores(signal) {
                    signalled.add(node.process);
                    timed_out |= when == When::Timeout;
                }
            }
        }
        if timed_out || signalled.count > 0 {
            cx.log(LogEvent::LastCall(signalled));
        }
        timed_out
    }

    /// With no `relation`, an exit counts only if the process was stopped or waited for.
    pub fn on_reaped(
        &mut self,
        params: &StopParams,
        process: &Process,
        status: ExitStatus,
        relation: Option<Relation>,
    ) -> Option<ProcessExit> {
        let record = self.history.on_reaped(process);
        let entry = self.work.on_reaped(process);
        let relation = match relation.or(self.work.relation(process, &entry, &record, status)) {
            Some(relation) => relation,
            None if self.sent.to_group == Some(process.pgid) => Relation::Background,
            None => return None,
        };

        let has_obeyed =
            record.got_signal() && entry.exit_on_signal.map(ExitStatus::Exited) == Some(status);
        Some(ProcessExit {
            pid: process.pid,
            name: process.name.clone(),
            relation,
            work: entry.work,
            is_wrapper: entry.is_wrapper,
            status,
            kind: if has_obeyed {
                ExitKind::Signalled(Signal::TERM.exit_code())
            } else {
                ExitKind::of(status, self.sent.signals.with(params.signal))
            },
            is_late: false,
        })
    }
}
