//! The units that are being stopped or waited for, and which of them each process counts under.

use super::act::escalation::TreeStop;
use super::observe::detached::DetachedJobs;
use super::params::StopParams;
use crate::config::ServiceId;
use crate::engine::exit::result::{ProcessExit, Relation};
use crate::engine::tracking::throttle::{Need, ScanThrottle};
use crate::engine::tracking::{
    GroupedScan, KillTargets, ProcessTracker, ProcessesByUnit, UnitView,
};
use crate::engine::traffic::Traffic;
use crate::engine::{Context, Depth, Hook, Host, LogEvent, Scan, Unit};
use crate::types::{ExitStatus, Process, Snapshot, Time, earliest};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Even a scan that starts late may take this long, so that the log can name someone.
const MIN_SCAN_TIME: Duration = Duration::from_millis(20);
const PRE_STOP: Unit = Unit::Hook(Hook::PreStop);

#[derive(Debug)]
pub struct TreeStops {
    pub tracker: ProcessTracker,
    pub detached: DetachedJobs,
    stops: BTreeMap<Unit, TreeStop>,
    /// Under `--wait-all`, the command whose descendants are waited for.
    awaited: Option<Unit>,
    /// Finished steps, which the next scan may show to have left nothing.
    maybe_gone: Vec<Unit>,
    /// The units that the last scan was asked to list.
    scanned: BTreeSet<Unit>,
    throttle: ScanThrottle,
    adopts_orphans: bool,
    is_childless: bool,
}

/// No process of a unit is left, or none is waited for any longer.
#[derive(Clone, Copy, Debug)]
pub struct Gone {
    pub unit: Unit,
    pub was_for_shutdown: bool,
    pub timed_out: bool,
}

/// Who a reaped child was.
pub struct Reaped {
    /// Known for a main process, and for an orphan while any unit is watched.
    pub unit: Option<Unit>,
    pub is_main: bool,
    /// Given if the child's unit is being stopped, and the exit bears on the result.
    pub exit: Option<ProcessExit>,
}

impl TreeStops {
    pub fn new(tracker: ProcessTracker, host: Host) -> Self {
        Self {
            tracker,
            detached: DetachedJobs::new(host.session),
            stops: BTreeMap::new(),
            awaited: None,
            maybe_gone: Vec::new(),
            scanned: BTreeSet::new(),
            throttle: ScanThrottle::default(),
            adopts_orphans: host.adopts_orphans,
            is_childless: false,
        }
    }

    pub fn get(&self, unit: Unit) -> Option<&TreeStop> {
        self.stops.get(&unit)
    }

    pub fn units(&self) -> impl Iterator<Item = Unit> {
        self.stops.keys().copied()
    }

    pub fn is_stopping(&self, unit: Unit) -> bool {
        self.stops.contains_key(&unit)
    }

    /// Whether the unit's main process runs, or its descendants stand in for that.
    pub fn is_running(&self, unit: Unit) -> bool {
        self.tracker.main(unit).is_some() || self.awaited == Some(unit)
    }

    /// Whether the exit of the unit's last process is waited for.
    pub fn is_watching(&self, unit: Unit) -> bool {
        self.is_stopping(unit) || self.awaited == Some(unit)
    }

    pub fn is_watching_any(&self) -> bool {
        !self.stops.is_empty() || self.awaited.is_some()
    }

    pub fn look_for_leftovers(&mut self, id: ServiceId) {
        self.maybe_gone.push(Unit::Service(id));
    }

    pub fn wait_for_all_of(&mut self, id: ServiceId) {
        self.awaited = Some(Unit::Service(id));
    }

    pub fn stop(&mut self, unit: Unit, params: StopParams) {
        if params.is_for_shutdown {
            self.detached.stop_sparing(unit);
        }
        if let Some(stop) = self.stops.get_mut(&unit) {
            stop.renew(params);
        } else {
            self.stops.insert(unit, TreeStop::new(unit, params));
        }
    }

    /// With no unit left, `fallback` is stopped, so that untraced orphans have a stop to join.
    pub fn stop_all(&mut self, params: StopParams, fallback: Unit) {
        let all = self.tracker.units().chain(self.units());
        // Checks are being killed already.
        let mut all: Vec<Unit> = all.filter(|unit| !matches!(unit, Unit::Check(_))).collect();
        if all.is_empty() {
            all.push(fallback);
        }
        for unit in all {
            self.stop(unit, params);
        }
    }

    /// Bounds the stops that began before the shutdown did.
    pub fn give_up_at(&mut self, at: Option<Time>) {
        for stop in self.stops.values_mut() {
            stop.give_up_at(at);
        }
    }

    pub fn set_early_call(&mut self, at: Option<Time>) {
        for stop in self.stops.values_mut() {
            stop.set_early_call(at);
        }
    }

    /// The unit that untraced orphans count under: of those whose turn it is, the one with the
    /// most time.
    fn fallback_unit(&self) -> Option<Unit> {
        let time_left = |stop: &TreeStop| {
            if stop.is_killing() { None } else { Some(stop.kill_at().unwrap_or(Time::MAX)) }
        };
        let in_turn = self.stops.iter().filter(|(_, stop)| stop.is_for_shutdown());
        let longest = in_turn.max_by_key(|(_, stop)| time_left(stop)).map(|(&unit, _)| unit);
        longest.or(self.awaited).or(self.tracker.sole_unit())
    }

    /// What the pre-stop hook leaves is stopped with the untraced orphans, but never waited for.
    fn hook_leftovers_go_to(&self) -> Option<Unit> {
        let unit = self.fallback_unit()?;
        if self.is_stopping(unit) && !self.is_stopping(PRE_STOP) { Some(unit) } else { None }
    }

    /// Only a stop that takes in untraced orphans may signal the whole PID namespace.
    fn targets(&self, unit: Unit) -> KillTargets {
        let mut targets = self.tracker.targets(unit);
        targets.is_last &= self.get(unit).is_none_or(TreeStop::is_for_shutdown);
        targets
    }

    pub fn on_reaped(&mut self, process: &Process, status: ExitStatus) -> Reaped {
        self.throttle.on_exit();
        let traced = if self.is_watching_any() {
            self.tracker.trace(process).or_else(|| self.fallback_unit())
        } else {
            None
        };
        let main_of = self.tracker.on_reaped(process);
        let is_main = main_of.is_some();
        let unit = main_of.or(traced);

        // With every main process gone, the next phase waits only for a scan. So do the commands
        // of a shell that has died of its signal.
        let ends_phase = is_main && self.units().all(|unit| self.tracker.main(unit).is_none());
        let stop = unit.and_then(|unit| self.get(unit));
        if ends_phase || stop.is_some_and(|stop| stop.awaits_end_of(process)) {
            self.throttle.skip_rest();
        }

        let relation = if is_main {
            Some(Relation::Main)
        } else if unit == self.awaited {
            Some(Relation::Daemon)
        } else {
            None
        };
        let stop = unit.and_then(|unit| self.stops.get_mut(&unit));
        let exit = stop.and_then(|stop| stop.on_reaped(process, status, relation));
        Reaped { unit, is_main, exit }
    }

    /// PID 1 can be handed an orphan at any time, so being childless holds only until lameduck
    /// forks or sleeps.
    pub fn set_childless(&mut self, is_childless: bool) {
        self.is_childless = is_childless;
        if is_childless {
            self.tracker.clear();
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.stops.values().filter_map(TreeStop::timer).min()
    }

    /// Acts on the timers, until a unit turns out to be gone.
    pub fn advance(&mut self, cx: &mut Context) -> Option<Gone> {
        if self.is_childless {
            let unit = self.stops.keys().next_back().copied().or(self.awaited)?;
            return Some(self.remove(unit));
        }
        let due = self.stops.iter().filter(|(_, stop)| cx.is_due(stop.timer()));
        for unit in Vec::from_iter(due.map(|(&unit, _)| unit)) {
            let targets = self.targets(unit);
            if self.stops.get_mut(&unit)?.on_timer(targets, cx) {
                return Some(self.remove(unit));
            }
        }
        None
    }

    fn remove(&mut self, unit: Unit) -> Gone {
        if self.awaited == Some(unit) {
            self.awaited = None;
        }
        self.detached.stop_sparing(unit);
        let stop = self.stops.remove(&unit);
        Gone {
            unit,
            was_for_shutdown: stop.as_ref().is_some_and(TreeStop::is_for_shutdown),
            timed_out: stop.as_ref().is_some_and(TreeStop::timed_out),
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        let may_have_news = |(unit, stop): (&Unit, &TreeStop)| {
            stop.wants_details() || self.tracker.main(*unit).is_none()
        };
        let need = if self.stops.values().any(TreeStop::is_about_to_kill) {
            // A scan now would delay SIGKILL.
            Need::None
        } else if self.stops.iter().any(may_have_news)
            || (self.awaited.is_some() && !self.adopts_orphans)
        {
            Need::Polling
        } else if self.awaited.is_some() {
            Need::AfterExits
        } else {
            Need::None
        };
        let of_stops = self.stops.values().filter_map(TreeStop::scan_due).min();
        let of_leftovers = if self.maybe_gone.is_empty() { None } else { Some(Time::ZERO) };
        earliest([of_stops, self.throttle.due(need), of_leftovers])
    }

    /// Widens `scan` to the units that are watched.
    pub fn plan_scan(&mut self, scan: &mut Scan, now: Time) {
        scan.units.extend(self.units().chain(self.awaited));
        scan.units.extend(&self.maybe_gone);
        if self.hook_leftovers_go_to().is_some() {
            scan.units.insert(PRE_STOP);
        }
        self.scanned = scan.units.clone();
        scan.depth = self.stops.values().map(TreeStop::depth).fold(scan.depth, Depth::max);
        // A scan that looks for survivors of SIGKILL must not be cut short.
        if !self.stops.values().any(TreeStop::is_killing) {
            let first_kill = self.stops.values().filter_map(TreeStop::kill_at).min();
            scan.until = first_kill.map(|at| at.max(now + MIN_SCAN_TIME));
        }
    }

    pub fn group_by_unit<'s>(
        &mut self,
        snapshot: &'s Snapshot,
        cx: &mut Context,
    ) -> ProcessesByUnit<'s> {
        let fallback = self.fallback_unit();
        let GroupedScan { mut by_unit, untraced } =
            self.tracker.on_scan(snapshot, &self.scanned, fallback);
        if let Some(Unit::Service(id)) = fallback
            && untraced.count > 0
            && self.tracker.sole_unit().is_none()
        {
            cx.log(LogEvent::Untraced(id, untraced));
        }
        if let Some(unit) = self.hook_leftovers_go_to() {
            by_unit.merge(PRE_STOP, unit);
        }
        self.detached.leave_out(&mut by_unit, &self.tracker);
        by_unit
    }

    pub fn view<'s>(&self, by_unit: &'s ProcessesByUnit<'_>, unit: Unit) -> UnitView<'s> {
        by_unit.view(unit, self.targets(unit))
    }

    pub fn on_scan(
        &mut self,
        by_unit: &ProcessesByUnit<'_>,
        traffic: &mut Traffic,
        cx: &mut Context,
    ) -> Vec<Gone> {
        self.throttle.on_scan(by_unit.snapshot.cost, cx.now);
        for unit in std::mem::take(&mut self.maybe_gone) {
            if self.view(by_unit, unit).is_surely_empty() {
                self.tracker.release(unit);
            }
        }
        let mut gone = Vec::new();
        for unit in BTreeSet::from_iter(self.units().chain(self.awaited)) {
            let view = self.view(by_unit, unit);
            if view.is_surely_empty() {
                self.tracker.release(unit);
                gone.push(self.remove(unit));
            } else if let Some(stop) = self.stops.get_mut(&unit) {
                stop.on_scan(view, traffic, cx);
            }
        }
        gone
    }
}
