//! When a scheduled service runs.

use super::values::{self, Parsed};
use crate::types::Limit;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{Cron, JobType};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// Counted from its start, whatever the clock says.
    Every(Duration),
    Cron(CronSchedule),
}

#[derive(Clone, Debug)]
pub struct CronSchedule {
    /// As it was typed.
    text: String,
    cron: Rc<Cron>,
    pub zone: TimeZone,
}

/// jiff's own comparison of zones links in a table that costs every process 19 KiB.
impl PartialEq for CronSchedule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.zone.iana_name() == other.zone.iana_name()
    }
}

impl Schedule {
    /// `zone` is what the `timezone` key says.
    pub fn parse(typed: &[u8], zone: Option<&str>) -> Parsed<Self> {
        let text = Vec::from_iter(values::keyword(typed).split_whitespace()).join(" ");
        if let Some(interval) = text.strip_prefix("@every") {
            return values::positive_duration(interval.as_bytes()).map(Self::Every);
        }
        if text == "@reboot" {
            return Err("@reboot is no schedule, but once = true does that");
        }
        // As in Vixie cron, `30 2,14 * * *` runs once in an hour that is skipped or repeated.
        let parser =
            CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true);
        let cron = parser.seconds(Seconds::Optional).year(Year::Disallowed).build().parse(&text);
        let cron = Rc::new(
            cron.or(Err("not a cron expression, a word such as @daily, or @every DURATION"))?,
        );
        let schedule =
            CronSchedule { text, cron, zone: zone.map_or_else(default_zone, time_zone)? };
        schedule.next_after(Timestamp::UNIX_EPOCH).ok_or("no such day ever comes")?;
        Ok(Self::Cron(schedule))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(interval) => write!(out, "@every {}", Limit(Some(*interval))),
            Self::Cron(schedule) => out.write_str(&schedule.text),
        }
    }
}

impl CronSchedule {
    pub fn next_after(&self, time: Timestamp) -> Option<ZonedDateTime> {
        let second = Timestamp::from_second(time.as_second()).ok()?;
        self.cron.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false).ok()
    }

    /// It names times of day, and not an interval such as every five minutes.
    pub fn is_at_fixed_times(&self) -> bool {
        self.cron.determine_job_type() == JobType::FixedTime
    }
}

/// A name such as `Europe/Berlin`, or a POSIX rule.
pub fn time_zone(name: &str) -> Parsed<TimeZone> {
    TimeZone::get(name)
        .ok()
        .or_else(|| bundled_zone(name))
        .or_else(|| TimeZone::posix(name).ok())
        .ok_or("not a time zone")
}

/// `build.rs` makes these two files.
fn bundled_zone(name: &str) -> Option<TimeZone> {
    static ZONES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/zones"));
    let mut entries = include_str!(concat!(env!("OUT_DIR"), "/zones.index"))
        .lines()
        .map(|it| Vec::from_iter(it.split(' ')));
    let entry = entries.find(|it| it[0].eq_ignore_ascii_case(name))?;
    TimeZone::tzif(entry[0], &ZONES[entry[1].parse().ok()?..entry[2].parse().ok()?]).ok()
}

fn default_zone() -> Parsed<TimeZone> {
    let named = std::env::var("TZ").ok().filter(|it| !it.is_empty());
    TimeZone::try_system().or_else(|_| match named {
        Some(name) => {
            bundled_zone(name.trim_start_matches(':')).ok_or("the variable TZ names no time zone")
        }
        None => Ok(TimeZone::UTC),
    })
}
