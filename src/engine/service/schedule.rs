//! When each scheduled service runs next.

use crate::config::ServiceId;
use crate::config::schedule::Schedule;
use crate::engine::timers::Timers;
use crate::types::Time;
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;
use std::time::Duration;

/// Nothing tells lameduck that the clock has been set, so it looks this often, as cron does.
const CLOCK_POLL: Duration = Duration::from_secs(60);
/// A clock that is set back by more than this was wrong, and its runs do not count.
const MAX_CORRECTION: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Default)]
pub struct Schedules {
    entries: BTreeMap<ServiceId, Entry>,
    timers: Timers<ServiceId>,
    now: Time,
    wall_clock: Timestamp,
}

#[derive(Clone, Debug)]
struct Entry {
    schedule: Schedule,
    /// When a cron schedule is next due by the wall clock. An interval goes by its timer alone.
    due: Timestamp,
}

impl Schedules {
    pub fn set_clock(&mut self, wall_clock: Timestamp, now: Time) {
        let jump = wall_clock.duration_since(self.wall_clock_at(now));
        self.now = now;
        self.wall_clock = wall_clock;
        if jump.abs() < SignedDuration::from_secs(1) {
            return;
        }

        for (id, Entry { schedule, due }) in self.entries.clone() {
            let Schedule::Cron(cron) = &schedule else {
                continue;
            };
            // A daily job must not run again, but a job for every minute must not pause.
            if jump < -MAX_CORRECTION || (jump.is_negative() && !cron.is_at_fixed_times()) {
                self.plan(id, schedule, now);
            } else {
                self.wake_for(id, due, now);
            }
        }
    }

    fn wall_clock_at(&self, time: Time) -> Timestamp {
        self.wall_clock.saturating_add(time.saturating_sub(self.now)).unwrap_or(Timestamp::MAX)
    }

    /// Sets the service's schedule. With `None`, the service runs no more.
    pub fn set(&mut self, id: ServiceId, schedule: Option<&Schedule>) {
        if self.entries.get(&id).map(|entry| &entry.schedule) == schedule {
            return;
        }
        match schedule {
            Some(schedule) => self.plan(id, schedule.clone(), self.now),
            None => {
                self.entries.remove(&id);
                self.timers.set(id, None);
            }
        }
    }

    fn plan(&mut self, id: ServiceId, schedule: Schedule, now: Time) {
        let due = match &schedule {
            Schedule::Every(interval) => {
                // Counting from the last due time keeps the runs from drifting.
                let on_time = self.timers.get(id).filter(|&at| at <= now && now < at + *interval);
                self.timers.set(id, Some(on_time.unwrap_or(now) + *interval));
                Timestamp::MAX
            }
            Schedule::Cron(cron) => {
                let next = cron.next_after(self.wall_clock_at(now));
                let due = next.map_or(Timestamp::MAX, |next| next.timestamp());
                self.wake_for(id, due, now);
                due
            }
        };
        self.entries.insert(id, Entry { schedule, due });
    }

    fn wake_for(&mut self, id: ServiceId, due: Timestamp, now: Time) {
        let wait =
            Duration::try_from(due.duration_since(self.wall_clock_at(now))).unwrap_or_default();
        self.timers.set(id, Some(now + wait.min(CLOCK_POLL)));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.timers.next()
    }

    pub fn next_run(&self, id: ServiceId) -> Option<Timestamp> {
        let entry = self.entries.get(&id)?;
        match entry.schedule {
            Schedule::Every(_) => Some(self.wall_clock_at(self.timers.get(id)?)),
            Schedule::Cron(_) => Some(entry.due),
        }
    }

    /// Takes a service that is due. However many runs it has missed, it is due only once.
    pub fn take_due(&mut self, now: Time) -> Option<ServiceId> {
        loop {
            let id = self.timers.first_due(now)?;
            let Entry { schedule, due } = self.entries.get(&id)?.clone();
            if matches!(schedule, Schedule::Every(_)) || self.wall_clock_at(now) >= due {
                self.plan(id, schedule, now);
                return Some(id);
            }
            self.wake_for(id, due, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day and UTC time of each run within `hours` of `start`, for a schedule in Berlin time.
    /// After two hours, the clock is moved by `jump` hours.
    fn runs(schedule: &str, start: &str, hours: u64, jump: i64) -> Vec<String> {
        let start: Timestamp = start.parse().unwrap();
        let schedule = Schedule::parse(schedule.as_bytes(), Some("Europe/Berlin")).unwrap();
        let mut schedules = Schedules::default();
        schedules.set_clock(start, Time::ZERO);
        schedules.set(ServiceId(0), Some(&schedule));

        let mut runs = Vec::new();
        while let Some(now) = schedules.next_wake().filter(|wake| wake.as_secs() <= hours * 3600) {
            let jump = SignedDuration::from_hours(if now.as_secs() > 2 * 3600 { jump } else { 0 });
            let wall_clock = start + now + jump;
            schedules.set_clock(wall_clock, now);
            if schedules.take_due(now).is_some() {
                runs.push(wall_clock.strftime("%d %H:%M").to_string());
            }
        }
        runs
    }

    #[test]
    fn a_daily_job_runs_once_on_the_days_that_daylight_saving_changes() {
        assert_eq!(runs("30 2 * * *", "2027-03-27T12:00Z", 48, 0), ["28 01:00", "29 00:30"]);
        assert_eq!(runs("30 2 * * *", "2027-10-30T12:00Z", 48, 0), ["31 00:30", "01 01:30"]);
        assert_eq!(runs("30 2,14 * * *", "2027-10-30T20:00Z", 20, 0), ["31 00:30", "31 13:30"]);
    }

    #[test]
    fn a_daily_job_runs_once_when_the_clock_is_set_across_its_time() {
        assert_eq!(runs("0 2 * * *", "2027-01-10T00:00Z", 12, -5), ["10 01:00"]);
        assert_eq!(runs("0 6 * * *", "2027-01-10T00:00Z", 12, 72), ["13 02:01", "13 05:00"]);
        assert_eq!(runs("0 6 * * *", "2027-01-10T00:00Z", 12, 5), ["10 07:01"]);
        assert_eq!(runs("0 6 * * *", "2027-01-10T00:00Z", 12, -72), ["07 05:00"]);
    }

    #[test]
    fn an_interval_keeps_its_pace_whatever_the_clock_does() {
        for schedule in ["@hourly", "@every 1h"] {
            assert_eq!(runs(schedule, "2027-01-10T00:00Z", 6, -5).len(), 6, "{schedule}");
        }
    }
}
