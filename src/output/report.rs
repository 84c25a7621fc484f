//! `--report`: one JSON object, rewritten as each stage begins. The JSON calls a stage a step.

use super::{cause_name, json_line, outcome_name, service_name};
use crate::config::{Phase, Stage};
use crate::engine::{
    LogEvent, Lost, Outcome, ProcessInfo, ProcessList, RunResult, ServiceSet, Unit,
};
use crate::types::{Time, printable, shorten};
use serde::Serialize;
use serde_json::{Value, json};

/// Kubernetes reads no more of a termination log.
pub const MAX_SIZE: usize = 4096;
/// Every report holds these bytes, and hardly any other text does.
pub const MARKER: &[u8] = b"\"killed_count\":";
/// Keeps the report small enough. Any further phases share one entry.
const MAX_STAGES: usize = 24;
const MAX_LOST: usize = 3;
const MAX_PROCESS_NAME: usize = 32;

#[derive(Serialize)]
struct TimedStage {
    #[serde(rename = "step")]
    name: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_phase: Option<i64>,
    start_ms: u64,
    /// Null while the stage runs.
    took_ms: Option<u64>,
    /// A hook failed or was cut short, or the drain ran out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    incomplete: bool,
}

struct PendingStage {
    stage: Stage,
    began: Time,
}

#[derive(Default)]
pub struct Report {
    /// `None` during start-up.
    phase: Option<&'static str>,
    shutdown_start: Option<Time>,
    elapsed_ms: u64,
    stages: Vec<TimedStage>,
    /// A phase whose turn has come, and which is listed only once there is something in it to stop.
    pending: Option<PendingStage>,
    killed: ProcessList,
    was_signalled: bool,
    result: Option<RunResult>,
    service: Option<String>,
    dropped_bytes: usize,
}

/// Each method that changes the report returns whether it did.
impl Report {
    pub fn record(&mut self, event: &LogEvent, now: Time) -> bool {
        use LogEvent::*;
        match *event {
            AllStarted => self.phase = Some("running"),
            ShutdownSignal(_) => {
                self.was_signalled = true;
                self.shutdown_start.get_or_insert(now);
            }
            StageBegan(stage @ Stage::Stop(_), _) => {
                self.end_stage(now);
                self.pending = Some(PendingStage { stage, began: now });
                return false;
            }
            StageBegan(stage, _) => self.begin_stage(stage, now),
            Signalling(..) | Draining(..) | Decided(..) | LastCall(_) => {
                return self.begin_pending();
            }
            Killed(Unit::Service(_) | Unit::Hook(_), ref processes) => {
                self.begin_pending();
                self.killed.append(processes);
            }
            HookFailed(..) | HookCutShort | DrainRanOut { .. } | DrainRanOutUncounted => {
                if let Some(stage) = self.stages.last_mut() {
                    stage.incomplete = true;
                }
            }
            _ => return false,
        }
        true
    }

    pub fn was_signalled(&self) -> bool {
        self.was_signalled
    }

    pub fn end(&mut self, result: &RunResult, services: &ServiceSet, now: Time) -> bool {
        self.end_stage(now);
        self.service = service_name(services, result);
        self.phase = Some("done");
        self.result = Some(result.clone());
        true
    }

    /// Dropping some of the services' output may have changed the outcome.
    pub fn set_dropped_bytes(&mut self, bytes: usize, outcome: Outcome) -> bool {
        if let Some(result) = &mut self.result {
            result.outcome = outcome;
        }
        let has_changed = self.dropped_bytes != bytes;
        self.dropped_bytes = bytes;
        has_changed
    }

    fn begin_pending(&mut self) -> bool {
        let Some(pending) = self.pending.take() else {
            return false;
        };
        self.begin_stage(pending.stage, pending.began);
        true
    }

    fn end_stage(&mut self, now: Time) {
        let shutdown_start = *self.shutdown_start.get_or_insert(now);
        self.elapsed_ms = now.saturating_sub(shutdown_start).as_millis() as u64;
        if let Some(last) = self.stages.last_mut() {
            last.took_ms.get_or_insert(self.elapsed_ms.saturating_sub(last.start_ms));
        }
    }

    fn begin_stage(&mut self, stage: Stage, now: Time) {
        self.end_stage(now);
        let (name, service_phase) = match stage {
            Stage::PreStopHook => ("pre-stop-hook", None),
            Stage::PreStopDelay => ("pre-stop-delay", None),
            Stage::Drain => ("drain", None),
            Stage::Stop(Phase::Command) => ("stop-signal", None),
            Stage::Stop(Phase::Numbered(phase)) => ("stop-services", Some(phase)),
            Stage::PostStopHook => ("post-stop-hook", None),
        };
        self.phase = Some(name);
        self.pending = None;

        let is_full = self.stages.len() >= MAX_STAGES && service_phase.is_some();
        let merged = if is_full { self.stages.pop() } else { None };
        let start_ms = merged.map_or(self.elapsed_ms, |last| last.start_ms);
        self.stages.push(TimedStage {
            name,
            service_phase,
            start_ms,
            took_ms: None,
            incomplete: false,
        });
    }

    /// `message` is what the command wrote to the same file, and is cut to fit.
    pub fn to_json(&self, message: &str) -> String {
        let mut message = String::from(message);
        loop {
            let json = self.with_message(&message);
            if json.len() < MAX_SIZE - 2 || message.len() <= 3 {
                return json;
            }
            // A JSON escape can turn one byte into six.
            let length = message.len().saturating_sub((json.len() + 2 - MAX_SIZE) / 6 + 1);
            shorten(&mut message, length);
        }
    }

    fn with_message(&self, message: &str) -> String {
        let result = self.result.as_ref();
        let mut report = json!({
            "outcome": result.map(|result| outcome_name(result.outcome)),
            "exit_code": result.map(|result| result.code),
            "phase": self.phase.unwrap_or("starting"),
            "elapsed_ms": self.elapsed_ms,
            "steps": self.stages,
            "killed": Vec::from_iter(self.killed.first.iter().map(killed_json)),
            "killed_count": self.killed.count,
            "requests_cut": result.map(|result| result.dropped.count),
            "cause": result.map(|result| cause_name(result.cause)),
            "service": self.service,
        });

        if let Some(result) = result.filter(|result| !result.lost.is_empty()) {
            report["lost"] = result.lost.iter().take(MAX_LOST).map(lost_json).collect();
        }
        if self.dropped_bytes > 0 {
            report["output_bytes_dropped"] = self.dropped_bytes.into();
        }
        if !message.is_empty() {
            report["message"] = message.into();
        }
        json_line(&report)
    }
}

fn killed_json(process: &ProcessInfo) -> Value {
    json!({ "pid": process.pid, "name": process_name(&process.name), "state": process.state })
}

fn lost_json(lost: &Lost) -> Value {
    json!({ "pid": lost.pid, "name": process_name(&lost.name), "exit_code": lost.status.code() })
}

fn process_name(name: &str) -> String {
    let mut name = printable(name);
    shorten(&mut name, MAX_PROCESS_NAME);
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ServiceId;
    use crate::types::Pid;
    use std::time::Duration;

    #[test]
    fn the_largest_report_is_under_4096_bytes() {
        let mut report = Report::default();
        let year = Duration::from_secs(365 * 86_400);
        // JSON doubles each backslash, and the pid, counts and phases are as wide as can be.
        let name = "\\".repeat(64);
        let process = ProcessInfo { pid: Pid(i32::MAX), name, state: 'D' };
        let names = ProcessList { first: vec![process; 10], count: 4_000_000 };
        for index in 0..1000 {
            let step = Stage::Stop(Phase::Numbered(i64::MIN + 1000 - i64::from(index)));
            report.record(&LogEvent::StageBegan(step, None), year * index);
            report.record(
                &LogEvent::Killed(Unit::Service(ServiceId(0)), names.clone()),
                year * index,
            );
        }
        report.record(&LogEvent::StageBegan(Stage::PostStopHook, None), year * 1000);
        let json = report.to_json(&"\u{1}é".repeat(4000));
        assert!(json.len() < MAX_SIZE - 1, "{} bytes", json.len());
        assert!(json.contains(r#""phase":"post-stop-hook""#));
    }
}
