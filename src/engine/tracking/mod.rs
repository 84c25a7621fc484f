//! Which owners are being stopped or waited for, and who is in charge of each process meanwhile.

pub mod by_unit;
pub mod throttle;
pub mod units;
pub mod view;

use super::action::{Actions, Depth, Scan};
use super::event::{Hook, Owner, Time};
use super::exit::code::{End, Role};
use super::log_event::Note;
use super::stop::escalation::{Order, Stopper, View};
use super::traffic::in_flight::Watch;
use crate::config::ServiceId;
use crate::types::process::{ExitStatus, Pgid, Pid, Process, Snapshot};
use by_unit::Shares;
use std::time::Duration;
use throttle::{Need, Pace};
use units::{Handles, Owners};

/// Even a scan that starts late may take this long, so that the log can name someone.
const LEAST_SCAN_TIME: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Descendants {
    adopts_orphans: bool,
    /// The command, if nothing else is ever run.
    sole_owner: Option<Owner>,
    owners: Owners,
    /// In the order of their owners' tags.
    stoppers: Vec<Stopper>,
    /// Under `--wait-all`, the command whose descendants are waited for.
    awaited: Option<Owner>,
    /// Those that other parts want to see in the scan that has been ordered.
    also_scanned: Vec<ServiceId>,
    /// Finished `once` services, which the next scan may show to have left nothing.
    maybe_gone: Vec<ServiceId>,
    pace: Pace,
    is_childless: bool,
}

/// No process of an owner is left, or none is waited for any longer.
#[derive(Clone, Copy, Debug)]
pub struct Gone {
    pub owner: Owner,
    pub was_in_turn: bool,
    /// It took the last call or SIGKILL.
    pub overran: bool,
}

/// Who a reaped child was.
pub struct Reaped {
    /// Known for a root, and for an orphan while any owner is watched.
    pub owner: Option<Owner>,
    pub is_root: bool,
    /// How it ended, if its owner is being stopped and that bears on the result.
    pub end: Option<End>,
}

impl Descendants {
    pub fn new(adopts_orphans: bool, sole_owner: Option<Owner>) -> Self {
        Self {
            adopts_orphans,
            sole_owner,
            owners: Owners::default(),
            stoppers: Vec::new(),
            awaited: None,
            also_scanned: Vec::new(),
            maybe_gone: Vec::new(),
            pace: Pace::default(),
            is_childless: false,
        }
    }

    pub fn owners(&self) -> &Owners {
        &self.owners
    }

    fn place(&self, owner: Owner) -> Result<usize, usize> {
        let key = |stopper: &Stopper| stopper.owner().tag().0;
        self.stoppers.binary_search_by_key(&owner.tag().0, key)
    }

    pub fn stopper(&self, owner: Owner) -> Option<&Stopper> {
        self.stoppers.get(self.place(owner).ok()?)
    }

    pub fn is_stopping(&self, owner: Owner) -> bool {
        self.place(owner).is_ok()
    }

    pub fn is_stopping_any(&self) -> bool {
        !self.stoppers.is_empty()
    }

    pub fn is_stopping_any_in_turn(&self) -> bool {
        self.stoppers.iter().any(Stopper::is_in_turn)
    }

    /// Whether the end of its last process is waited for.
    pub fn is_watching(&self, owner: Owner) -> bool {
        self.is_stopping(owner) || self.awaited == Some(owner)
    }

    pub fn is_watching_any(&self) -> bool {
        self.is_stopping_any() || self.awaited.is_some()
    }

    pub fn look_for_leftovers(&mut self, id: ServiceId) {
        self.maybe_gone.push(id);
    }

    pub fn wait_for_all_of(&mut self, owner: Owner) {
        self.awaited = Some(owner);
    }

    pub fn stop(&mut self, owner: Owner, order: Order, now: Time) {
        match self.place(owner) {
            Ok(place) => self.stoppers[place].renew(order, now),
            Err(place) => self.stoppers.insert(place, Stopper::new(owner, order, now)),
        }
    }

    /// Stops what is left of `owner`, unless that is known to be nothing or is under way.
    pub fn clear(&mut self, owner: Owner, order: Order, now: Time) {
        if self.owners.may_have_processes(owner) && !self.is_stopping(owner) {
            self.stop(owner, order, now);
        }
    }

    /// For the stops that began before there was a grace to keep.
    pub fn give_up_by(&mut self, latest: Option<Time>) {
        self.stoppers
            .iter_mut()
            .for_each(|it| it.give_up_by(latest));
    }

    /// With no owner left, `keeper` answers for the strays. Checks are being killed already.
    pub fn stop_all(&mut self, order: Order, keeper: Owner, now: Time) {
        let mut all: Vec<Owner> = self.owners.occupied().collect();
        all.extend(self.stoppers.iter().map(Stopper::owner));
        all.retain(|owner| !matches!(owner, Owner::Check(..)));
        all.extend(all.is_empty().then_some(keeper));
        for owner in all {
            self.stop(owner, order, now);
        }
    }

    /// Who answers for strays: of those whose turn it is, the one with the most time.
    fn keeper(&self) -> Option<Owner> {
        let time_left = |stopper: &&Stopper| match stopper.is_killing() {
            true => Time::ZERO,
            false => stopper.pending_deadline().unwrap_or(Time::MAX),
        };
        let in_turn = self.stoppers.iter().filter(|stopper| stopper.is_in_turn());
        let longest = in_turn.max_by_key(time_left);
        longest
            .map(Stopper::owner)
            .or(self.awaited)
            .or(self.sole_owner)
    }

    /// What the pre-stop hook leaves is stopped with the strays, but never waited for.
    fn in_charge_of(&self, owner: Owner) -> Owner {
        let is_kept = owner == Owner::Hook(Hook::PreStop) && !self.is_stopping(owner);
        let keeper = is_kept.then(|| self.keeper()).flatten();
        keeper.filter(|&it| self.is_stopping(it)).unwrap_or(owner)
    }

    /// Only one that answers for strays may take every process that is left for its own.
    fn handles(&self, owner: Owner) -> Handles {
        let keeps_strays = self.stopper(owner).is_none_or(Stopper::is_in_turn);
        let handles = self.owners.handles(owner);
        let is_last = handles.is_last && keeps_strays;
        Handles { is_last, ..handles }
    }

    /// The owner of a process that is known to descend from lameduck if it is `topmost`.
    pub fn owner_of(&self, process: &Process) -> Option<Owner> {
        let traced = self.owners.trace(process);
        traced.or(self.sole_owner.filter(|_| process.is_our_child))
    }

    pub fn being_stopped(&self) -> impl Iterator<Item = Owner> {
        self.stoppers.iter().map(Stopper::owner)
    }

    pub fn on_forked(&mut self, owner: Owner, root: Pid) {
        self.is_childless = false;
        self.owners.on_forked(owner, root);
    }

    pub fn on_group_emptied(&mut self, group: Pgid) {
        self.owners.on_group_emptied(group);
    }

    pub fn on_reaped(&mut self, process: &Process, status: ExitStatus) -> Reaped {
        self.pace.on_change();
        let traced = self
            .is_watching_any()
            .then(|| self.owners.trace(process).or_else(|| self.keeper()));
        let root_of = self.owners.on_reaped(process);
        let (owner, is_root) = (root_of.or(traced.flatten()), root_of.is_some());
        // The next phase may wait for nothing but a scan.
        if is_root
            && self
                .stoppers
                .iter()
                .all(|it| self.owners.root(it.owner()).is_none())
        {
            self.pace.skip_rest();
        }
        let role = is_root
            .then_some(Role::Root)
            .or((owner == self.awaited).then_some(Role::Daemon));
        let place = owner.and_then(|owner| self.place(owner).ok());
        let end = place.and_then(|place| self.stoppers[place].on_reaped(process, status, role));
        Reaped {
            owner,
            is_root,
            end,
        }
    }

    pub fn on_childless(&mut self) {
        self.is_childless = true;
        self.owners = Owners::default();
    }

    /// PID 1 can be handed an orphan at any time, so having no child holds only until it sleeps.
    pub fn on_idle(&mut self) {
        self.is_childless = false;
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.stoppers.iter().filter_map(Stopper::timer).min()
    }

    /// Acts on the timers.
    pub fn advance(&mut self, now: Time, actions: &mut Actions) -> Option<Gone> {
        if self.is_childless {
            let watched = self.stoppers.last().map(Stopper::owner).or(self.awaited);
            return watched.map(|owner| self.let_go(owner));
        }
        for place in 0..self.stoppers.len() {
            if self.stoppers[place].timer().is_some_and(|at| now >= at) {
                let owner = self.stoppers[place].owner();
                let handles = self.handles(owner);
                if self.stoppers[place].on_timer(handles, now, actions) {
                    return Some(self.let_go(owner));
                }
            }
        }
        None
    }

    fn let_go(&mut self, owner: Owner) -> Gone {
        self.awaited.take_if(|awaited| *awaited == owner);
        let stopper = self.place(owner).ok().map(|at| self.stoppers.remove(at));
        let (was_in_turn, overran) =
            stopper.map_or((false, false), |it| (it.is_in_turn(), it.overran()));
        Gone {
            owner,
            was_in_turn,
            overran,
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        let may_have_news =
            |it: &Stopper| it.wants_details() || self.owners.root(it.owner()).is_none();
        let need = match self.awaited {
            // No scan may delay a SIGKILL that is about to be due.
            _ if self.stoppers.iter().any(Stopper::is_doomed) => Need::None,
            _ if self.stoppers.iter().any(may_have_news) => Need::Polling,
            Some(_) if self.adopts_orphans => Need::AfterExits,
            Some(_) => Need::Polling,
            None => Need::None,
        };
        let set_times = self.stoppers.iter().filter_map(Stopper::scan_due);
        let for_leftovers = self.maybe_gone.first().map(|_| Time::ZERO);
        set_times
            .chain(self.pace.due(need))
            .chain(for_leftovers)
            .min()
    }

    /// A scan of all that are watched, and of `others` to the depth given.
    pub fn order_scan(&mut self, others: Vec<ServiceId>, depth: Depth, now: Time) -> Scan {
        self.also_scanned = others;
        self.also_scanned.extend(&self.maybe_gone);
        let deadline = self.stoppers.iter().filter_map(Stopper::pending_deadline);
        let must_finish = self.stoppers.iter().any(Stopper::is_killing);
        Scan {
            depth: if self.stoppers.iter().any(Stopper::wants_details) {
                Depth::Full
            } else {
                depth
            },
            ports: Vec::new(),
            until: (deadline.min().filter(|_| !must_finish))
                .map(|at| at.max(now + LEAST_SCAN_TIME)),
        }
    }

    fn is_scanned(&self, owner: Owner) -> bool {
        self.is_watching(self.in_charge_of(owner))
            || matches!(owner, Owner::Service(id) if self.also_scanned.contains(&id))
    }

    /// Whether the scan can leave out this child of lameduck's, unread.
    pub fn scan_skips(&self, child: Pid) -> bool {
        let owner = self.owners.owner_of_root(child);
        owner.is_some_and(|owner| !self.is_scanned(owner))
    }

    /// Whether it can leave out this orphan, with all that is below it.
    pub fn scan_skips_orphan(&self, orphan: &Process) -> bool {
        let owner = self.owners.trace(orphan);
        owner.is_some_and(|owner| !self.is_scanned(owner))
    }

    /// Sorts `table` by who is in charge.
    pub fn share_out<'t>(&mut self, table: &'t Snapshot, out: &mut Actions) -> Shares<'t> {
        let keeper = self.keeper();
        let (assigned, strays) = self.owners.assign(table, keeper);
        if let Some(Owner::Service(id)) =
            keeper.filter(|_| self.sole_owner.is_none() && strays.count > 0)
        {
            out.tell(Note::Strays(id, strays));
        }
        let mut owners = std::mem::take(&mut self.owners);
        owners.remember(table, &assigned, &|owner| self.is_scanned(owner));
        self.owners = owners;
        Shares::new(table, assigned, &|owner| self.in_charge_of(owner))
    }

    pub fn view<'s>(&self, shares: &'s Shares<'_>, owner: Owner) -> View<'s> {
        View {
            members: shares.of(owner),
            handles: self.handles(owner),
            table: shares.table(),
        }
    }

    pub fn on_scan(
        &mut self,
        shares: &Shares<'_>,
        watch: &mut Watch,
        now: Time,
        actions: &mut Actions,
    ) -> Vec<Gone> {
        self.pace.on_scan(shares.table().cost, now);
        let mut watched: Vec<Owner> = self.stoppers.iter().map(Stopper::owner).collect();
        watched.extend(self.awaited.filter(|&awaited| !self.is_stopping(awaited)));
        for owner in std::mem::take(&mut self.maybe_gone)
            .into_iter()
            .map(Owner::Service)
        {
            if self.view(shares, owner).shows_nobody() {
                self.owners.release(owner);
            }
        }
        let mut gone = Vec::new();
        for owner in watched {
            let view = self.view(shares, owner);
            if view.shows_nobody() {
                self.owners.release(owner);
                gone.push(self.let_go(owner));
            } else if let Ok(place) = self.place(owner) {
                self.stoppers[place].on_scan(view, watch, now, actions);
            }
        }
        gone
    }
}
