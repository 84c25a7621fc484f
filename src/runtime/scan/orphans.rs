//! Spares the scans of a long chain of services from listing all of lameduck's children each time.
//!
//! The list is needed only for the orphans in it. It is reused for a moment while nothing can have
//! changed those: no process has been created, and none that had children has been reaped.

use crate::sys::proc::Proc;
use crate::types::{Pid, Process};
use std::collections::HashSet;
use std::time::Instant;

/// A shorter list costs less than checking that it still holds.
const MIN_CHILDREN: usize = 32;
/// A grandchild's exit can make an orphan unnoticed, so a list lasts only this many times its cost.
const LIFE_FACTOR: u32 = 50;

#[derive(Default)]
pub struct KnownOrphans(Option<Listing>);

struct Listing {
    orphans: Vec<Pid>,
    last_pid: Pid,
    until: Instant,
    /// The children that the last scan found to have none of their own.
    childless: HashSet<Pid>,
}

impl KnownOrphans {
    /// lameduck's children: all of them, or the `wanted` main processes and the orphans.
    pub fn children(
        &mut self,
        proc: &mut Proc,
        wanted: impl Iterator<Item = Pid>,
        is_main: impl Fn(Pid) -> bool,
    ) -> Option<Vec<Pid>> {
        let (began, was_long) = (Instant::now(), self.0.is_some());
        let last_pid = was_long.then(|| proc.last_pid()).flatten();
        if let Some(known) =
            self.0.as_ref().filter(|it| Some(it.last_pid) == last_pid && began < it.until)
        {
            return Some(wanted.chain(known.orphans.iter().copied()).collect());
        }
        let children = proc.children(proc.own_pid(), 1)?;
        self.0 = (children.len() >= MIN_CHILDREN).then(|| Listing {
            orphans: children.iter().copied().filter(|&it| !is_main(it)).collect(),
            last_pid: last_pid.unwrap_or_default(),
            until: began + began.elapsed() * LIFE_FACTOR,
            childless: HashSet::new(),
        });
        Some(children)
    }

    /// Whether lameduck had many children a moment ago.
    pub fn has_listing(&self) -> bool {
        self.0.is_some()
    }

    pub fn on_scan(&mut self, processes: &[Process]) {
        if let Some(listing) = &mut self.0 {
            let parents: HashSet<Pid> = processes.iter().map(|it| it.parent).collect();
            let childless = processes
                .iter()
                .filter(|it| it.is_our_child && !it.is_zombie && !parents.contains(&it.pid));
            listing.childless = childless.map(|it| it.pid).collect();
        }
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        if let Some(listing) =
            self.0.as_mut().filter(|it| !it.childless.contains(&pid) || it.orphans.contains(&pid))
        {
            listing.until = Instant::now();
        }
    }
}
