//! All that the stop rule may know of one process.

use super::choice::{self, When};
use super::decision::{Decision, Exemption, Verdict};
use super::programs::{Hold, Role};
use crate::engine::stop::act::hold::{self, Holds};
use crate::engine::stop::observe::history::{History, Record, Signalled};
use crate::engine::stop::observe::identify::ProcessKind;
use crate::engine::stop::observe::shell::Confidence;
use crate::engine::stop::observe::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::types::{Pipe, Signal, Time, Wchan, earliest};
use std::time::Duration;

/// How long an orphan has to show that its parent forwarded the signal.
pub const FORWARD_WAIT: Duration = Duration::from_millis(250);
/// How long a trap has to show that it is running.
const TRAP_WAIT: Duration = Duration::from_secs(1);
/// How long database clients must be idle. A shorter silence may be a pause in their work.
pub const IDLE_CLIENT_WAIT: Duration = Duration::from_secs(4);
/// How long past the early call a follow-up waits for an instant with no request in flight.
const FOLLOW_UP_WAIT: Duration = Duration::from_secs(1);
const FOLLOW_UP_POLL: Duration = Duration::from_millis(20);
/// How long a shell that is running is given to go to sleep again.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const SETTLE_POLL: Duration = Duration::from_millis(2);
/// A trap's leftover `sleep` with more than this to go is only a timer.
const MAX_TRAP_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Position {
    /// It has had its signal, wherever it is in the tree.
    Signalled,
    Main,
    Child,
    ShellChild,
    /// Its parent would not pass the signal on, and is waiting for it.
    BelowWrapper,
    #[default]
    Orphan,
}

/// A timer is `Some` while it runs.
#[derive(Default)]
pub struct Facts {
    pub position: Position,
    pub main_is_gone: bool,
    pub is_past_early_call: bool,
    pub exemption: Option<Exemption>,
    pub started_by_trap: bool,
    pub is_stopping: bool,
    /// It has a handler for TERM, and so would not just die.
    pub is_graceful: bool,
    /// It idles, or is a shell whose foreground command does.
    pub is_idling: bool,
    pub is_sleep: bool,
    pub is_bypassed: bool,
    /// It reads a pipe that is still open, or that closed a moment ago.
    pub reads_pipe: bool,
    pub pipe_timer: Option<Time>,
    pub settle_timer: Option<Time>,
    pub hold_timer: Option<Time>,

    // Of a process that has had its signal.
    pub server_replaced_shell: bool,
    pub has_only_idle_clients: bool,
    pub follow_up_is_due: bool,
    pub follow_up_timer: Option<Time>,

    // Of a child.
    pub parent_is_signalled: bool,
    /// The parent handled its signal when it got it, or ignores it.
    pub parent_survives: bool,
    /// The parent may yet survive, or may reap it as it dies, which would lose its exit code.
    pub parent_must_go_first: bool,
    /// Some ancestor is stopping, or does more than start it and wait.
    pub is_managed: bool,

    // Of a shell's child.
    /// The shell got INT and has no trap for TERM. Shells always catch INT, and act on it only
    /// once their foreground command has ended.
    pub shell_defers_int: bool,
    pub foreground: bool,
    /// It is the foreground, so the shell's trap cannot run before it has ended.
    pub blocks_trap: bool,
    /// Runs while it is not yet known whether the trap has begun.
    pub trap_timer: Option<Time>,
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
    pub holds: &'a Holds,
    pub now: Time,
    /// Nothing will be signalled, so there is no point in waiting a few milliseconds.
    pub is_forecast: bool,
}

impl Evidence<'_> {
    /// `signal` is what the process would get. `parent` is what was found and decided for that.
    pub fn facts(&self, id: NodeId, signal: Signal, parent: Option<&(Facts, Decision)>) -> Facts {
        let (node, record) = (&self.tree[id], self.record(id));
        let pipe_timer = record.pipe_deadline.and_then(|at| self.timer(at));
        let was_just_closed =
            node.pipe() == Some(Pipe::Closed) && pipe_timer.is_some() && !node.serves;
        let is_idling = |it: &Node<'_>| it.sleeps_longer_than(MAX_TRAP_PAUSE);
        let mut facts = Facts {
            main_is_gone: self.view.targets.main.is_none(),
            is_past_early_call: self.params.early_call.is_some_and(|at| self.now >= at),
            // A child is its living parent's business, whether or not it has begun to stop.
            exemption: record
                .exemption
                .filter(|&it| it != Exemption::AlreadyStopping || node.parent.is_none()),
            started_by_trap: record.exemption == Some(Exemption::StartedByTrap),
            is_stopping: record.exemption == Some(Exemption::AlreadyStopping),
            is_graceful: node.handles(Signal::TERM) && !node.is_bypassed(),
            is_idling: is_idling(node) || self.tree.any(&node.foreground.pipeline, is_idling),
            is_sleep: matches!(node.kind, ProcessKind::Sleep(_) | ProcessKind::Idler),
            is_bypassed: (node.is_bypassed()
                && (node.handles(signal) || !node.children.is_empty()))
                || (node.is_plain_wrapper() && node.discards(signal)),
            reads_pipe: !node.is_main && (node.is_pipe_reader() || was_just_closed),
            pipe_timer,
            settle_timer: self.settle_timer(node),
            others_go_first: record.due_since.is_none(),
            ..Facts::default()
        };
        let forward_wait =
            record.due_since.filter(|_| record.may_be_forwarded && self.history.has_woken(node));
        facts.forward_timer = forward_wait.and_then(|since| self.timer(since + FORWARD_WAIT));
        // A process that ignored its signal gets it again once it stops ignoring it. The main process
        // is signalled only once, as under tini.
        if record
            .signalled
            .is_some_and(|it| !it.was_ignored || node.is_main || node.ignores(signal))
        {
            self.add_follow_up(&mut facts, id);
        } else if node.is_main {
            facts.position = Position::Main;
        } else if let Some((parent_id, parent)) = node.parent.zip(parent) {
            self.add_parent(&mut facts, id, parent_id, parent);
        }
        let is_parents_business = facts.position == Position::Child && facts.parent_survives;
        if !is_parents_business
            && (facts.position != Position::Signalled || facts.server_replaced_shell)
        {
            facts.hold_timer = self.hold_timer(id, signal);
        }
        facts
    }

    fn add_follow_up(&self, facts: &mut Facts, id: NodeId) {
        let (node, record) = (&self.tree[id], self.record(id));
        facts.position = Position::Signalled;
        facts.server_replaced_shell = choice::has_replaced_shell(node, record) && node.is_server();
        match choice::follow_up(self.params, node, record).map(|it| it.1) {
            Some(When::Idle) => facts.follow_up_is_due = !hold::is_busy(self.view, self.tree, id),
            Some(When::EarlyCall) => {
                let idle_at = record.clients_idle_since.map(|since| since + IDLE_CLIENT_WAIT);
                facts.has_only_idle_clients = idle_at.is_some_and(|at| self.now >= at);
                facts.follow_up_timer = idle_at;
                if let Some(early_call) = self.params.early_follow_up()
                    && self.now >= early_call
                {
                    facts.follow_up_is_due = self.now >= early_call + FOLLOW_UP_WAIT
                        || !hold::is_busy(self.view, self.tree, id);
                    facts.follow_up_timer = Some(self.now + FOLLOW_UP_POLL);
                }
            }
            Some(When::LastCall | When::Timeout) | None => {}
        }
    }

    fn add_parent(
        &self,
        facts: &mut Facts,
        id: NodeId,
        parent_id: NodeId,
        (above, decision): &(Facts, Decision),
    ) {
        let (node, parent, signalled) =
            (&self.tree[id], &self.tree[parent_id], self.record(parent_id).signalled);
        let signal = signalled.map_or(decision.signal, |it| it.signal);
        let ignores = parent.ignores(signal) && parent.ignores(Signal::TERM);
        let defers_int = |it: &Node<'_>| {
            it.kind.is_shell()
                && signal == Signal::INT
                && !it.handles(Signal::TERM)
                && !it.ignores(Signal::TERM)
        };
        facts.parent_is_signalled = decision.verdict.sends() || decision.verdict == Verdict::Sent;
        facts.is_managed = above.is_managed
            || facts.parent_is_signalled
            || !(parent.is_wrapper() || parent.kind.role() == Some(Role::Scheduler))
            || above.is_stopping;
        facts.parent_survives =
            ignores || parent.handles(signal) || signalled.is_some_and(|it| it.was_handled);
        facts.parent_must_go_first =
            parent.is_plain_wrapper() || parent.details().wchan == Wchan::Unknown;
        facts.position =
            if parent.kind.is_shell() { Position::ShellChild } else { Position::Child };
        // npm passes INT on to its script's shell alone, where it would end.
        let is_dead_end = defers_int(node)
            && parent.kind.has(|it| it.role == Role::Wrapper && !it.forwards_to_group);
        let is_shielded = ignores && self.tree.awaited_server(parent_id) == Some(id);
        if decision.verdict == Verdict::Bypass
            || (facts.parent_is_signalled && (is_dead_end || is_shielded))
        {
            facts.position = Position::BelowWrapper;
        } else if parent.kind.is_shell() {
            facts.shell_defers_int = defers_int(parent);
            self.add_foreground(facts, id, parent, signalled.filter(|_| !ignores), ignores);
        }
    }

    fn add_foreground(
        &self,
        facts: &mut Facts,
        id: NodeId,
        shell: &Node<'_>,
        signalled: Option<Signalled>,
        ignores: bool,
    ) {
        // Once the shell has been signalled, any younger child belongs to its trap.
        let is_foreground = |id: NodeId| match signalled {
            Some(_) => self.record(id).was_foreground,
            None => shell.foreground.pipeline.binary_search(&id).is_ok(),
        };
        facts.foreground = is_foreground(id);
        facts.parent_must_go_first = facts.foreground;
        if !facts.foreground {
            return;
        }
        let pipeline =
            Vec::from_iter(shell.children.iter().copied().filter(|&it| is_foreground(it)));
        let time_left = self.params.sleep_limit().saturating_sub(self.now);
        facts.never_exits = self.tree.keeps_running(&pipeline, |it| {
            (it.never_exits || self.tree.unwrapped(it).sleeps_longer_than(time_left))
                && !it.times_out_within(time_left)
        });
        facts.handles_term = self.tree.any(&self.tree.subtree(id), |it| it.handles(Signal::TERM));
        let since = signalled.map_or(self.now, |it| it.at);
        let has_begun = signalled.is_some_and(|it| it.trap_has_begun);
        let confidence = signalled.map_or(shell.foreground.confidence, |it| it.confidence);
        let confidence = match confidence {
            Confidence::IfAsleep
                if signalled.is_some()
                    && self.tree.any(&pipeline, |it| self.history.has_woken(it)) =>
            {
                Confidence::Guess
            }
            other => other,
        };
        facts.trap_timer = match confidence {
            Confidence::Likely | Confidence::IfAsleep if ignores || self.is_forecast => None,
            Confidence::Likely | Confidence::IfAsleep => {
                // A command that has not even woken was not signalled by the trap.
                let is_settled = signalled.is_some_and(|it| self.waits_again(shell, it))
                    && !self.tree.any(&pipeline, |it| self.history.has_woken(it));
                let poll = if self.now < since + SETTLE_TIME {
                    self.now + SETTLE_POLL
                } else {
                    since + TRAP_WAIT
                };
                self.timer(poll).filter(|_| !is_settled)
            }
            Confidence::IfTrapIsQuiet => self.timer(since + TRAP_WAIT),
            Confidence::Certain | Confidence::Guess => None,
        };
        facts.blocks_trap =
            confidence == Confidence::Certain || (confidence != Confidence::Guess && !has_begun);
    }

    /// Whether a shell has taken its signal and gone back to waiting. It may also sleep for a page.
    fn waits_again(&self, shell: &Node<'_>, signalled: Signalled) -> bool {
        let is_waiting = matches!(shell.details().wchan, Wchan::Wait | Wchan::Sigsuspend)
            || (shell.process.state == 'S' && self.now >= signalled.at + SETTLE_TIME);
        is_waiting && shell.details().switches > signalled.switches
    }

    fn record(&self, id: NodeId) -> &Record {
        self.history.of(self.tree[id].process)
    }

    fn timer(&self, end: Time) -> Option<Time> {
        (self.now < end).then_some(end)
    }

    fn settle_timer(&self, node: &Node<'_>) -> Option<Time> {
        fn is_busy_shell(node: &Node<'_>) -> bool {
            node.kind.is_shell() && matches!(node.process.state, 'R' | 'D')
        }
        let is_unsettled = is_busy_shell(node)
            || (node.kind.is_shell() && self.tree.any(&node.children, is_busy_shell));
        let has_time = !self.is_forecast && self.now < self.params.start + SETTLE_TIME;
        (is_unsettled && has_time).then_some(self.now + SETTLE_POLL)
    }

    fn hold_timer(&self, id: NodeId, signal: Signal) -> Option<Time> {
        let until = match hold::kind(self.params, self.tree, id, signal) {
            Hold::None => return None,
            Hold::Long if self.view.snapshot.connections.is_none() => Time::MAX,
            hold => {
                let process = self.tree[id].process.identity();
                let connections = hold::connections(self.view, self.tree, id);
                let awaited =
                    self.holds.awaited(self.params, process, hold, &connections, self.now);
                awaited.iter().map(|request| request.until).max()?
            }
        };
        self.timer(earliest([Some(until), Some(hold::latest_end(self.params))])?)
    }
}
