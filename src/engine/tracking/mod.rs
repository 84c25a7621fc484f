//! Which owners are being stopped or waited for, and who is in charge of each process meanwhile.

pub mod by_unit;
pub mod throttle;
pub mod units;
pub mod view;

use super::action::{Actions, Depth, Scan};
use super::event::{Hook, Time, Unit};
use super::exit::code::{ProcessExit, Role};
use super::log_event::LogEvent;
use super::stop::escalation::{StopParams, TreeStop, UnitView};
use super::traffic::in_flight::ConnectionWatch;
use crate::config::ServiceId;
use crate::types::process::{ExitStatus, Pgid, Pid, Process, Snapshot};
use by_unit::ProcessesByUnit;
use std::time::Duration;
use throttle::{Need, ScanThrottle};
use units::{KillTargets, Units};

/// Even a scan that starts late may take this long, so that the log can name someone.
const LEAST_SCAN_TIME: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct ProcessTracker {
    adopts_orphans: bool,
    /// The command, if nothing else is ever run.
    sole_owner: Option<Unit>,
    units: Units,
    /// In the order of their owners' tags.
    stoppers: Vec<TreeStop>,
    /// Under `--wait-all`, the command whose descendants are waited for.
    awaited: Option<Unit>,
    /// Those that other parts want to see in the scan that has been ordered.
    also_scanned: Vec<ServiceId>,
    /// Finished `once` services, which the next scan may show to have left nothing.
    maybe_gone: Vec<ServiceId>,
    pace: ScanThrottle,
    is_childless: bool,
}

/// No process of an owner is left, or none is waited for any longer.
#[derive(Clone, Copy, Debug)]
pub struct Gone {
    pub unit: Unit,
    pub was_in_turn: bool,
    /// It took the last call or SIGKILL.
    pub overran: bool,
}

/// Who a reaped child was.
pub struct Reaped {
    /// Known for a root, and for an orphan while any owner is watched.
    pub unit: Option<Unit>,
    pub is_root: bool,
    /// How it ended, if its owner is being stopped and that bears on the result.
    pub end: Option<ProcessExit>,
}

impl ProcessTracker {
    pub fn new(adopts_orphans: bool, sole_owner: Option<Unit>) -> Self {
        Self {
            adopts_orphans,
            sole_owner,
            units: Units::default(),
            stoppers: Vec::new(),
            awaited: None,
            also_scanned: Vec::new(),
            maybe_gone: Vec::new(),
            pace: ScanThrottle::default(),
            is_childless: false,
        }
    }

    pub fn units(&self) -> &Units {
        &self.units
    }

    fn place(&self, unit: Unit) -> Result<usize, usize> {
        let key = |stopper: &TreeStop| stopper.unit().tag().0;
        self.stoppers.binary_search_by_key(&unit.tag().0, key)
    }

    pub fn stopper(&self, unit: Unit) -> Option<&TreeStop> {
        self.stoppers.get(self.place(unit).ok()?)
    }

    pub fn is_stopping(&self, unit: Unit) -> bool {
        self.place(unit).is_ok()
    }

    pub fn is_stopping_any(&self) -> bool {
        !self.stoppers.is_empty()
    }

    pub fn is_stopping_any_in_turn(&self) -> bool {
        self.stoppers.iter().any(TreeStop::is_in_turn)
    }

    /// Whether the end of its last process is waited for.
    pub fn is_watching(&self, unit: Unit) -> bool {
        self.is_stopping(unit) || self.awaited == Some(unit)
    }

    pub fn is_watching_any(&self) -> bool {
        self.is_stopping_any() || self.awaited.is_some()
    }

    pub fn look_for_leftovers(&mut self, id: ServiceId) {
        self.maybe_gone.push(id);
    }

    pub fn wait_for_all_of(&mut self, unit: Unit) {
        self.awaited = Some(unit);
    }

    pub fn stop(&mut self, unit: Unit, order: StopParams, now: Time) {
        match self.place(unit) {
            Ok(place) => self.stoppers[place].renew(order, now),
            Err(place) => self.stoppers.insert(place, TreeStop::new(unit, order, now)),
        }
    }

    /// Stops what is left of `owner`, unless that is known to be nothing or is under way.
    pub fn clear(&mut self, unit: Unit, order: StopParams, now: Time) {
        if self.units.may_have_processes(unit) && !self.is_stopping(unit) {
            self.stop(unit, order, now);
        }
    }

    /// For the stops that began before there was a grace to keep.
    pub fn give_up_by(&mut self, latest: Option<Time>) {
        self.stoppers
            .iter_mut()
            .for_each(|it| it.give_up_by(latest));
    }

    /// With no owner left, `keeper` answers for the strays. Checks are being killed already.
    pub fn stop_all(&mut self, order: StopParams, keeper: Unit, now: Time) {
        let mut all: Vec<Unit> = self.units.occupied().collect();
        all.extend(self.stoppers.iter().map(TreeStop::unit));
        all.retain(|unit| !matches!(unit, Unit::Check(..)));
        all.extend(all.is_empty().then_some(keeper));
        for unit in all {
            self.stop(unit, order, now);
        }
    }

    /// Who answers for strays: of those whose turn it is, the one with the most time.
    fn keeper(&self) -> Option<Unit> {
        let time_left = |stopper: &&TreeStop| match stopper.is_killing() {
            true => Time::ZERO,
            false => stopper.pending_deadline().unwrap_or(Time::MAX),
        };
        let in_turn = self.stoppers.iter().filter(|stopper| stopper.is_in_turn());
        let longest = in_turn.max_by_key(time_left);
        longest
            .map(TreeStop::unit)
            .or(self.awaited)
            .or(self.sole_owner)
    }

    /// What the pre-stop hook leaves is stopped with the strays, but never waited for.
    fn in_charge_of(&self, unit: Unit) -> Unit {
        let is_kept = unit == Unit::Hook(Hook::PreStop) && !self.is_stopping(unit);
        let keeper = is_kept.then(|| self.keeper()).flatten();
        keeper.filter(|&it| self.is_stopping(it)).unwrap_or(unit)
    }

    /// Only one that answers for strays may take every process that is left for its own.
    fn handles(&self, unit: Unit) -> KillTargets {
        let keeps_strays = self.stopper(unit).is_none_or(TreeStop::is_in_turn);
        let handles = self.units.handles(unit);
        let is_last = handles.is_last && keeps_strays;
        KillTargets { is_last, ..handles }
    }

    /// The owner of a process that is known to descend from lameduck if it is `topmost`.
    pub fn owner_of(&self, process: &Process) -> Option<Unit> {
        let traced = self.units.trace(process);
        traced.or(self.sole_owner.filter(|_| process.is_our_child))
    }

    pub fn being_stopped(&self) -> impl Iterator<Item = Unit> {
        self.stoppers.iter().map(TreeStop::unit)
    }

    pub fn on_forked(&mut self, unit: Unit, root: Pid) {
        self.is_childless = false;
        self.units.on_forked(unit, root);
    }

    pub fn on_group_emptied(&mut self, group: Pgid) {
        self.units.on_group_emptied(group);
    }

    pub fn on_reaped(&mut self, process: &Process, status: ExitStatus) -> Reaped {
        self.pace.on_change();
        let traced = self
            .is_watching_any()
            .then(|| self.units.trace(process).or_else(|| self.keeper()));
        let root_of = self.units.on_reaped(process);
        let (unit, is_root) = (root_of.or(traced.flatten()), root_of.is_some());
        // The next phase may wait for nothing but a scan.
        if is_root
            && self
                .stoppers
                .iter()
                .all(|it| self.units.root(it.unit()).is_none())
        {
            self.pace.skip_rest();
        }
        let role = is_root
            .then_some(Role::Root)
            .or((unit == self.awaited).then_some(Role::Daemon));
        let place = unit.and_then(|unit| self.place(unit).ok());
        let end = place.and_then(|place| self.stoppers[place].on_reaped(process, status, role));
        Reaped { unit, is_root, end }
    }

    pub fn on_childless(&mut self) {
        self.is_childless = true;
        self.units = Units::default();
    }

    /// PID 1 can be handed an orphan at any time, so having no child holds only until it sleeps.
    pub fn on_idle(&mut self) {
        self.is_childless = false;
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.stoppers.iter().filter_map(TreeStop::timer).min()
    }

    /// Acts on the timers.
    pub fn advance(&mut self, now: Time, actions: &mut Actions) -> Option<Gone> {
        if self.is_childless {
            let watched = self.stoppers.last().map(TreeStop::unit).or(self.awaited);
            return watched.map(|unit| self.let_go(unit));
        }
        for place in 0..self.stoppers.len() {
            if self.stoppers[place].timer().is_some_and(|at| now >= at) {
                let unit = self.stoppers[place].unit();
                let handles = self.handles(unit);
                if self.stoppers[place].on_timer(handles, now, actions) {
                    return Some(self.let_go(unit));
                }
            }
        }
        None
    }

    fn let_go(&mut self, unit: Unit) -> Gone {
        self.awaited.take_if(|awaited| *awaited == unit);
        let stopper = self.place(unit).ok().map(|at| self.stoppers.remove(at));
        let (was_in_turn, overran) =
            stopper.map_or((false, false), |it| (it.is_in_turn(), it.overran()));
        Gone {
            unit,
            was_in_turn,
            overran,
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        let may_have_news =
            |it: &TreeStop| it.wants_details() || self.units.root(it.unit()).is_none();
        let need = match self.awaited {
            // No scan may delay a SIGKILL that is about to be due.
            _ if self.stoppers.iter().any(TreeStop::is_doomed) => Need::None,
            _ if self.stoppers.iter().any(may_have_news) => Need::Polling,
            Some(_) if self.adopts_orphans => Need::AfterExits,
            Some(_) => Need::Polling,
            None => Need::None,
        };
        let set_times = self.stoppers.iter().filter_map(TreeStop::scan_due);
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
        let deadline = self.stoppers.iter().filter_map(TreeStop::pending_deadline);
        let must_finish = self.stoppers.iter().any(TreeStop::is_killing);
        Scan {
            depth: if self.stoppers.iter().any(TreeStop::wants_details) {
                Depth::Full
            } else {
                depth
            },
            ports: Vec::new(),
            until: (deadline.min().filter(|_| !must_finish))
                .map(|at| at.max(now + LEAST_SCAN_TIME)),
        }
    }

    fn is_scanned(&self, unit: Unit) -> bool {
        self.is_watching(self.in_charge_of(unit))
            || matches!(unit, Unit::Service(id) if self.also_scanned.contains(&id))
    }

    /// Whether the scan can leave out this child of lameduck's, unread.
    pub fn scan_skips(&self, child: Pid) -> bool {
        let unit = self.units.owner_of_root(child);
        unit.is_some_and(|unit| !self.is_scanned(unit))
    }

    /// Whether it can leave out this orphan, with all that is below it.
    pub fn scan_skips_orphan(&self, orphan: &Process) -> bool {
        let unit = self.units.trace(orphan);
        unit.is_some_and(|unit| !self.is_scanned(unit))
    }

    /// Sorts `table` by who is in charge.
    pub fn share_out<'t>(&mut self, table: &'t Snapshot, out: &mut Actions) -> ProcessesByUnit<'t> {
        let keeper = self.keeper();
        let (assigned, strays) = self.units.assign(table, keeper);
        if let Some(Unit::Service(id)) =
            keeper.filter(|_| self.sole_owner.is_none() && strays.count > 0)
        {
            out.tell(LogEvent::Strays(id, strays));
        }
        let mut units = std::mem::take(&mut self.units);
        units.remember(table, &assigned, &|unit| self.is_scanned(unit));
        self.units = units;
        ProcessesByUnit::new(table, assigned, &|unit| self.in_charge_of(unit))
    }

    pub fn view<'s>(&self, shares: &'s ProcessesByUnit<'_>, unit: Unit) -> UnitView<'s> {
        UnitView {
            members: shares.of(unit),
            handles: self.handles(unit),
            table: shares.table(),
        }
    }

    pub fn on_scan(
        &mut self,
        shares: &ProcessesByUnit<'_>,
        watch: &mut ConnectionWatch,
        now: Time,
        actions: &mut Actions,
    ) -> Vec<Gone> {
        self.pace.on_scan(shares.table().cost, now);
        let mut watched: Vec<Unit> = self.stoppers.iter().map(TreeStop::unit).collect();
        watched.extend(self.awaited.filter(|&awaited| !self.is_stopping(awaited)));
        for unit in std::mem::take(&mut self.maybe_gone)
            .into_iter()
            .map(Unit::Service)
        {
            if self.view(shares, unit).shows_nobody() {
                self.units.release(unit);
            }
        }
        let mut gone = Vec::new();
        for unit in watched {
            let view = self.view(shares, unit);
            if view.shows_nobody() {
                self.units.release(unit);
                gone.push(self.let_go(unit));
            } else if let Ok(place) = self.place(unit) {
                self.stoppers[place].on_scan(view, watch, now, actions);
            }
        }
        gone
    }
}
