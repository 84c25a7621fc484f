//! What a stop has seen of each process and done to it.

use super::decision::Exemption;
use super::programs;
use super::programs::{Kind, QUITS_WITH_1, SCHEDULER, WAITS_FOR_POOLS};
use super::tree::{Certainty, Node, NodeId, ProcessTree};
use crate::engine::event::Time;
use crate::engine::exit::code::Work;
use crate::types::process::{Identity, Pid, Pipe, Process, Sid};
use crate::types::signal::Signal;
use std::collections::HashMap;
use std::time::Duration;

/// How long a pipe's reader has to finish once its input has closed.
const READER_TIME: Duration = Duration::from_secs(1);

const MOST_MISSES: u8 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// The signal that the rule chose for it, once it did.
    pub chosen: Option<Signal>,
    /// That signal was sent, and not ignored.
    pub has_heard: bool,
    pub has_had_second_signal: bool,
    /// An orphan is asked only when nothing of a higher rank is left, since that may need it.
    pub rank: u16,
    pub exemption: Option<Exemption>,
    /// It was its shell's foreground when that was asked.
    pub is_foreground: bool,
    /// For a shell, how sure that was.
    pub certainty: Certainty,
    /// It descends from one that lameduck asked, and so is not the root's business.
    pub is_released: bool,
    /// It descends from one that handled the signal, and may have passed it on.
    pub may_be_told: bool,
    /// When, as an orphan, nothing else stood before it any longer.
    pub free_since: Option<Time>,
    pub held_since: Option<Time>,
    pub reader_due: Option<Time>,
    /// Since when its children have shown no sign of life, and the sum that would show one.
    pub still_since: (Time, u64),
    pub work: Work,
    /// The root runs it through nothing but wrappers and their foregrounds.
    pub is_main: bool,
    pub quits_with_1: bool,
    /// What it runs was asked in its place.
    pub has_stood_aside: bool,
    pub is_trapping: bool,
    at_first: Looks,
    times_missed: u8,
}

/// What changes in a process when it is told to stop.
#[derive(Clone, Copy, Debug, Default)]
struct Looks {
    listens: bool,
    catches: bool,
    is_shell: bool,
}

impl Looks {
    fn of(member: &Node<'_>, signal: Signal) -> Self {
        Self {
            listens: !member.listeners().is_empty(),
            catches: member.process.details.catches(signal),
            is_shell: member.kind.is_shell(),
        }
    }

    /// A shell that has turned into a program has lost its traps by that alone.
    fn show_telling(self, now: Self) -> bool {
        self.is_shell == now.is_shell
            && ((self.listens && !now.listens) || (self.catches && !now.catches))
    }
}

#[derive(Debug, Default)]
pub struct History {
    records: HashMap<Identity, Record>,
    has_begun: bool,
    has_asked_trap: bool,
    has_asked_handler: bool,
    /// The root's, once it has been seen.
    session: Option<Sid>,
}

impl History {
    pub fn of(&self, process: &Process) -> Record {
        let record = self.records.get(&process.identity());
        record.copied().unwrap_or_default()
    }

    fn change(&mut self, member: &Node<'_>) -> &mut Record {
        self.records.entry(member.process.identity()).or_default()
    }

    /// Takes in a scan.
    pub fn observe(
        &mut self,
        tree: &ProcessTree<'_>,
        listed: &[&Process],
        root: Option<Pid>,
        signal: Signal,
        now: Time,
    ) {
        let mut earlier = std::mem::take(&mut self.records);
        for (place, member) in tree.members().iter().enumerate() {
            let (looks, is_root) = (Looks::of(member, signal), root == Some(member.process.pid));
            let known = earlier.remove(&member.process.identity());
            let mut record = known.unwrap_or_else(|| Record {
                at_first: looks,
                ..self.first_record(tree, member, is_root)
            });
            record.times_missed = 0;
            if record.may_be_told && record.chosen.is_none() && record.at_first.show_telling(looks)
            {
                record.exemption.get_or_insert(Exemption::Told);
            }
            if member.pipe() == Some(Pipe::Closed) {
                // One that was spent before the stop, such as a here-document, is no pipeline.
                let is_old = !self.has_begun && root.is_some();
                record
                    .reader_due
                    .get_or_insert(if is_old { now } else { now + READER_TIME });
            }
            let signs = signs_of_life(tree, place);
            if record.chosen.is_none() || signs != Some(record.still_since.1) {
                // A trap that stirs has no foreground command to wait for.
                if record.certainty == Certainty::Hidden {
                    record.certainty = Certainty::Guess;
                }
                record.still_since = (now, signs.unwrap_or(u64::MAX));
            }
            if record.chosen.is_none()
                && record.exemption != Some(Exemption::Told)
                && record.reader_due.is_none_or(|_| known.is_none())
            {
                record.work = work(tree, member, is_root);
                record.quits_with_1 = member.kind.has(QUITS_WITH_1);
            }
            self.session = self.session.or(is_root.then_some(member.process.sid));
            self.records.insert(member.process.identity(), record);
        }
        // The dead are remembered until they are reaped. And a scan can miss a process that is
        // handed to a new parent just then.
        for process in listed.iter().filter(|it| it.is_zombie) {
            earlier
                .entry(process.identity())
                .and_modify(|it| it.times_missed = 0);
        }
        for (identity, mut record) in earlier {
            record.times_missed += 1;
            if record.times_missed <= MOST_MISSES {
                self.records.insert(identity, record);
            }
        }
        self.has_begun = true;
        self.free_orphans(tree, root, now);
    }

    fn first_record(&self, tree: &ProcessTree<'_>, member: &Node<'_>, is_root: bool) -> Record {
        let fresh = Record::default();
        let Some(parent) = member.parent.map(|parent| &tree[parent]) else {
            return match (is_root, self.has_begun) {
                (true, _) => Record {
                    rank: 1,
                    is_main: true,
                    ..fresh
                },
                // A daemon from before the stop.
                (false, false) => fresh,
                (false, true) => Record {
                    rank: 1 + u16::from(self.has_asked_trap),
                    exemption: self.has_asked_trap.then_some(Exemption::StartedByTrap),
                    may_be_told: self.has_asked_handler,
                    ..fresh
                },
            };
        };
        let above = self.of(parent.process);
        let exemption = match above.exemption {
            _ if above.is_trapping => Some(Exemption::StartedByTrap),
            _ if parent.kind.has(SCHEDULER) => Some(Exemption::CronJob),
            inherited => inherited.filter(|&it| it != Exemption::Told),
        };
        Record {
            rank: above.rank.saturating_add(above.is_trapping.into()),
            exemption,
            is_released: above.is_released,
            may_be_told: above.may_be_told || above.has_heard,
            is_main: above.is_main && parent.is_wrapper() && !parent.kind.is_shell(),
            ..fresh
        }
    }

    /// A reader that is being fed is waited for through its writer.
    fn free_orphans(&mut self, tree: &ProcessTree<'_>, root: Option<Pid>, now: Time) {
        let awaited = tree
            .members()
            .iter()
            .filter(|it| it.pipe() != Some(Pipe::Open) || it.serves);
        let highest = awaited.map(|it| self.of(it.process).rank).max();
        for orphan in tree.members().iter().filter(|it| it.parent.is_none()) {
            let record = self.change(orphan);
            if (root.is_none() || record.is_released) && Some(record.rank) >= highest {
                record.free_since.get_or_insert(now);
            }
        }
    }

    pub fn on_stood_aside(&mut self, member: &Node<'_>) {
        self.change(member).has_stood_aside = true;
    }

    pub fn on_held(&mut self, member: &Node<'_>, now: Time) {
        self.change(member).held_since.get_or_insert(now);
    }

    /// It has been sent `signal`, or would have been but for ignoring it.
    pub fn on_asked(
        &mut self,
        tree: &ProcessTree<'_>,
        place: NodeId,
        signal: Signal,
        is_root: bool,
    ) {
        let member = &tree[place];
        let (handles, has_heard) = (
            member.handles(signal),
            !member.process.details.ignores(signal),
        );
        let is_trapping = member.kind.is_shell() && (handles || !has_heard);
        self.has_asked_trap |= is_trapping;
        self.has_asked_handler |= handles;
        let record = self.change(member);
        let (before, is_main) = (*record, record.is_main);
        if before.has_heard {
            return record.has_had_second_signal = true;
        }
        record.certainty = member.certainty;
        (record.chosen, record.has_heard, record.is_trapping) =
            (Some(signal), has_heard, is_trapping);
        if before.chosen.is_some() {
            return;
        }
        // The root may have told a daemon too.
        let below = if is_root {
            tree.places().collect()
        } else {
            tree.line(place)
        };
        for other in below.into_iter().filter(|&other| other != place) {
            let record = self.change(&tree[other]);
            record.may_be_told |= handles;
            record.is_released |= !is_root;
        }
        for &command in &member.foreground {
            for (depth, place) in tree.line(command).into_iter().enumerate() {
                let is_wrapped = tree[place].parent.is_some_and(|parent| {
                    let parent = &tree[parent];
                    parent.is_wrapper()
                        && !parent.kind.is_shell()
                        && self.of(parent.process).is_main
                });
                let record = self.change(&tree[place]);
                record.rank = record.rank.saturating_add(1);
                record.is_foreground |= depth == 0;
                record.is_main = is_main && (depth == 0 || is_wrapped);
            }
        }
    }

    /// Its record, and whether it was run by the root and no daemon.
    pub fn on_reaped(&mut self, process: &Process) -> (Record, bool) {
        let record = self.records.remove(&process.identity()).unwrap_or_default();
        (record, record.is_main || self.session == Some(process.sid))
    }
}

fn work(tree: &ProcessTree<'_>, member: &Node<'_>, is_root: bool) -> Work {
    // `server & exec job` is a job.
    let is_its_server = |&child: &NodeId| tree[child].serves && !tree[child].seems_background();
    let serves = member.serves && (member.is_server() || member.children.iter().any(is_its_server));
    match member.kind {
        _ if member.is_wrapper() => Work::Wrapper {
            serves: member.serves || member.never_ends,
        },
        _ if serves || member.kind == Kind::Idler => Work::Endless,
        _ if is_root && member.is_long_sleep() => Work::Endless,
        Kind::Sleep(_) if !is_root => Work::Incidental,
        _ if member.pipe() == Some(Pipe::Open) && !is_root => Work::Incidental,
        _ => Work::Job,
    }
}

/// A sum that changes when a shell's trap does anything, or when a client of PostgreSQL's does.
/// `None` while such a client is busy, or there is none.
fn signs_of_life(tree: &ProcessTree<'_>, place: NodeId) -> Option<u64> {
    let member = &tree[place];
    let mut children = member.children.iter().map(|&child| &tree[child]);
    if !member.kind.has(WAITS_FOR_POOLS) {
        let sign = |it: &Node<'_>| {
            it.process.pid.0 as u64 + u64::from(it.serves) + it.listeners().len() as u64
        };
        return Some(children.map(sign).sum::<u64>() + member.process.reaped_faults);
    }
    let sum = children.try_fold(0, |sum, child| {
        match programs::is_idle_client(child.process) {
            Some(is_idle) => is_idle.then_some(sum + 1 + child.process.details.switches),
            None => Some(sum),
        }
    });
    sum.filter(|&sum| sum > 0)
}
