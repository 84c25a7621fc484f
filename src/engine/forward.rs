//! Who gets a signal that is no stop request, and when it turns out to be one after all.

use super::action::{Actions, Depth};
use super::event::{Time, Unit};
use super::stop::escalation::{Node, ProcessTree, UnitView};
use super::tracking::ProcessTracker;
use crate::config::{Config, ServiceId, Strategy};
use crate::types::process::{Coverage, Sender, SigInfo, Target};
use crate::types::signal::Signal;
use std::ops::Range;

/// Servers use these to reload, to reopen their logs and to change their number of workers.
const OF_SERVERS: [Signal; 6] = [
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::TTIN,
    Signal::TTOU,
];

/// A signal on its way through.
#[derive(Clone, Debug)]
pub struct Passing {
    pub received: SigInfo,
    /// After `--rewrite`.
    pub signal: Signal,
    pub came_at: Time,
    /// It is one that stops a known program, if there is such a program.
    pub may_be_request: bool,
    /// The services that `--signal` has named.
    pub to: Option<Range<ServiceId>>,
}

impl Passing {
    pub fn plain(signal: Signal) -> Self {
        let received = SigInfo {
            signal,
            sender: Sender::Other,
        };
        Self {
            received,
            signal,
            came_at: Time::ZERO,
            may_be_request: false,
            to: None,
        }
    }

    fn is_resize(&self) -> bool {
        self.signal == Signal::WINCH && self.received.sender == Sender::Kernel
    }

    /// What a terminal sends is meant for the whole group, as it would be without lameduck.
    fn is_selective(&self, config: &Config) -> bool {
        let is_for_server =
            OF_SERVERS.contains(&self.signal) && self.received.sender != Sender::Kernel;
        config.strategy == Strategy::Rules && (is_for_server || self.is_resize())
    }
}

#[derive(Debug)]
pub struct Forwarding<'p> {
    config: &'p Config,
    /// Those whose targets only a scan can tell, and any that came after them.
    awaiting_scan: Vec<Passing>,
}

impl<'p> Forwarding<'p> {
    pub fn new(config: &'p Config) -> Self {
        let awaiting_scan = Vec::new();
        Self {
            config,
            awaiting_scan,
        }
    }

    /// The command, or with no command every service.
    fn receivers(&self, passing: &Passing) -> Range<ServiceId> {
        let usual = self.config.command().unwrap_or(0)..self.config.services.len();
        passing.to.clone().unwrap_or(usual)
    }

    /// Those that must be scanned before a signal can go on.
    pub fn wanted_scan(&self) -> Option<(Range<ServiceId>, Depth)> {
        let all = self.awaiting_scan.iter().map(|it| self.receivers(it));
        let ids = all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        Some((ids, Depth::Signals))
    }

    pub fn forward(&mut self, passing: Passing, tracker: &ProcessTracker, actions: &mut Actions) {
        let root = |id: ServiceId| tracker.units().root(Unit::Service(id));
        let has_only_leftovers =
            |id: ServiceId| root(id).is_none() && tracker.is_watching(Unit::Service(id));
        let needs_scan = passing.may_be_request
            || passing.is_selective(self.config)
            || self.config.command().is_some_and(has_only_leftovers);
        if needs_scan || !self.awaiting_scan.is_empty() {
            return self.awaiting_scan.push(passing);
        }
        for root in self.receivers(&passing).filter_map(root) {
            match self.config.strategy {
                Strategy::SingleChild => actions.send(Target::Process(root), passing.signal),
                _ => actions.send(Target::Leader(root), passing.signal),
            }
        }
    }

    /// Returns the signals that are stop requests.
    pub fn on_scan<'v>(
        &mut self,
        view: &dyn Fn(ServiceId) -> UnitView<'v>,
        actions: &mut Actions,
    ) -> Vec<Passing> {
        let mut requests = std::mem::take(&mut self.awaiting_scan);
        requests.retain(|passing| {
            let views: Vec<UnitView<'_>> = self.receivers(passing).map(view).collect();
            let families: Vec<ProcessTree<'_>> = views
                .iter()
                .map(|it| ProcessTree::new(it.members))
                .collect();
            let seen = || views.iter().zip(&families);
            let is_request = passing.may_be_request
                && seen().any(|(view, tree)| is_stopped_by(passing.signal, *view, tree));
            for (view, tree) in seen().filter(|_| !is_request) {
                let targets = self.targets(passing, *view, tree).into_iter();
                targets.for_each(|target| actions.send(target, passing.signal));
            }
            is_request
        });
        requests
    }

    fn targets(
        &self,
        passing: &Passing,
        view: UnitView<'_>,
        tree: &ProcessTree<'_>,
    ) -> Vec<Target> {
        let (is_alone, is_selective) = (
            self.config.strategy == Strategy::SingleChild,
            passing.is_selective(self.config),
        );
        let is_unknown = view.table.coverage != Coverage::Complete
            || tree
                .members()
                .iter()
                .any(|it| it.process.details.caught.is_none());
        let mut groups = Vec::new();
        match view.handles.root {
            // Nobody can be told apart, so the workers are kept safe.
            Some(root) if is_alone || (is_selective && is_unknown && !passing.is_resize()) => {
                return vec![Target::Process(root)];
            }
            Some(root) => groups.push((root.as_pgid(), Target::Leader(root))),
            None if self.config.command().is_none() || passing.to.is_some() => {}
            None if view.table.coverage == Coverage::NoProc => {
                groups.extend(view.handles.group.map(|it| (it, Target::Group(it))))
            }
            None => {
                for orphan in view.members.iter().filter(|process| process.is_our_child) {
                    let target = if is_alone {
                        Target::Process(orphan.pid)
                    } else {
                        Target::Group(orphan.pgid)
                    };
                    if groups.iter().all(|known| known.1 != target) {
                        groups.push((orphan.pgid, target));
                    }
                }
            }
        }
        let mut targets = Vec::new();
        for (group, whole) in groups {
            let is_in_it = |it: &&Node<'_>| {
                it.process.pgid == group || Some(it.process.pid) == view.handles.root
            };
            let members = || tree.members().iter().filter(is_in_it);
            let is_handled = members().any(|member| member.handles(passing.signal));
            let is_spared = |member: &Node<'_>| match passing.is_resize() {
                true => member.own_signal() == Some(passing.signal),
                false => is_handled && !member.handles(passing.signal),
            };
            match is_selective && members().any(is_spared) {
                true => targets.extend(
                    members()
                        .filter(|it| !is_spared(it))
                        .map(|it| Target::Process(it.process.pid)),
                ),
                false => targets.push(whole),
            }
        }
        targets
    }
}

/// Whether `signal` is how a known program among these is stopped. One that another program
/// runs is that program's business, and so is everything beside a root with its own use for it.
fn is_stopped_by(signal: Signal, view: UnitView<'_>, tree: &ProcessTree<'_>) -> bool {
    let is_its_own = |member: &Node<'_>| member.own_signal() == Some(signal);
    let keeps_it = |it: &Node<'_>| !it.is_wrapper() && it.handles(signal) && !is_its_own(it);
    let mut is_hidden: Vec<bool> = Vec::new();
    for member in tree.members() {
        if keeps_it(member) && view.handles.root == Some(member.process.pid) {
            return false;
        }
        let hides = |parent: usize| {
            is_hidden[parent] || (!tree[parent].is_wrapper() && tree[parent].handles(Signal::TERM))
        };
        is_hidden.push(member.parent.is_some_and(hides));
    }
    tree.places()
        .any(|place| !is_hidden[place] && is_its_own(&tree[place]))
}
