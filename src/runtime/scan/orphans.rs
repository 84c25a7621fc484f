//! Spares the scans of a long chain of services from listing all of lameduck's children each time.
//!
//! The list is needed only for the orphans in it. The list is reused for a moment while nothing can
//! have changed those: no process has been created, and none that had children has been reaped.

use crate::sys::proc::Proc;
use crate::types::{Pid, Process};
use std::collections::HashSet;
use std::time::Instant;

/// A shorter list costs less than checking that it still holds.
const MIN_CHILDREN: usize = 32;
/// A grandchild's exit can make an orphan unnoticed, so a list lasts only this many times its cost.
const LIFE_FACTOR: u32 = 50;

#[derive(Default)]
pub struct KnownOrphans {
    listing: Option<Listing>,
}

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
        let began = Instant::now();
        let mut last_pid = None;
        if let Some(listing) = &self.listing {
            last_pid = proc.last_pid();
            if last_pid == Some(listing.last_pid) && began < listing.until {
                return Some(wanted.chain(listing.orphans.iter().copied()).collect());
            }
        }

        let children = proc.children(proc.own_pid(), 1)?;
        self.listing = None;
        if children.len() >= MIN_CHILDREN {
            self.listing = Some(Listing {
                orphans: children.iter().copied().filter(|&pid| !is_main(pid)).collect(),
                last_pid: last_pid.unwrap_or_default(),
                until: began + began.elapsed() * LIFE_FACTOR,
                childless: HashSet::new(),
            });
        }
        Some(children)
    }

    /// Whether lameduck had many children a moment ago.
    pub fn has_listing(&self) -> bool {
        self.listing.is_some()
    }

    pub fn on_scan(&mut self, processes: &[Process]) {
        let Some(listing) = &mut self.listing else { return };
        let parents: HashSet<Pid> = processes.iter().map(|process| process.parent).collect();
        let childless = processes.iter().filter(|process| {
            process.is_our_child && !process.is_zombie && !parents.contains(&process.pid)
        });
        listing.childless = childless.map(|process| process.pid).collect();
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        let Some(listing) = &mut self.listing else { return };
        if !listing.childless.contains(&pid) || listing.orphans.contains(&pid) {
            listing.until = Instant::now();
        }
    }
}
