//! `--report`: one JSON object, rewritten as each step begins.

use super::{cause_name, json_line, outcome_name};
use crate::config::budget::Stage;
use crate::config::{Config, Phase};
use crate::engine::{LogEvent, ProcessList, RunResult, Time, Unit};
use crate::types::text::{printable, shorten};
use serde::Serialize;
use std::time::Duration;

/// Kubernetes reads no more of a termination log.
pub const LARGEST: usize = 4096;
/// Every report has this, and hardly any other text.
pub const HALLMARK: &[u8] = b"\"killed_count\":";
/// Keeps the report small enough. Any further phases share one entry.
const MOST_STEPS: usize = 24;

#[derive(Serialize)]
struct Json<'a> {
    outcome: Option<&'a str>,
    exit_code: Option<u8>,
    phase: &'a str,
    elapsed_ms: u64,
    steps: &'a [TimedStep],
    killed: Vec<Killed>,
    killed_count: u64,
    requests_cut: Option<u64>,
    cause: Option<&'a str>,
    service: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_bytes_dropped: Option<u64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
}

#[derive(Serialize)]
struct TimedStep {
    step: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_phase: Option<i64>,
    start_ms: u64,
    /// Null while the step runs.
    took_ms: Option<u64>,
    /// A hook failed or was cut short, or the drain ran out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    incomplete: bool,
}

#[derive(Serialize)]
struct Killed {
    pid: i32,
    name: String,
    state: char,
}

pub struct Report {
    phase: &'static str,
    began: Option<Time>,
    elapsed: Duration,
    steps: Vec<TimedStep>,
    killed: ProcessList,
    ending: Option<RunResult>,
    service: Option<String>,
    dropped: usize,
    is_of_request: bool,
    /// A phase whose turn has come. It is a step only once there is something in it to stop.
    reached: Option<(Stage, Time)>,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            phase: "starting",
            began: None,
            elapsed: Duration::ZERO,
            steps: Vec::new(),
            killed: ProcessList::default(),
            ending: None,
            service: None,
            dropped: 0,
            is_of_request: false,
            reached: None,
        }
    }
}

impl Report {
    /// Returns whether the report has changed.
    pub fn record(&mut self, note: &LogEvent, now: Time) -> bool {
        match *note {
            LogEvent::Running => self.phase = "running",
            LogEvent::Requested(_) => {
                self.is_of_request = true;
                self.began.get_or_insert(now);
            }
            LogEvent::StageBegan(step @ Stage::Stop(_), _) => {
                self.close_step(now);
                self.reached = Some((step, now));
                return false;
            }
            LogEvent::StageBegan(step, _) => self.begin_step(step, now),
            LogEvent::Asked(..)
            | LogEvent::Draining(..)
            | LogEvent::Decided(..)
            | LogEvent::LastCall(_) => {
                return self.begin_reached();
            }
            LogEvent::Killed(Unit::Check(..), _) => return false,
            LogEvent::Killed(_, ref names) => {
                self.begin_reached();
                self.killed.append(names);
            }
            LogEvent::HookFailed(..) | LogEvent::HookCutShort | LogEvent::DrainRanOut(_) => {
                self.steps
                    .iter_mut()
                    .rev()
                    .take(1)
                    .for_each(|step| step.incomplete = true);
            }
            _ => return false,
        }
        true
    }

    pub fn is_of_request(&self) -> bool {
        self.is_of_request
    }

    fn begin_reached(&mut self) -> bool {
        let reached = self.reached.take();
        reached
            .map(|(step, at)| self.begin_step(step, at))
            .is_some()
    }

    /// `dropped` is how many bytes of prefixed output were given up on.
    pub fn end(&mut self, config: &Config, ending: RunResult, dropped: usize, now: Time) {
        (self.service, self.dropped) = (super::service_name(config, ending), dropped);
        self.close_step(now);
        self.phase = "done";
        self.ending = Some(ending);
    }

    fn close_step(&mut self, now: Time) {
        self.elapsed = now.saturating_sub(*self.began.get_or_insert(now));
        if let Some(last) = self.steps.last_mut().filter(|last| last.took_ms.is_none()) {
            last.took_ms = Some(self.elapsed.as_millis() as u64 - last.start_ms);
        }
    }

    fn begin_step(&mut self, step: Stage, now: Time) {
        self.close_step(now);
        self.reached = None;
        let (step, service_phase) = match step {
            Stage::PreStopHook => ("pre-stop-hook", None),
            Stage::PreStopDelay => ("pre-stop-delay", None),
            Stage::Drain => ("drain", None),
            Stage::Stop(Phase::Command) => ("stop-signal", None),
            Stage::Stop(Phase::Numbered(phase)) => ("stop-services", Some(phase)),
            Stage::PostStopHook => ("post-stop-hook", None),
        };
        self.phase = step;
        let is_full = self.steps.len() >= MOST_STEPS && service_phase.is_some();
        let merged = self.steps.pop_if(|_| is_full);
        let start_ms = merged.map_or(self.elapsed.as_millis() as u64, |last| last.start_ms);
        self.steps.push(TimedStep {
            step,
            service_phase,
            start_ms,
            took_ms: None,
            incomplete: false,
        });
    }

    /// `message` is what the command wrote to the same file. It is cut to fit.
    pub fn to_json(&self, message: &str) -> String {
        let mut message = String::from(message);
        loop {
            let json = self.with_message(&message);
            let Some(excess) = json
                .len()
                .checked_sub(LARGEST - 2)
                .filter(|_| message.len() > 3)
            else {
                return json;
            };
            // An escape can make six bytes of one.
            let length = message.len().saturating_sub(excess / 6 + 1);
            shorten(&mut message, length);
        }
    }

    fn with_message(&self, message: &str) -> String {
        let killed = self.killed.first.iter().map(|process| {
            let mut name = printable(&process.name);
            shorten(&mut name, 32);
            Killed {
                pid: process.pid.0,
                name,
                state: process.state,
            }
        });
        json_line(&Json {
            outcome: self.ending.map(|ending| outcome_name(ending.outcome)),
            exit_code: self.ending.map(|ending| ending.code),
            phase: self.phase,
            elapsed_ms: self.elapsed.as_millis() as u64,
            steps: &self.steps,
            killed: killed.collect(),
            killed_count: self.killed.count as u64,
            requests_cut: self.ending.map(|ending| ending.cut.count as u64),
            cause: self.ending.map(|ending| cause_name(ending.cause)),
            service: self.service.as_deref(),
            output_bytes_dropped: Some(self.dropped as u64).filter(|&bytes| bytes > 0),
            message,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::ProcessInfo;
    use crate::types::process::Pid;

    #[test]
    fn the_largest_report_is_under_4096_bytes() {
        let mut report = Report::default();
        let year = Duration::from_secs(365 * 86_400);
        let name = "\\".repeat(64);
        let process = ProcessInfo {
            pid: Pid(i32::MAX),
            name,
            state: 'D',
        };
        let names = ProcessList {
            first: vec![process; 10],
            count: 4_000_000,
        };
        for index in 0..1000 {
            let step = Stage::Stop(Phase::Numbered(i64::MIN + 1000 - i64::from(index)));
            report.record(&LogEvent::StageBegan(step, None), year * index);
            report.record(
                &LogEvent::Killed(Unit::Service(0), names.clone()),
                year * index,
            );
        }
        report.record(
            &LogEvent::StageBegan(Stage::PostStopHook, None),
            year * 1000,
        );
        let json = report.to_json(&"\u{1}é".repeat(4000));
        assert!(json.len() < 4095, "{} bytes", json.len());
        assert!(json.contains(r#""phase":"post-stop-hook""#));
    }
}
