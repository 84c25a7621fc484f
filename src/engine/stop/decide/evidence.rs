//! Works out the facts about one process from a scan and the stop's history.
//!
//! `engine/mod.rs` defines "early call" and "follow-up".

use super::choice::{self, When};
use super::decision::{Decision, Exemption, Verdict};
use super::facts::{
    Facts, ForegroundFacts, OrphanFacts, ParentFacts, Position, ShellChildFacts, SignalledFacts,
};
use super::programs::{Hold, Role};
use crate::engine::stop::act::hold::{self, Holds};
use crate::engine::stop::observe::history::{History, Record, Signalled};
use crate::engine::stop::observe::identify::ProcessKind;
use crate::engine::stop::observe::shell::Confidence;
use crate::engine::stop::observe::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::types::{Pipe, Signal, Time, Wchan};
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

/// What was found and decided for one process.
pub struct Decided {
    pub facts: Facts,
    pub decision: Decision,
}

impl Evidence<'_> {
    /// `signal` is what the process would get. `decided` has the nodes before it, and so its
    /// parent.
    pub fn facts(&self, id: NodeId, signal: Signal, decided: &[Decided]) -> Facts {
        let node = &self.tree[id];
        let record = self.record(id);
        let position = self.position(id, signal, decided);

        let exemption = match record.exemption {
            // A living parent sees to its child, whether or not the child has begun to stop.
            Some(Exemption::AlreadyStopping) if node.parent.is_some() => None,
            other => other,
        };

        let pipe_timer = record.pipe_deadline.and_then(|at| self.timer(at));
        let was_just_closed =
            node.pipe() == Some(Pipe::Closed) && pipe_timer.is_some() && !node.serves;

        let may_be_held = match &position {
            Position::Signalled(signalled) => signalled.server_replaced_shell,
            Position::Child(parent) => !parent.survives,
            Position::Main
            | Position::ShellChild(_)
            | Position::BelowWrapper { .. }
            | Position::Orphan(_) => true,
        };

        Facts {
            position,
            main_is_gone: self.view.targets.main.is_none(),
            is_past_early_call: self.params.early_call.is_some_and(|at| self.now >= at),
            exemption,
            is_stopping: record.exemption == Some(Exemption::AlreadyStopping),
            is_graceful: node.handles(Signal::TERM) && !node.is_bypassed(),
            is_bypassed: (node.is_bypassed()
                && (node.handles(signal) || !node.children.is_empty()))
                || (node.is_plain_wrapper() && node.discards(signal)),
            reads_pipe: !node.is_main && (node.is_pipe_reader() || was_just_closed),
            pipe_timer,
            settle_timer: self.settle_timer(node),
            hold_timer: if may_be_held { self.hold_timer(id, signal) } else { None },
        }
    }

    fn position(&self, id: NodeId, signal: Signal, decided: &[Decided]) -> Position {
        let node = &self.tree[id];
        // A process that ignored its signal gets it again once it stops ignoring it. The main
        // process is signalled only once, as under tini.
        let has_had_signal = match self.record(id).signalled {
            Some(first) => !first.was_ignored || node.is_main || node.ignores(signal),
            None => false,
        };

        if has_had_signal {
            Position::Signalled(self.signalled_facts(id))
        } else if node.is_main {
            Position::Main
        } else if let Some(parent_id) = node.parent {
            self.position_below(id, parent_id, &decided[parent_id])
        } else {
            Position::Orphan(self.orphan_facts(id))
        }
    }

    fn signalled_facts(&self, id: NodeId) -> SignalledFacts {
        let node = &self.tree[id];
        let record = self.record(id);
        let mut facts = SignalledFacts {
            server_replaced_shell: choice::has_replaced_shell(node, record) && node.is_server(),
            has_only_idle_clients: false,
            follow_up_is_due: false,
            follow_up_timer: None,
        };
        let Some(follow_up) = choice::follow_up(self.params, node, record) else {
            return facts;
        };

        match follow_up.when {
            When::Idle => facts.follow_up_is_due = !hold::is_busy(self.view, self.tree, id),
            When::EarlyCall => {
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
            When::LastCall | When::Timeout => {}
        }
        facts
    }

    fn orphan_facts(&self, id: NodeId) -> OrphanFacts {
        let node = &self.tree[id];
        let record = self.record(id);
        let is_idling = |node: &Node<'_>| node.sleeps_longer_than(MAX_TRAP_PAUSE);
        let forward_timer = match record.due_since {
            Some(since) if record.may_be_forwarded && self.history.has_woken(node) => {
                self.timer(since + FORWARD_WAIT)
            }
            Some(_) | None => None,
        };

        OrphanFacts {
            started_by_trap: record.exemption == Some(Exemption::StartedByTrap),
            is_idling: is_idling(node) || self.tree.any(&node.foreground.pipeline, is_idling),
            is_sleep: matches!(node.kind, ProcessKind::Sleep(_) | ProcessKind::Idler),
            others_go_first: record.due_since.is_none(),
            forward_timer,
        }
    }

    /// The position of a process whose parent is alive. `above` is about that parent.
    fn position_below(&self, id: NodeId, parent_id: NodeId, above: &Decided) -> Position {
        let parent = &self.tree[parent_id];
        let signalled = self.record(parent_id).signalled;
        let signal = signalled.map_or(above.decision.signal, |first| first.signal);
        let verdict = above.decision.verdict;

        let parent_ignores = parent.ignores(signal) && parent.ignores(Signal::TERM);
        let is_signalled = verdict.sends() || verdict == Verdict::Sent;
        let survives = parent_ignores
            || parent.handles(signal)
            || signalled.is_some_and(|first| first.was_handled);
        let only_waits = parent.is_wrapper() || parent.kind.role() == Some(Role::Scheduler);
        let manages_child = above.facts.position.is_managed()
            || is_signalled
            || !only_waits
            || above.facts.is_stopping;

        // npm passes INT on to its script's shell alone, where it would end.
        let is_dead_end = defers_int(&self.tree[id], signal)
            && parent
                .kind
                .has(|program| program.role == Role::Wrapper && !program.forwards_to_group);
        let is_shielded = parent_ignores && self.tree.awaited_server(parent_id) == Some(id);
        if verdict == Verdict::Bypass || (is_signalled && (is_dead_end || is_shielded)) {
            return Position::BelowWrapper { is_managed: manages_child };
        }

        if !parent.kind.is_shell() {
            let must_go_first =
                parent.is_plain_wrapper() || parent.details().wchan == Wchan::Unknown;
            return Position::Child(ParentFacts {
                is_signalled,
                survives,
                must_go_first,
                manages_child,
            });
        }

        let signalled = if parent_ignores { None } else { signalled };
        let foreground = self.foreground_facts(id, parent, signalled, parent_ignores);
        Position::ShellChild(ShellChildFacts {
            shell: ParentFacts {
                is_signalled,
                survives,
                must_go_first: foreground.is_some(),
                manages_child,
            },
            shell_defers_int: defers_int(parent, signal),
            foreground,
        })
    }

    /// `None` for a background command. `signalled` is given if a signal has reached the shell.
    fn foreground_facts(
        &self,
        id: NodeId,
        shell: &Node<'_>,
        signalled: Option<Signalled>,
        shell_ignores: bool,
    ) -> Option<ForegroundFacts> {
        // Once the shell has been signalled, any younger child belongs to its trap.
        let is_foreground = |id: NodeId| match signalled {
            Some(_) => self.record(id).was_foreground,
            None => shell.foreground.pipeline.binary_search(&id).is_ok(),
        };
        if !is_foreground(id) {
            return None;
        }

        let pipeline: Vec<NodeId> =
            shell.children.iter().copied().filter(|&child| is_foreground(child)).collect();
        let time_left = self.params.sleep_limit().saturating_sub(self.now);
        let never_exits = self.tree.keeps_running(&pipeline, |command| {
            (command.never_exits || self.tree.unwrapped(command).sleeps_longer_than(time_left))
                && !command.times_out_within(time_left)
        });
        let handles_term = self.tree.any(&self.tree.subtree(id), |node| node.handles(Signal::TERM));

        let has_woken = || self.tree.any(&pipeline, |command| self.history.has_woken(command));
        let confidence = match signalled {
            Some(first) if first.confidence == Confidence::IfAsleep && has_woken() => {
                Confidence::Guess
            }
            Some(first) => first.confidence,
            None => shell.foreground.confidence,
        };

        let since = signalled.map_or(self.now, |first| first.at);
        let trap_timer = match confidence {
            Confidence::Likely | Confidence::IfAsleep => {
                // A command that has not even woken was not signalled by the trap.
                let is_settled =
                    signalled.is_some_and(|first| self.waits_again(shell, first)) && !has_woken();
                if shell_ignores || self.is_forecast || is_settled {
                    None
                } else if self.now < since + SETTLE_TIME {
                    self.timer(self.now + SETTLE_POLL)
                } else {
                    self.timer(since + TRAP_WAIT)
                }
            }
            Confidence::IfTrapIsQuiet => self.timer(since + TRAP_WAIT),
            Confidence::Certain | Confidence::Guess => None,
        };

        let trap_has_begun = signalled.is_some_and(|first| first.trap_has_begun);
        let blocks_trap = match confidence {
            Confidence::Certain => true,
            Confidence::Likely | Confidence::IfAsleep | Confidence::IfTrapIsQuiet => {
                !trap_has_begun
            }
            Confidence::Guess => false,
        };
        Some(ForegroundFacts { blocks_trap, trap_timer, never_exits, handles_term })
    }

    /// Whether a shell has taken its signal and gone back to waiting. A shell also sleeps on a page
    /// fault, so being asleep counts only after a while.
    fn waits_again(&self, shell: &Node<'_>, signalled: Signalled) -> bool {
        let is_waiting = matches!(shell.details().wchan, Wchan::Wait | Wchan::Sigsuspend)
            || (shell.process.state == 'S' && self.now >= signalled.at + SETTLE_TIME);
        is_waiting && shell.details().switches > signalled.switches
    }

    fn record(&self, id: NodeId) -> &Record {
        self.history.of(self.tree[id].process)
    }

    fn timer(&self, end: Time) -> Option<Time> {
        if self.now < end { Some(end) } else { None }
    }

    fn settle_timer(&self, node: &Node<'_>) -> Option<Time> {
        let is_unsettled = is_busy_shell(node)
            || (node.kind.is_shell() && self.tree.any(&node.children, is_busy_shell));
        let has_time = !self.is_forecast && self.now < self.params.start + SETTLE_TIME;
        if is_unsettled && has_time { Some(self.now + SETTLE_POLL) } else { None }
    }

    fn hold_timer(&self, id: NodeId, signal: Signal) -> Option<Time> {
        let until = match hold::kind(self.params, self.tree, id, signal) {
            Hold::None => return None,
            Hold::Long if self.view.snapshot.connections.is_none() => Time::MAX,
            hold @ (Hold::Short | Hold::Long) => {
                let process = self.tree[id].process.identity();
                let connections = hold::connections(self.view, self.tree, id);
                let awaited =
                    self.holds.awaited(self.params, process, hold, &connections, self.now);
                awaited.iter().map(|request| request.until).max()?
            }
        };
        self.timer(until.min(hold::latest_end(self.params)))
    }
}

/// Whether `node` is a shell that would act on `signal` only after its foreground command.
fn defers_int(node: &Node<'_>, signal: Signal) -> bool {
    node.kind.is_shell()
        && signal == Signal::INT
        && !node.handles(Signal::TERM)
        && !node.ignores(Signal::TERM)
}

fn is_busy_shell(node: &Node<'_>) -> bool {
    node.kind.is_shell() && matches!(node.process.state, 'R' | 'D')
}
