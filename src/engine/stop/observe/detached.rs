//! The jobs that a service has detached on purpose, which an order to stop it leaves alone.
//!
//! A job is detached if it is an orphan in a session where nothing descends from the main process.
//! Each job is judged once, before the first signal, since the stop itself makes orphans.

use crate::engine::Unit;
use crate::engine::tracking::{ProcessTracker, ProcessesByUnit};
use crate::types::{Pid, Process, Sid};
use std::collections::{BTreeMap, HashSet};

#[derive(Debug)]
pub struct DetachedJobs {
    own_session: Sid,
    /// The sessions that each stop spares. `None` until the stop's first scan.
    spared: BTreeMap<Unit, Option<HashSet<Sid>>>,
}

impl DetachedJobs {
    pub fn new(own_session: Sid) -> Self {
        Self { own_session, spared: BTreeMap::new() }
    }

    pub fn spare(&mut self, unit: Unit) {
        self.spared.entry(unit).or_default();
    }

    pub fn stop_sparing(&mut self, unit: Unit) {
        self.spared.remove(&unit);
    }

    /// Takes the spared processes, and their descendants, out of a scan.
    pub fn leave_out(&mut self, by_unit: &mut ProcessesByUnit<'_>, tracker: &ProcessTracker) {
        for (&unit, sessions) in &mut self.spared {
            let sessions = sessions.get_or_insert_with(|| {
                detached_sessions(by_unit.of(unit), tracker.main(unit), self.own_session)
            });
            let mut left_out: HashSet<Pid> = HashSet::new();
            by_unit.retain(unit, |process| {
                let is_spared =
                    sessions.contains(&process.sid) || left_out.contains(&process.parent);
                if is_spared {
                    left_out.insert(process.pid);
                }
                !is_spared
            });
        }
    }
}

/// In `processes`, parents come before their children.
fn detached_sessions(processes: &[&Process], main: Option<Pid>, own_session: Sid) -> HashSet<Sid> {
    let mut family: HashSet<Pid> = main.into_iter().collect();
    let mut attached = HashSet::from([own_session]);
    let mut others = HashSet::new();
    for process in processes {
        if Some(process.pid) == main || family.contains(&process.parent) {
            family.insert(process.pid);
            attached.insert(process.sid);
        } else if process.is_our_child && process.state != HIDDEN {
            others.insert(process.sid);
        }
    }
    &others - &attached
}

/// The state of a child that `/proc` hides, whose session is not known.
const HIDDEN: char = '?';
