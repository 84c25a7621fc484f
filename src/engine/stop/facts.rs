//! All that the stop rule may know of one process.

use super::decision::{Decision, Exemption, Verdict};
use super::history::{History, Record};
use super::identify::Kind;
use super::params::StopParams;
use super::shell::Confidence;
use super::tree::{Node, NodeId, ProcessTree};
use super::{choice, hold};
use crate::engine::tracking::UnitView;
use crate::types::{Pipe, Signal, Time};
use std::time::Duration;

/// How long an orphan has to show that its parent forwarded the signal.
pub const FORWARD_WAIT: Duration = Duration::from_millis(250);
/// How long a process must show no activity before lameduck concludes that none will come.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// How long a shell that is between two commands is given to start the next.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const SETTLE_POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Position {
    /// It has had its signal, wherever it is in the tree.
    Signalled,
    Main,
    Child,
    ShellChild,
    /// Its parent is a wrapper that is bypassed.
    BelowWrapper,
    #[default]
    Orphan,
}

/// A timer is `Some` while it runs.
#[derive(Default)]
pub struct Facts {
    pub position: Position,
    pub main_is_gone: bool,
    pub exemption: Option<Exemption>,
    pub started_by_trap: bool,
    /// It idles, or is a shell whose foreground command does.
    pub is_idling: bool,
    pub is_sleep: bool,
    pub is_bypassed: bool,
    /// It reads a pipe that is still open, or that closed a moment ago.
    pub reads_pipe: bool,
    pub pipe_timer: Option<Time>,
    pub settle_timer: Option<Time>,
    pub hold_timer: Option<Time>,
    /// Runs while it, or its shell, has shown activity lately.
    pub quiet_timer: Option<Time>,

    // Of a process that has had its signal.
    pub server_replaced_shell: bool,
    pub waits_for_idle_clients: bool,

    // Of a child.
    pub parent_is_signalled: bool,
    /// The parent handles its signal, or ignores it.
    pub parent_survives: bool,

    // Of a shell's child.
    /// The shell got INT and has no trap for TERM. Shells always catch INT, and act on it only
    /// once their foreground command has ended.
    pub shell_defers_int: bool,
    pub foreground: bool,
    pub surely_foreground: bool,
    /// Of the foreground pipeline as a whole.
    pub never_exits: bool,
    /// It, or something below it, handles TERM.
    pub handles_term: bool,

    // Of an orphan.
    pub others_go_first: bool,
    pub forward_timer: Option<Time>,
}

/// What facts are worked out from.
pub struct Evidence<'a> {
    pub params: &'a StopParams,
    pub view: UnitView<'a>,
    pub tree: &'a ProcessTree<'a>,
    pub history: &'a History,
    pub now: Time,
    /// Nothing will be signalled, so there is no point in waiting for a shell to settle.
    pub is_forecast: bool,
}

impl Evidence<'_> {
    /// `signal` is what the process would get. `decided` has the decision for its parent.
    pub fn facts(&self, id: NodeId, signal: Signal, decided: &[Decision]) -> Facts {
        let (node, record) = (&self.tree[id], self.record(id));
        let pipe_timer = record.pipe_deadline.and_then(|at| self.timer(at));
        let was_just_closed =
            node.pipe() == Some(Pipe::Closed) && pipe_timer.is_some() && !node.serves;
        let mut facts = Facts {
            main_is_gone: self.view.targets.main.is_none(),
            // A child is its living parent's business, whether or not it has begun to stop.
            exemption: record
                .exemption
                .filter(|&it| it != Exemption::AlreadyStopping || node.parent.is_none()),
            started_by_trap: record.exemption == Some(Exemption::StartedByTrap),
            is_idling: node.is_idling()
                || self.tree.any(&node.foreground.pipeline, Node::is_idling),
            is_sleep: matches!(node.kind, Kind::Sleep(_) | Kind::Idler),
            is_bypassed: node.is_bypassed() && (node.handles(signal) || !node.children.is_empty()),
            reads_pipe: !node.is_main && (node.is_pipe_reader() || was_just_closed),
            pipe_timer,
            settle_timer: self.settle_timer(node),
            hold_timer: hold::deadline(
                self.params,
                self.view,
                self.tree,
                id,
                signal,
                record.held_since.unwrap_or(self.now),
            )
            .and_then(|at| self.timer(at)),
            others_go_first: record.turn_since.is_none(),
            forward_timer: record
                .turn_since
                .filter(|_| record.may_be_forwarded)
                .and_then(|since| self.timer(since + FORWARD_WAIT)),
            ..Facts::default()
        };
        // One that ignored its signal gets it again once it no longer does. The main process does not.
        let is_signalled = record
            .signalled
            .is_some_and(|it| !it.was_ignored || node.is_main || node.ignores(signal));
        if is_signalled {
            facts.position = Position::Signalled;
            facts.server_replaced_shell =
                choice::has_replaced_shell(node, record) && node.is_server();
            facts.waits_for_idle_clients = node.kind.has(|it| it.waits_for_idle_clients)
                && choice::follow_up(self.params, node, record)
                    == node.kind.program().and_then(|it| it.follow_up);
            facts.quiet_timer = self.quiet_timer(record).filter(|_| facts.waits_for_idle_clients);
        } else if node.is_main {
            facts.position = Position::Main;
        } else if let Some(parent) = node.parent {
            self.add_parent(&mut facts, id, parent, decided[parent]);
        }
        facts
    }

    fn add_parent(&self, facts: &mut Facts, id: NodeId, parent_id: NodeId, decision: Decision) {
        let (parent, record) = (&self.tree[parent_id], self.record(parent_id));
        let signal = record.signalled.map_or(decision.signal, |it| it.signal);
        facts.parent_is_signalled = decision.verdict.sends() || decision.verdict == Verdict::Sent;
        facts.parent_survives =
            parent.handles(signal) || (parent.ignores(signal) && parent.ignores(Signal::TERM));
        facts.position = match (decision.verdict, parent.kind) {
            (Verdict::Bypass, _) => Position::BelowWrapper,
            (_, Kind::Shell { .. }) => Position::ShellChild,
            _ => Position::Child,
        };
        facts.shell_defers_int =
            signal == Signal::INT && !parent.handles(Signal::TERM) && !parent.ignores(Signal::TERM);
        // Once the shell has been signalled, any younger child belongs to its trap.
        let is_foreground = |id: &NodeId| match record.signalled {
            Some(_) => self.record(*id).was_foreground,
            None => parent.foreground.pipeline.contains(id),
        };
        facts.foreground = parent.kind.is_shell() && is_foreground(&id);
        if !facts.foreground {
            return;
        }
        let pipeline: Vec<NodeId> = parent.children.iter().copied().filter(is_foreground).collect();
        facts.never_exits =
            self.tree.keeps_running(&pipeline, |it| it.never_exits || it.is_idling());
        facts.handles_term = self.tree.any(&self.tree.subtree(id), |it| it.handles(Signal::TERM));
        match record.signalled.map_or(parent.foreground.confidence, |it| it.confidence) {
            Confidence::Certain => facts.surely_foreground = true,
            Confidence::IfTrapIsQuiet => {
                facts.quiet_timer = self.quiet_timer(record);
                facts.surely_foreground = facts.quiet_timer.is_none();
            }
            Confidence::Guess => {}
        }
    }

    fn record(&self, id: NodeId) -> &Record {
        self.history.of(self.tree[id].process)
    }

    fn timer(&self, end: Time) -> Option<Time> {
        (self.now < end).then_some(end)
    }

    fn quiet_timer(&self, record: &Record) -> Option<Time> {
        self.timer(record.quiet_since + QUIET_TIME)
    }

    fn settle_timer(&self, node: &Node<'_>) -> Option<Time> {
        let is_busy_shell =
            |it: &Node<'_>| it.kind.is_shell() && matches!(it.process.state, 'R' | 'D');
        let is_unsettled = is_busy_shell(node)
            || (node.kind.is_shell() && self.tree.any(&node.children, is_busy_shell));
        (is_unsettled && !self.is_forecast && self.now < self.params.start + SETTLE_TIME)
            .then_some(self.now + SETTLE_POLL)
    }
}
