//! What a stop has seen of each process, and which signals it has sent.

use super::identify;
use super::shell::Confidence;
use super::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::decide::decision::Exemption;
use crate::engine::stop::decide::programs::{Program, Role};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::types::{Identity, Pipe, Process, Signal, Time};
use std::collections::HashMap;
use std::time::Duration;

/// How long a pipe's reader has to finish once its input has closed.
const PIPE_WAIT: Duration = Duration::from_secs(1);
/// A scan can miss a process that is being reparented, so a record outlives a few scans.
const MAX_MISSES: u8 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    pub signalled: Option<Signalled>,
    pub exemption: Option<Exemption>,
    /// The process was its shell's foreground command when the shell was signalled.
    pub was_foreground: bool,
    /// An ancestor handled the signal, and may have forwarded it.
    pub may_be_forwarded: bool,
    /// When the process became an orphan with nothing of a higher rank left.
    pub due_since: Option<Time>,

    pub pipe_deadline: Option<Time>,
    /// Since when a database that has been signalled has had clients, and all of them idle.
    pub clients_idle_since: Option<Time>,
    client_activity: Option<u64>,
    /// The process's context switches when an ancestor was first signalled.
    switches: Option<u64>,
    /// Foreground commands outrank background ones, which outrank daemons. Orphans are signalled
    /// from the highest rank down, because those above may need those below.
    rank: u16,
    /// lameduck signalled an ancestor other than the main process. As an orphan, this process need
    /// not wait for the main process to exit.
    has_signalled_ancestor: bool,
    first_seen: Fingerprint,
    misses: u8,
}

/// How things stood when the process got its signal.
#[derive(Clone, Copy, Debug)]
pub struct Signalled {
    pub signal: Signal,
    pub at: Time,
    pub program: Option<&'static Program>,
    /// A one-shot handler is gone by the next scan.
    pub was_handled: bool,
    pub was_ignored: bool,
    pub has_follow_up: bool,
    /// The process is a shell that handles the signal.
    pub has_trap: bool,
    pub trap_has_begun: bool,
    pub had_children: bool,
    pub switches: u64,
    reaped_faults: u64,
    /// For a shell, how sure it was which command was in the foreground.
    pub confidence: Confidence,
}

impl Record {
    pub fn got_signal(&self) -> bool {
        self.signalled.is_some_and(|first| !first.was_ignored)
    }
}

/// What changes in a process when it begins to stop.
#[derive(Clone, Copy, Debug, Default)]
struct Fingerprint {
    listens: bool,
    catches: bool,
    is_shell: bool,
}

impl Fingerprint {
    fn of(node: &Node<'_>, signal: Signal) -> Self {
        Self {
            listens: !node.listeners().is_empty(),
            catches: node.details().catches(signal),
            is_shell: node.kind.is_shell(),
        }
    }

    /// A shell that runs `exec` loses its traps too, so that change proves nothing.
    fn shows_stopping(self, now: Self) -> bool {
        self.is_shell == now.is_shell
            && ((self.listens && !now.listens) || (self.catches && !now.catches))
    }
}

#[derive(Debug, Default)]
pub struct History {
    records: HashMap<Identity, Record>,
    blank: Record,
    has_scanned: bool,
    has_signalled_trap: bool,
    has_signalled_handler: bool,
}

impl History {
    pub fn of(&self, process: &Process) -> &Record {
        self.records.get(&process.identity()).unwrap_or(&self.blank)
    }

    pub fn knows(&self, identity: &Identity) -> bool {
        self.records.contains_key(identity)
    }

    /// Whether the process may have run since an ancestor was signalled. A process that has not run
    /// was sent no signal, unless it leaves signals to another thread.
    pub fn has_woken(&self, node: &Node<'_>) -> bool {
        let details = node.details();
        let blocks =
            details.blocked.contains(Signal::TERM) || details.blocked.contains(Signal::INT);
        node.process.state != 'S'
            || Some(details.switches) != self.of(node.process).switches
            || (blocks && node.process.threads > 1)
            || details.caught.is_none()
    }

    fn record(&mut self, node: &Node<'_>) -> &mut Record {
        self.records.entry(node.process.identity()).or_default()
    }

    pub fn observe(
        &mut self,
        tree: &ProcessTree<'_>,
        view: UnitView<'_>,
        params: &StopParams,
        now: Time,
    ) {
        self.forget_missing(view);

        // A pipe that was closed before the stop, such as a here-document, has no more lines
        // coming.
        let is_before_stop = !self.has_scanned && view.targets.main.is_some();
        let pipe_deadline = if is_before_stop { now } else { now + PIPE_WAIT };
        for node in tree.nodes() {
            let fingerprint = Fingerprint::of(node, params.signal);
            let is_new = !self.knows(&node.process.identity());
            if is_new {
                *self.record(node) = self.first_record(tree, node, fingerprint);
                if params.is_left_to_finish && node.parent.is_none() && !self.has_signalled_handler
                {
                    self.record(node).exemption = Some(Exemption::CronJob);
                }
            }
            let record = self.record(node);
            let is_stopping = record.may_be_forwarded
                && record.signalled.is_none()
                && record.first_seen.shows_stopping(fingerprint);
            if is_stopping {
                record.exemption.get_or_insert(Exemption::AlreadyStopping);
            }
            if node.pipe() == Some(Pipe::Closed) {
                record.pipe_deadline.get_or_insert(pipe_deadline);
            }
            if let Some(signalled) = &mut record.signalled {
                // The trap's first command may have come and gone between two scans.
                signalled.trap_has_begun |= node.process.reaped_faults != signalled.reaped_faults;
                let activity = client_activity(tree, node);
                if record.client_activity != activity {
                    record.client_activity = activity;
                    record.clients_idle_since = if activity.is_some() { Some(now) } else { None };
                }
            }
            if (is_new || is_stopping)
                && let Some(parent) = tree.parent(node)
                && let Some(signalled) = &mut self.record(parent).signalled
            {
                signalled.trap_has_begun = true;
            }
        }
        self.has_scanned = true;
        self.give_orphans_their_turn(tree, view, now);
    }

    /// Drops the records of the processes that several scans in a row have not listed.
    fn forget_missing(&mut self, view: UnitView<'_>) {
        for record in self.records.values_mut() {
            record.misses += 1;
        }
        // Zombies are not in the tree, but their records are needed when they are reaped.
        for process in view.processes {
            if let Some(record) = self.records.get_mut(&process.identity()) {
                record.misses = 0;
            }
        }
        self.records.retain(|_, record| record.misses <= MAX_MISSES);
    }

    fn first_record(
        &self,
        tree: &ProcessTree<'_>,
        node: &Node<'_>,
        first_seen: Fingerprint,
    ) -> Record {
        let mut record = Record { first_seen, ..Record::default() };
        if let Some(parent) = tree.parent(node) {
            let above = self.of(parent.process);
            let has_trap = above.signalled.is_some_and(|first| first.has_trap);
            record.rank = above.rank.saturating_add(has_trap.into());
            record.has_signalled_ancestor = above.has_signalled_ancestor;
            record.may_be_forwarded = above.may_be_forwarded || above.got_signal();
            record.exemption = if has_trap {
                Some(Exemption::StartedByTrap)
            } else if parent.kind.role() == Some(Role::Scheduler) {
                Some(Exemption::CronJob)
            } else {
                above.exemption.filter(|&exemption| exemption != Exemption::AlreadyStopping)
            };
        } else if node.is_main {
            record.rank = 1;
        } else if self.has_scanned {
            // The process was born and orphaned between two scans, so any signalled process may
            // be its parent.
            record.rank = 1 + u16::from(self.has_signalled_trap);
            if self.has_signalled_trap {
                record.exemption = Some(Exemption::StartedByTrap);
            }
            record.may_be_forwarded = self.has_signalled_handler;
        }
        record
    }

    fn give_orphans_their_turn(&mut self, tree: &ProcessTree<'_>, view: UnitView<'_>, now: Time) {
        // A pipe's reader ends after its writer, so it must not make the writer wait.
        let awaited = tree.nodes().iter().filter(|node| !node.is_pipe_reader());
        let highest = awaited.map(|node| self.of(node.process).rank).max();
        for orphan in tree.nodes().iter().filter(|node| node.parent.is_none()) {
            let record = self.record(orphan);
            if (view.targets.main.is_none() || record.has_signalled_ancestor)
                && Some(record.rank) >= highest
            {
                record.due_since.get_or_insert(now);
            }
        }
    }

    /// The process has been sent `signal`, or would have been if it did not ignore it.
    pub fn on_signalled(&mut self, tree: &ProcessTree<'_>, id: NodeId, signal: Signal, now: Time) {
        let node = &tree[id];
        let handles = node.handles(signal);
        let was_ignored = node.ignores(signal);
        let has_trap = node.kind.is_shell() && handles;
        self.has_signalled_trap |= has_trap;
        self.has_signalled_handler |= handles;
        let signalled = &mut self.record(node).signalled;
        if let Some(first) = signalled.as_mut().filter(|first| !first.was_ignored) {
            first.has_follow_up = true;
            return;
        }
        let new = Signalled {
            signal,
            at: now,
            program: node.kind.program(),
            was_handled: handles,
            was_ignored,
            has_follow_up: false,
            has_trap,
            trap_has_begun: false,
            had_children: !node.children.is_empty(),
            switches: node.details().switches,
            reaped_faults: node.process.reaped_faults,
            confidence: node.foreground.confidence,
        };
        if signalled.replace(new).is_some() {
            return;
        }
        // The descendants were left to finish only for this process's sake, so they lose that
        // exemption.
        let exemption = self.record(node).exemption;
        // The main process may forward the signal to a daemon too, which is not below it.
        let reachable = if node.is_main { tree.ids().collect() } else { tree.subtree(id) };
        for other in reachable.into_iter().filter(|&other| other != id) {
            let record = self.record(&tree[other]);
            record.may_be_forwarded |= handles;
            record.switches.get_or_insert(tree[other].details().switches);
            record.has_signalled_ancestor |= !node.is_main;
            if record.exemption == exemption {
                record.exemption = None;
            }
        }
        for &command in &node.foreground.pipeline {
            self.record(&tree[command]).was_foreground = true;
            for below in tree.subtree(command) {
                let record = self.record(&tree[below]);
                record.rank = record.rank.saturating_add(1);
            }
        }
    }

    pub fn on_reaped(&mut self, process: &Process) -> Record {
        self.records.remove(&process.identity()).unwrap_or_default()
    }
}

/// A number that changes when a database's client does anything. `None` while a client is busy, and
/// when there is no client.
fn client_activity(tree: &ProcessTree<'_>, node: &Node<'_>) -> Option<u64> {
    if !node.kind.has(|program| program.shows_idle_clients) {
        return None;
    }

    let mut activity = 0;
    for &child in &node.children {
        let backend = &tree[child];
        match identify::is_idle_client(backend.process) {
            Some(true) => activity += 1 + backend.details().switches,
            Some(false) => return None,
            None => {}
        }
    }
    if activity > 0 { Some(activity) } else { None }
}
