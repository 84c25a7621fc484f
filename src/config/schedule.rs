//! When a scheduled service runs.

use super::values::{self, Parsed};
use super::zone::Zone;
use crate::types::Limit;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{Cron, JobType};
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

/// Enough to list every value of every field. Each replica parses the text again.
const MAX_LENGTH: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    /// The first run is one interval after the service is started. The wall clock plays no part.
    Every(Duration),
    Cron(CronSchedule),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "CronText", try_from = "CronText")]
pub struct CronSchedule {
    /// The expression as it was typed.
    text: String,
    cron: Rc<Cron>,
    pub zone: Rc<Zone>,
}

/// What a [`CronSchedule`] is made from.
#[derive(Serialize, Deserialize)]
struct CronText {
    text: String,
    zone: Zone,
}

impl From<CronSchedule> for CronText {
    fn from(schedule: CronSchedule) -> Self {
        Self { text: schedule.text, zone: Rc::unwrap_or_clone(schedule.zone) }
    }
}

impl TryFrom<CronText> for CronSchedule {
    type Error = &'static str;

    fn try_from(CronText { text, zone }: CronText) -> Parsed<Self> {
        let parser = CronParser::builder()
            // As in Vixie cron, `30 2,14 * * *` still runs exactly once when daylight saving skips
            // or repeats 02:30.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .dom_and_dow(needs_both_day_fields(&text))
            .sloppy_ranges(true)
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .build();
        let Ok(cron) = parser.parse(&text) else {
            return Err("not a cron expression, a word such as @daily, or @every DURATION");
        };
        Ok(Self { text, cron: Rc::new(cron), zone: Rc::new(zone) })
    }
}

impl Schedule {
    /// `zone` is what the `timezone` key says.
    pub fn parse(typed: &[u8], zone: Option<&str>) -> Parsed<Self> {
        if typed.len() > MAX_LENGTH {
            return Err("longer than 1,024 bytes");
        }
        let lower_case = values::keyword(typed);
        let words: Vec<&str> = lower_case.split_whitespace().collect();
        let text = words.join(" ");
        if let Some(interval) = text.strip_prefix("@every") {
            return values::positive_duration(interval.as_bytes()).map(Self::Every);
        }
        if text == "@reboot" {
            return Err("@reboot is no schedule, but once = true does that");
        }

        let zone = match zone {
            Some(name) => Zone::named(name)?,
            None => Zone::of_system()?,
        };
        let schedule = CronSchedule::try_from(CronText { text, zone })?;
        if schedule.next_after(Timestamp::UNIX_EPOCH).is_none() {
            return Err("no such day ever comes");
        }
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
        let local = second.to_zoned_datetime(self.zone.rules.clone());
        self.cron.find_next_occurrence(&local, false).ok()
    }

    /// Whether the schedule names times of day, and not an interval such as every five minutes.
    pub fn is_at_fixed_times(&self) -> bool {
        self.cron.determine_job_type() == JobType::FixedTime
    }
}

/// cron runs on a day that either day field names, unless one of the two begins with `*`.
fn needs_both_day_fields(expression: &str) -> bool {
    let fields: Vec<&str> = expression.split(' ').collect();
    let [.., day_of_month, _month, day_of_week] = fields[..] else {
        return false;
    };
    day_of_month.starts_with('*') || day_of_week.starts_with('*')
}
