//! Whom to ask to stop, when, and with what.
//!
//! Asking late costs time, and asking early costs work. So in doubt a process waits: the last call
//! reaches everyone.

use super::decision::{Decision, Exemption, Why};
use super::history::{History, Record};
use super::params::StopParams;
use super::programs::{HELD, Kind, STANDS_ASIDE, WAITS_FOR_POOLS};
use super::tree::{Certainty, Node, NodeId, ProcessTree};
use crate::config::Strategy;
use crate::engine::event::Time;
use crate::engine::tracking::view::UnitView;
use crate::engine::traffic::in_flight as traffic;
use crate::types::process::{Pid, Pipe};
use crate::types::signal::Signal;
use crate::types::socket::{Address, Socket};
use std::time::Duration;

/// How long an orphan has to show that its parent passed the signal on.
pub const TELLING_TIME: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// How long nothing must happen to show that nothing is going to.
const STILLNESS: Duration = Duration::from_secs(1);
/// How long a shell that is between two commands is given to start the next.
const SETTLING_TIME: Duration = Duration::from_millis(100);
const SETTLING_POLL: Duration = Duration::from_millis(2);

/// All that the rule looks at.
pub struct Case<'a> {
    pub order: &'a StopParams,
    pub root: Option<Pid>,
    pub tree: &'a ProcessTree<'a>,
    pub history: &'a History,
    /// `None` if the kernel will not tell.
    pub connections: Option<&'a [Socket]>,
    pub began: Time,
    /// From then on, a shell that is between commands is no longer waited for.
    pub settled_at: Time,
    pub now: Time,
}

type Reason = (Why, Option<Time>);

impl<'a> Case<'a> {
    pub fn new(
        order: &'a StopParams,
        view: UnitView<'a>,
        tree: &'a ProcessTree<'a>,
        history: &'a History,
        (began, now): (Time, Time),
    ) -> Self {
        Self {
            order,
            root: view.handles.root,
            tree,
            history,
            connections: view.table.connections.as_deref(),
            began,
            settled_at: began + SETTLING_TIME,
            now,
        }
    }

    /// A decision for each of the family.
    pub fn decide(&self) -> Vec<Decision> {
        let mut decisions: Vec<Decision> = Vec::new();
        for place in self.tree.places() {
            let (member, record) = (&self.tree[place], self.record(place));
            let (mut signal, program) = self.signal_for(member);
            let is_root = self.root == Some(member.process.pid);
            let is_deaf_no_more =
                !record.has_heard && !is_root && !member.process.details.ignores(signal);
            let (why, until) = match member.parent {
                _ if record.chosen.is_some() && !is_deaf_no_more => {
                    self.after_asking(member, &record)
                }
                _ if is_root => (Why::Root, None),
                Some(parent) => self.below(parent, decisions[parent], place),
                None => self.as_orphan(member, &record),
            };
            let (why, until) = match why {
                Why::OnlyIdleClients => {
                    signal = Signal::INT;
                    (why, until)
                }
                _ if why.is_asking() => self.hindrance(place, signal).unwrap_or((why, until)),
                _ => (why, until),
            };
            decisions.push(Decision {
                why,
                signal,
                program,
                until,
            });
        }
        decisions
    }

    fn record(&self, place: NodeId) -> Record {
        self.history.of(self.tree[place].process)
    }

    /// Under `-c` each process is asked alone, and at once.
    fn is_plain(&self) -> bool {
        self.order.strategy == Strategy::SingleChild
    }

    fn wait_until(&self, until: Time, why: Why) -> Option<Reason> {
        (self.now < until).then_some((why, Some(until)))
    }

    fn after_asking(&self, member: &Node<'_>, record: &Record) -> Reason {
        if is_replaced(member, record) && member.is_server() {
            return (Why::Replaced, None);
        } else if self.second_signal(member, record) != Some(Signal::INT) {
            return (Why::AlreadyAsked, None);
        }
        let still = self.wait_until(record.still_since.0 + STILLNESS, Why::AlreadyAsked);
        still.unwrap_or((Why::OnlyIdleClients, None))
    }

    /// What follows a known program's own signal, at the last call if not before.
    pub fn second_signal(&self, member: &Node<'_>, record: &Record) -> Option<Signal> {
        if is_replaced(member, record) {
            return Some(Signal::TERM);
        }
        // Where nothing is known of it, it may have ignored any other signal.
        if member.process.details.caught.is_none() && record.chosen != Some(Signal::TERM) {
            return (!record.has_had_second_signal).then_some(Signal::TERM);
        }
        let own = member
            .kind
            .program()?
            .signal
            .filter(|_| self.order.uses_table)?;
        match own {
            _ if record.chosen != Some(own) || record.has_had_second_signal => None,
            _ if member.kind.has(WAITS_FOR_POOLS) => Some(Signal::INT),
            Signal::TERM => None,
            _ => Some(Signal::TERM),
        }
    }

    fn below(&self, parent: NodeId, above: Decision, place: NodeId) -> Reason {
        let (shell, parents_record) = (&self.tree[parent], self.record(parent));
        let signal = parents_record.chosen.unwrap_or(above.signal);
        let hears = |signal: Signal| !shell.process.details.ignores(signal);
        let survives = shell.handles(signal) || !(hears(signal) || hears(Signal::TERM));
        let why = match (self.record(place).exemption, above.why) {
            (Some(exemption @ (Exemption::CronJob | Exemption::StartedByTrap)), _) => {
                Why::Exempt(exemption)
            }
            (_, Why::Su) => Why::InPlaceOfSu,
            (_, why) if !why.is_asking() && why != Why::AlreadyAsked => Why::BelowAnother,
            _ if self.is_plain() => Why::ParentsBusiness,
            _ if shell.kind.is_shell() => {
                return self.below_shell(parent, (signal, survives), place);
            }
            _ if survives => Why::ParentsBusiness,
            _ => Why::InTurn,
        };
        (why, None)
    }

    fn below_shell(
        &self,
        parent: NodeId,
        (signal, survives): (Signal, bool),
        place: NodeId,
    ) -> Reason {
        let (shell, record) = (&self.tree[parent], self.record(parent));
        // Once the shell has been asked, a younger child is its trap's.
        let is_foreground = |&place: &NodeId| match record.chosen {
            Some(_) => self.record(place).is_foreground,
            None => shell.foreground.contains(&place),
        };
        let is_endless = || {
            let pipeline: Vec<NodeId> = shell
                .children
                .iter()
                .copied()
                .filter(is_foreground)
                .collect();
            pipeline.iter().any(|&it| self.tree[it].is_endless())
                && !self.tree.has_seeker(&pipeline)
        };
        let is_graceful = || {
            let mut line = self.tree.line(place).into_iter();
            line.any(|it| self.tree[it].handles(Signal::TERM))
        };
        let certainty = record.chosen.map_or(shell.certainty, |_| record.certainty);
        // Shells always catch INT, and sit on it until their command has ended.
        let sits_on_int = signal == Signal::INT
            && !shell.handles(Signal::TERM)
            && !shell.process.details.ignores(Signal::TERM);
        let why = match is_foreground(&place) {
            // A dying shell may still reap a child, whose exit code would then be lost.
            true if !survives => Why::NextAfterShell,
            // It may have a trap for INT alone, and the job would finish even with none.
            true if sits_on_int && (is_endless() || is_graceful()) => Why::InTurn,
            false if !survives || sits_on_int => Why::Needed,
            false => Why::TrapsBackground,
            true if !is_endless() => Why::LeftToFinish,
            true if certainty == Certainty::Sure => Why::EndlessForeground,
            true if certainty == Certainty::Hidden => {
                let still = self.wait_until(record.still_since.0 + STILLNESS, Why::TrapsBackground);
                return still.unwrap_or((Why::EndlessForeground, None));
            }
            true => Why::TrapsBackground,
        };
        (why, None)
    }

    fn as_orphan(&self, member: &Node<'_>, record: &Record) -> Reason {
        let only_idles = member.is_idling()
            || member
                .foreground
                .iter()
                .any(|&it| self.tree[it].is_idling());
        let why = match (record.exemption, record.free_since) {
            _ if self.is_plain() && self.root.is_none() => Why::Orphan,
            // Such as the timer of a trap that would have lost patience.
            (Some(Exemption::StartedByTrap), _) if self.root.is_none() && only_idles => Why::Orphan,
            (Some(exemption), _) => Why::Exempt(exemption),
            (None, None) => Why::Needed,
            (None, Some(_)) if matches!(member.kind, Kind::Sleep(_) | Kind::Idler) => Why::Orphan,
            (None, Some(since)) if record.may_be_told => {
                let unsure = self.wait_until(since + TELLING_TIME, Why::MayHaveBeenTold);
                return unsure.unwrap_or((Why::Orphan, None));
            }
            (None, Some(_)) => Why::Orphan,
        };
        (why, None)
    }

    /// Why a process whose turn has come is not asked yet.
    fn hindrance(&self, place: NodeId, signal: Signal) -> Option<Reason> {
        let (member, record) = (&self.tree[place], self.record(place));
        if self.root != Some(member.process.pid) && !member.serves {
            match (member.pipe(), record.reader_due) {
                (Some(Pipe::Open), _) => return Some((Why::Reader, None)),
                (Some(Pipe::Closed), Some(due)) if self.now < due => {
                    return Some((Why::Reader, Some(due)));
                }
                _ => {}
            }
        }
        // What it starts after this scan would pass for its trap's.
        let is_between_commands =
            |it: &Node<'_>| it.kind.is_shell() && matches!(it.process.state, 'R' | 'D');
        let is_unsettled = is_between_commands(member)
            || member
                .children
                .iter()
                .any(|&it| is_between_commands(&self.tree[it]));
        match member.kind {
            _ if self.is_plain() => None,
            Kind::Shell { .. } if is_unsettled && self.now < self.settled_at => {
                Some((Why::Settling, Some(self.now + SETTLING_POLL)))
            }
            kind if kind.has(STANDS_ASIDE)
                && (member.handles(signal) || !member.children.is_empty()) =>
            {
                Some((Why::Su, None))
            }
            _ => self.hold(place, signal, &record),
        }
    }

    /// Whether `signal` would wait for a request in flight, if there were one.
    pub fn may_hold(&self, place: NodeId, signal: Signal) -> bool {
        let (member, details) = (&self.tree[place], &self.tree[place].process.details);
        let would_die =
            details.caught.is_none() || (!member.handles(signal) && !details.ignores(signal));
        self.order.holds && (member.kind.has(HELD) || (would_die && !member.listeners().is_empty()))
    }

    fn hold(&self, place: NodeId, signal: Signal, record: &Record) -> Option<Reason> {
        let is_busy = || {
            self.connections.is_none()
                || self
                    .connections_of(place)
                    .into_iter()
                    .any(traffic::is_in_flight)
        };
        if !(self.may_hold(place, signal) && is_busy()) {
            return None;
        }
        let half_time = self.order.timeout.map(|timeout| self.began + timeout / 2);
        let until = record.held_since.unwrap_or(self.now) + LONGEST_HOLD;
        self.wait_until(until.min(half_time.unwrap_or(until)), Why::Held)
    }

    /// Those that it, or what it runs, has accepted.
    pub fn connections_of(&self, place: NodeId) -> Vec<&Socket> {
        let line = self.tree.line(place).into_iter();
        let listeners: Vec<&Address> = line.flat_map(|it| self.tree[it].listeners()).collect();
        traffic::accepted_by(&listeners, self.connections.unwrap_or_default())
    }

    /// A known program gets its own signal, once it is ready for it. The stop signal was chosen
    /// for the root, and anyone else whom it would not suit gets TERM. So does a root shell that
    /// would ignore it, as bash does QUIT: with its command ended, it would go on to the next.
    fn signal_for(&self, member: &Node<'_>) -> (Signal, Option<&'static str>) {
        let (order, details, is_shell) =
            (self.order, &member.process.details, member.kind.is_shell());
        if let Some(program) = member.kind.program().filter(|_| order.uses_table)
            && let Some(own) = member.own_signal()
        {
            return (own, Some(program.title));
        }
        // The image's STOPSIGNAL is what the script was written for.
        let is_trapped =
            |&signal: &Signal| is_shell && details.caught.is_some() && member.handles(signal);
        let signal = order
            .programs_signal
            .filter(is_trapped)
            .unwrap_or(order.signal);
        let harms = signal.dumps_core_by_default() || signal.suspends_by_default();
        // Where nothing is known, these are the ones that shells and background commands ignore.
        let is_doubtful = details.caught.is_none()
            && member.own_signal() != Some(signal)
            && (harms || signal.ignored_by_default() || signal == Signal::INT);
        let suits =
            !is_doubtful && (member.handles(signal) || (!details.ignores(signal) && !harms));
        let is_for_root = self.root == Some(member.process.pid)
            && (!is_shell || (!details.ignores(signal) && !is_doubtful));
        (
            if suits || is_for_root {
                signal
            } else {
                Signal::TERM
            },
            None,
        )
    }
}

/// Whether the shell that heard the signal has since used `exec`, so that nobody has.
fn is_replaced(member: &Node<'_>, record: &Record) -> bool {
    let is_known = !member.process.details.cmdline.is_empty();
    record.is_trapping
        && record.has_heard
        && is_known
        && !member.kind.is_shell()
        && !record.has_had_second_signal
}
