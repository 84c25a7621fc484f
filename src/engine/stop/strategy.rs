//! Carrying out the rule for one owner, up to and with the last call.

use super::decision::{Decision, Exemption, Why};
use super::history::History;
use super::params::Order;
use super::rules::{Case, TELLING_TIME};
use super::tree::{Family, Place};
use crate::config::Reach;
use crate::engine::action::Actions;
use crate::engine::event::Time;
use crate::engine::exit::code::{Role, Work};
use crate::engine::log_event::{Names, Note};
use crate::engine::tracking::units::Handles;
use crate::engine::tracking::view::View;
use crate::engine::traffic::in_flight as traffic;
use crate::engine::traffic::in_flight::Watch;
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

    fn ask(&mut self, order: &Order, target: Target, signal: Signal, actions: &mut Actions) {
        if let Some(id) = order.announces.filter(|_| self.sent == SignalSet::EMPTY) {
            actions.tell(Note::Asked(id, signal, order.timeout));
        }
        self.sent = self.sent.with(signal);
        actions.ask(target, signal);
    }

    /// None goes to a process that would ignore it, but the root. Returns whether it was heard.
    fn ask_member(
        &mut self,
        (order, view): (&Order, View<'_>),
        family: &Family<'_>,
        (place, signal): (Place, Signal),
        actions: &mut Actions,
    ) -> bool {
        let process = family[place].process;
        let is_root = view.handles.root == Some(process.pid);
        self.history.on_asked(family, place, signal, is_root);
        let is_heard = process.details.hears(signal);
        if is_heard || (is_root && !self.has_asked_root) {
            self.ask(order, Target::Process(process.pid), signal, actions);
        }
        self.has_asked_root |= is_root;
        is_heard
    }

    /// Asks those whose turn has come.
    pub fn go_on(
        &mut self,
        order: &Order,
        view: View<'_>,
        (began, now): (Time, Time),
        watch: &mut Watch,
        actions: &mut Actions,
    ) {
        let (family, root) = (Family::new(view.members), view.handles.root);
        self.history
            .observe(&family, view.members, root, order.signal, now);
        self.catch_up(order, view, &family, actions);
        let case = Case::new(order, view, &family, &self.history, (began, now));
        let decisions = case.decide();
        for place in family.places().filter(|&it| decisions[it].why == Why::Held) {
            watch.wait_for(&case.connections_of(place), traffic::is_in_flight, now);
        }
        self.next_change = decisions.iter().filter_map(|it| it.until).min();
        let mut reasons = HashMap::new();
        for (place, decision) in decisions.into_iter().enumerate() {
            let process = family[place].process;
            if self.reasons.get(&process.identity()) != Some(&decision.why)
                && is_worth_telling(decision.why)
            {
                actions.tell(Note::Decided(process.into(), decision, order.signal));
            }
            reasons.insert(process.identity(), decision.why);
            match decision.why {
                Why::Held => self.history.on_held(&family[place], now),
                Why::Su => self.history.on_stood_aside(&family[place]),
                why if why.is_asking() => {
                    _ = self.ask_member((order, view), &family, (place, decision.signal), actions)
                }
                _ => {}
            }
        }
        self.reasons = reasons;
    }

    /// Enters in the history what goes, or has gone, to many at once.
    fn catch_up(&mut self, order: &Order, view: View<'_>, family: &Family<'_>, out: &mut Actions) {
        let root = view.handles.root;
        if let Some(root) =
            root.filter(|_| order.reach == Reach::WholeGroup && !self.has_asked_root)
        {
            self.ask(order, Target::Leader(root), order.signal, out);
            (self.has_asked_root, self.asked_group) = (true, Some(root.as_pgid()));
        }
        let asked_group = self.asked_group.take();
        for (place, member) in family.members().iter().enumerate() {
            let is_root = root == Some(member.process.pid);
            let was_reached =
                (is_root && self.has_asked_root) || asked_group == Some(member.process.group);
            if was_reached && self.history.of(member.process).chosen.is_none() {
                self.history.on_asked(family, place, order.signal, is_root);
            }
        }
    }

    /// With no table: the root alone, as any init would. Once that has gone its group, and after
    /// that whatever else PID 1 can reach.
    pub fn go_on_blindly(&mut self, order: &Order, handles: Handles, now: Time, out: &mut Actions) {
        self.next_change = None;
        let (target, signal) = match (handles.root, handles.group) {
            (Some(_), _) if std::mem::replace(&mut self.has_asked_root, true) => return,
            (Some(root), _) if order.reach == Reach::WholeGroup => {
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
        order: &Order,
        handles: Handles,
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
        order: &Order,
        view: View<'_>,
        times: (Time, Time),
        out: &mut Actions,
    ) -> Names {
        let family = Family::new(view.members);
        let case = Case::new(order, view, &family, &self.history, times);
        let signal = |(place, decision): (Place, Decision)| {
            let record = case.history.of(family[place].process);
            let second = || case.second_signal(&family[place], &record);
            Some((
                place,
                if record.has_heard {
                    second()?
                } else {
                    decision.signal
                },
            ))
        };
        let calls: Vec<(Place, Signal)> = case
            .decide()
            .into_iter()
            .enumerate()
            .filter_map(signal)
            .collect();
        let mut names = Names::default();
        for call in calls {
            if self.ask_member((order, view), &family, call, out) {
                names.add(family[call.0].process);
            }
        }
        names
    }

    /// What its end stands for, if it is not the root, and whether an exit with 1 is obedience.
    pub fn on_reaped(&mut self, process: &Process) -> (Option<Role>, Work, bool) {
        let (record, is_in_session) = self.history.on_reaped(process);
        let was_asked =
            record.has_heard || record.has_stood_aside || record.exemption == Some(Exemption::Told);
        let counts = (was_asked && is_in_session) || self.asked_group == Some(process.group);
        let role = counts.then_some(Role::Wrapped {
            is_main: record.is_main,
        });
        (role, record.work, record.quits_with_1 && record.has_heard)
    }
}

fn is_worth_telling(why: Why) -> bool {
    !matches!(why, Why::AlreadyAsked | Why::Settling)
}
