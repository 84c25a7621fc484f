//! Who gets a signal that does not begin the shutdown, and when such a signal begins the shutdown
//! after all.

use super::stop::set::TreeStops;
use super::stop::tree::{Node, ProcessTree};
use super::tracking::UnitView;
use crate::config::{ServiceId, Strategy};
use crate::engine::{Context, Depth, Received, Scan, Unit};
use crate::types::{Coverage, Pgid, Signal, Target};
use std::collections::BTreeSet;

/// Servers use these to reload, to reopen their logs and to change their number of workers. Each
/// would kill or suspend a process that does not handle it.
const SERVER_SIGNALS: [Signal; 6] =
    [Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::TTIN, Signal::TTOU];

/// A signal to pass on.
#[derive(Clone, Debug)]
pub struct Forward {
    /// The signal as `--rewrite` has left it.
    pub signal: Signal,
    pub to: Vec<ServiceId>,
    /// Once the main process has exited, its orphans get the signal.
    pub reaches_orphans: bool,
    pub is_from_terminal: bool,
    /// The signal is for the main process alone.
    pub is_for_main: bool,
    /// Given for a signal such as QUIT, which begins the shutdown if a program that it stops is
    /// running.
    pub as_shutdown_signal: Option<Received>,
}

impl Forward {
    pub fn new(signal: Signal, to: Vec<ServiceId>) -> Self {
        Self {
            signal,
            to,
            reaches_orphans: false,
            is_from_terminal: false,
            is_for_main: false,
            as_shutdown_signal: None,
        }
    }

    fn is_resize(&self) -> bool {
        self.signal == Signal::WINCH && self.is_from_terminal
    }
}

#[derive(Debug)]
pub struct Forwarding {
    strategy: Strategy,
    /// The signals whose targets only a scan can tell, and any that came after them.
    awaiting_scan: Vec<Forward>,
}

impl Forwarding {
    pub fn new(strategy: Strategy) -> Self {
        Self { strategy, awaiting_scan: Vec::new() }
    }

    /// Whether some members of the group may have to be spared. What a terminal sends is meant
    /// for the whole group, except that a resize must not stop httpd.
    fn is_selective(&self, forward: &Forward) -> bool {
        let is_for_server = SERVER_SIGNALS.contains(&forward.signal) && !forward.is_from_terminal;
        self.strategy == Strategy::Rules && (is_for_server || forward.is_resize())
    }

    pub fn wanted_scan(&self) -> Option<Scan> {
        if self.awaiting_scan.is_empty() {
            return None;
        }
        let ids = self.awaiting_scan.iter().flat_map(|forward| &forward.to);
        let units = ids.map(|&id| Unit::Service(id)).collect();
        Some(Scan { units, depth: Depth::Signals, ..Scan::default() })
    }

    pub fn forward(&mut self, forward: Forward, trees: &TreeStops, cx: &mut Context) {
        let main_of = |&id: &ServiceId| trees.tracker.main(Unit::Service(id));
        if forward.is_for_main {
            for main in forward.to.iter().filter_map(main_of) {
                cx.send(Target::Process(main), forward.signal);
            }
            return;
        }

        let has_only_orphans =
            |id: &ServiceId| main_of(id).is_none() && trees.is_watching(Unit::Service(*id));
        let needs_scan = !self.awaiting_scan.is_empty()
            || forward.as_shutdown_signal.is_some()
            || self.is_selective(&forward)
            || (forward.reaches_orphans && forward.to.iter().any(has_only_orphans));
        if needs_scan {
            self.awaiting_scan.push(forward);
            return;
        }

        for main in forward.to.iter().filter_map(main_of) {
            match self.strategy {
                Strategy::SingleChild => cx.send(Target::Process(main), forward.signal),
                Strategy::Rules | Strategy::WholeGroup => {
                    cx.send(Target::Leader(main), forward.signal)
                }
            }
        }
    }

    /// Returns the signals that begin the shutdown.
    pub fn on_scan<'v>(
        &mut self,
        view: impl Fn(ServiceId) -> UnitView<'v>,
        cx: &mut Context,
    ) -> Vec<Received> {
        let mut shutdown_signals = Vec::new();
        for forward in std::mem::take(&mut self.awaiting_scan) {
            let views: Vec<UnitView<'_>> = forward.to.iter().map(|&id| view(id)).collect();
            let trees: Vec<ProcessTree<'_>> = views
                .iter()
                .map(|view| ProcessTree::new(view.processes, view.targets.main))
                .collect();
            if let Some(received) = forward.as_shutdown_signal
                && trees.iter().any(|tree| is_stopped_by(forward.signal, tree))
            {
                shutdown_signals.push(received);
                continue;
            }
            for (view, tree) in views.iter().zip(&trees) {
                for target in self.targets(&forward, *view) {
                    self.send_sparing(&forward, target, tree, cx);
                }
            }
        }
        shutdown_signals
    }

    fn targets(&self, forward: &Forward, view: UnitView<'_>) -> Vec<Target> {
        let is_alone = self.strategy == Strategy::SingleChild;
        let is_unknown = view.snapshot.coverage != Coverage::Complete
            || view
                .processes
                .iter()
                .any(|process| !process.is_zombie && process.details.caught.is_none());
        // If it is not known who handles the signal, the workers are kept safe.
        let protects_workers = is_unknown && self.is_selective(forward) && !forward.is_resize();
        let orphans = view.processes.iter().filter(|process| process.is_our_child);
        match view.targets.main {
            Some(main) if is_alone || protects_workers => vec![Target::Process(main)],
            Some(main) => vec![Target::Leader(main)],
            None if !forward.reaches_orphans => Vec::new(),
            None if view.snapshot.coverage == Coverage::NoProc => match view.targets.pgid {
                Some(pgid) => vec![Target::Group(pgid)],
                None => Vec::new(),
            },
            None if is_alone => orphans.map(|orphan| Target::Process(orphan.pid)).collect(),
            None => {
                let groups: BTreeSet<Pgid> = orphans.map(|orphan| orphan.pgid).collect();
                groups.into_iter().map(Target::Group).collect()
            }
        }
    }

    /// If some member of a group handles the signal, those that do not are spared.
    fn send_sparing(
        &self,
        forward: &Forward,
        target: Target,
        tree: &ProcessTree<'_>,
        cx: &mut Context,
    ) {
        let signal = forward.signal;
        let is_member = |node: &&Node<'_>| match target {
            Target::Leader(main) => node.is_main || node.process.pgid == main.as_pgid(),
            Target::Group(pgid) => node.process.pgid == pgid,
            Target::Process(_) | Target::Everyone => false,
        };
        let members = || tree.nodes().iter().filter(is_member);
        let is_handled = members().any(|member| member.handles(signal));
        let is_spared = |member: &Node<'_>| {
            if forward.is_resize() {
                member.own_signal() == Some(signal)
            } else {
                is_handled && !member.handles(signal)
            }
        };

        let spares_any = self.is_selective(forward) && members().any(is_spared);
        if !spares_any {
            cx.send(target, signal);
            return;
        }
        for member in members().filter(|member| !is_spared(member)) {
            cx.send(Target::Process(member.process.pid), signal);
        }
    }
}

/// Whether `signal` is the own stop signal of a known program in `tree`. A program that another
/// one manages does not count, and none does if the main process has its own use for the signal.
fn is_stopped_by(signal: Signal, tree: &ProcessTree<'_>) -> bool {
    let is_own = |node: &Node<'_>| node.own_signal() == Some(signal);
    let mut is_managed: Vec<bool> = Vec::new();
    for node in tree.nodes() {
        if node.is_main && !node.is_wrapper() && node.handles(signal) && !is_own(node) {
            return false;
        }
        let manages = |id: usize| {
            is_managed[id] || (!tree[id].is_wrapper() && tree[id].handles(Signal::TERM))
        };
        is_managed.push(node.parent.is_some_and(manages));
    }
    tree.ids().any(|id| !is_managed[id] && is_own(&tree[id]))
}
