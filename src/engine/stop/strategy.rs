//! Carrying out the rule for one owner, up to and with the last call.

use super::decision::{Decision, Exemption, Why};
use super::history::History;
use super::params::StopParams;
use super::rules::{Case, TELLING_TIME};
use super::tree::{NodeId, ProcessTree};
use crate::config::Strategy;
use crate::engine::action::Actions;
use crate::engine::event::Time;
use crate::engine::exit::code::{Role, Work};
use crate::engine::log_event::{LogEvent, ProcessList};
use crate::engine::tracking::units::KillTargets;
use crate::engine::tracking::view::UnitView;
use crate::engine::traffic::in_flight as traffic;
use crate::engine::traffic::in_flight::ConnectionWatch;
use crate::types::process::{Identity, Pgid, Process, Target};
use crate::types::signal::{Signal, SignalSet};
use std::collections::HashMap;

#[derive(Debug, Default)]
pub struct Asking {
    history: History,
    /// The reason last given for each, so that none is given twice.
    reasons: HashMap<Identity, Why>,
    has_asked_root: bool,
    /// With no process table: when the root was found gone, and who has been asked at once since.
    rootless_since: Option<Time>,
    asked_group: Option<Pgid>,
    has_asked_everyone: bool,
    sent: SignalSet,
    next_change: Option<Time>,
}

impl Asking {
    /// Every signal that anyone has been asked with.
    pub fn sent(&self) -> SignalSet {
        self.sent
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// When a decision will change by time alone.
    pub fn next_change(&self) -> Option<Time> {
        self.next_change
    }

    fn ask(&mut self, order: &StopParams, target: Target, signal: Signal, actions: &mut Actions) {
        if let Some(id) = order.announces.filter(|_| self.sent == SignalSet::EMPTY) {
            actions.tell(LogEvent::Asked(id, signal, order.timeout));
        }
        self.sent = self.sent.with(signal);
        actions.ask(target, signal);
    }

    /// None goes to a process that would ignore it, but the root. Returns whether it was heard.
    fn ask_member(
        &mut self,
        (order, view): (&StopParams, UnitView<'_>),
        tree: &ProcessTree<'_>,
        (place, signal): (NodeId, Signal),
        actions: &mut Actions,
    ) -> bool {
        let process = tree[place].process;
        let is_root = view.handles.root == Some(process.pid);
        self.history.on_asked(tree, place, signal, is_root);
        let is_heard = !process.details.ignores(signal);
        if is_heard || (is_root && !self.has_asked_root) {
            self.ask(order, Target::Process(process.pid), signal, actions);
        }
        self.has_asked_root |= is_root;
        is_heard
    }

    /// Asks those whose turn has come.
    pub fn go_on(
        &mut self,
        order: &StopParams,
        view: UnitView<'_>,
        (began, now): (Time, Time),
        watch: &mut ConnectionWatch,
        actions: &mut Actions,
    ) {
        let (tree, root) = (ProcessTree::new(view.members), view.handles.root);
        self.history
            .observe(&tree, view.members, root, order.signal, now);
        self.catch_up(order, view, &tree, actions);
        let case = Case::new(order, view, &tree, &self.history, (began, now));
        let decisions = case.decide();
        for place in tree.places().filter(|&it| decisions[it].why == Why::Held) {
            watch.wait_for(&case.connections_of(place), traffic::is_in_flight, now);
        }
        self.next_change = decisions.iter().filter_map(|it| it.until).min();
        let mut reasons = HashMap::new();
        for (place, decision) in decisions.into_iter().enumerate() {
            let process = tree[place].process;
            if self.reasons.get(&process.identity()) != Some(&decision.why)
                && is_worth_telling(decision.why)
            {
                actions.tell(LogEvent::Decided(process.into(), decision, order.signal));
            }
            reasons.insert(process.identity(), decision.why);
            match decision.why {
                Why::Held => self.history.on_held(&tree[place], now),
                Why::Su => self.history.on_stood_aside(&tree[place]),
                why if why.is_asking() => {
                    _ = self.ask_member((order, view), &tree, (place, decision.signal), actions)
                }
                _ => {}
            }
        }
        self.reasons = reasons;
    }

    /// Enters in the history what goes, or has gone, to many at once.
    fn catch_up(
        &mut self,
        order: &StopParams,
        view: UnitView<'_>,
        tree: &ProcessTree<'_>,
        out: &mut Actions,
    ) {
        let root = view.handles.root;
        if let Some(root) =
            root.filter(|_| order.strategy == Strategy::WholeGroup && !self.has_asked_root)
        {
            self.ask(order, Target::Leader(root), order.signal, out);
            (self.has_asked_root, self.asked_group) = (true, Some(root.as_pgid()));
        }
        let asked_group = self.asked_group.take();
        for (place, member) in tree.members().iter().enumerate() {
            let is_root = root == Some(member.process.pid);
            let was_reached =
                (is_root && self.has_asked_root) || asked_group == Some(member.process.pgid);
            if was_reached && self.history.of(member.process).chosen.is_none() {
                self.history.on_asked(tree, place, order.signal, is_root);
            }
        }
    }

    /// With no table: the root alone, as any init would. Once that has gone its group, and after
    /// that whatever else PID 1 can reach.
    pub fn go_on_blindly(
        &mut self,
        order: &StopParams,
        handles: KillTargets,
        now: Time,
        out: &mut Actions,
    ) {
        self.next_change = None;
        let (target, signal) = match (handles.root, handles.group) {
            (Some(_), _) if std::mem::replace(&mut self.has_asked_root, true) => return,
            (Some(root), _) if order.strategy == Strategy::WholeGroup => {
                (Target::Leader(root), order.signal)
            }
            (Some(root), _) => (Target::Process(root), order.signal),
            (None, Some(group)) if self.asked_group.is_none() => {
                // Whoever the root told has a moment to finish.
                let due = *self.rootless_since.get_or_insert(now) + TELLING_TIME;
                if self.has_asked_root && now < due {
                    return self.next_change = Some(due);
                }
                (Target::Group(group), order.signal)
            }
            (None, None) if handles.is_last && !self.has_asked_everyone => {
                (Target::Everyone, Signal::TERM)
            }
            (None, _) => return,
        };
        match target {
            Target::Leader(_) | Target::Group(_) => self.asked_group = handles.group,
            Target::Everyone => self.has_asked_everyone = true,
            Target::Process(_) => {}
        }
        self.ask(order, target, signal, out);
    }

    /// Returns whether anyone may have been left to ask.
    pub fn last_call_blindly(
        &mut self,
        order: &StopParams,
        handles: KillTargets,
        out: &mut Actions,
    ) -> bool {
        let unasked = handles.group.filter(|_| self.asked_group.is_none());
        if let Some(group) = unasked {
            self.asked_group = unasked;
            self.ask(order, Target::Group(group), Signal::TERM, out);
        }
        unasked.is_some()
    }

    /// Asks everyone who has not been asked, and returns who that was.
    pub fn last_call(
        &mut self,
        order: &StopParams,
        view: UnitView<'_>,
        times: (Time, Time),
        out: &mut Actions,
    ) -> ProcessList {
        let tree = ProcessTree::new(view.members);
        let case = Case::new(order, view, &tree, &self.history, times);
        let signal = |(place, decision): (NodeId, Decision)| {
            let record = case.history.of(tree[place].process);
            let second = || case.second_signal(&tree[place], &record);
            Some((
                place,
                if record.has_heard {
                    second()?
                } else {
                    decision.signal
                },
            ))
        };
        let calls: Vec<(NodeId, Signal)> = case
            .decide()
            .into_iter()
            .enumerate()
            .filter_map(signal)
            .collect();
        let mut names = ProcessList::default();
        for call in calls {
            if self.ask_member((order, view), &tree, call, out) {
                names.add(tree[call.0].process);
            }
        }
        names
    }

    /// What its end stands for, if it is not the root, and whether an exit with 1 is obedience.
    pub fn on_reaped(&mut self, process: &Process) -> (Option<Role>, Work, bool) {
        let (record, is_in_session) = self.history.on_reaped(process);
        let was_asked =
            record.has_heard || record.has_stood_aside || record.exemption == Some(Exemption::Told);
        let counts = (was_asked && is_in_session) || self.asked_group == Some(process.pgid);
        let role = counts.then_some(Role::Wrapped {
            is_main: record.is_main,
        });
        (role, record.work, record.quits_with_1 && record.has_heard)
    }
}

fn is_worth_telling(why: Why) -> bool {
    !matches!(why, Why::AlreadyAsked | Why::Settling)
}
