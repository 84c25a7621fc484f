//! `--status`, in words and in JSON.

use super::reason;
use crate::config::schedule::Schedule;
use crate::config::{Phase, ServiceSpec};
use crate::engine::{Forecast, ServiceStatus, Status, Verdict};
use crate::types::{Limit, printable};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use std::fmt::Write;
use std::time::Duration;

const LAST_CALL: &str = "last call";

/// When a stop would signal the process.
fn when(forecast: &Forecast) -> &'static str {
    match forecast.decision.verdict {
        Verdict::Now | Verdict::FollowUp | Verdict::Soon => "at once",
        Verdict::Sent => "sent",
        Verdict::Hold => "held",
        Verdict::Next => "next",
        Verdict::Later => "later",
        Verdict::Bypass | Verdict::LastCall => LAST_CALL,
    }
}

fn why(forecast: &Forecast) -> String {
    let mut why = reason(forecast.decision);
    let is_pending =
        matches!(forecast.decision.verdict, Verdict::Now | Verdict::Next | Verdict::Later);
    if forecast.may_be_held && is_pending {
        why += "; it would wait for a request in flight";
    }
    why
}

fn whole_seconds(time: Duration) -> Limit {
    Limit(Some(Duration::from_secs(time.as_secs())))
}

fn label(forecast: &Forecast) -> String {
    let ports: String = forecast.ports.iter().map(|port| format!(" :{port}")).collect();
    "  ".repeat(forecast.depth.min(12)) + &printable(&forecast.process.name) + &ports
}

pub fn text(status: &Status, awaiting_reader: usize) -> String {
    let everyone = status.services.iter().flat_map(|it| &it.processes);
    let width = everyone.map(|it| label(it).chars().count()).fold("PROCESS".len(), usize::max);
    let (state, uptime) = (status.readiness.word(), whole_seconds(status.uptime));
    let mut text = format!("lameduck is {state}, and has been up for {uptime}.\n");
    if awaiting_reader > 0 {
        let _ = writeln!(
            text,
            "It is waiting for a reader or a log file to take {awaiting_reader} bytes of the services' output."
        );
    }
    if status.has_proc {
        let _ = writeln!(text, "\n    PID  {:width$}  AT A STOP         WHY", "PROCESS");
    } else {
        text += "It cannot see the processes: there is no /proc, or too little memory.\n";
    }
    for service in &status.services {
        let _ = writeln!(text, "\n{}", heading(service));
        for forecast in &service.processes {
            let plan = match when(forecast) {
                LAST_CALL => "left alone".into(),
                when => format!("{} {when}", forecast.decision.signal),
            };
            let (pid, label, why) = (forecast.process.pid, label(forecast), why(forecast));
            let _ = writeln!(text, "{pid:>7}  {label:width$}  {plan:16}  {why}");
        }
    }
    text
}

fn heading(service: &ServiceStatus) -> String {
    let mut heading = service.spec.name.clone();
    if let Phase::Numbered(phase) = service.spec.phase {
        let _ = write!(heading, " (phase {phase})");
    }
    let needs = Vec::from_iter(service.waits_for.iter().map(|it| it.name.as_str())).join(", ");
    let facts = [
        Some(service.state.into()),
        (!needs.is_empty()).then(|| format!("needs {needs}")),
        service.is_suspended.then(|| "suspended".into()),
        service.uptime.map(|it| format!("up for {}", whole_seconds(it))),
        (service.restarts == 1).then(|| "restarted once".into()),
        (service.restarts > 1).then(|| format!("restarted {} times", service.restarts)),
        service.last_exit.map(|(status, since)| format!("{status}, {} ago", whole_seconds(since))),
        service.retry_in.map(|it| format!("next try in {}", Limit(Some(it)))),
        service.next_run.map(|it| format!("next run at {}", local_time(&service.spec, it))),
        service.check_failure.as_ref().map(|why| format!("its check fails: {why}")),
    ];
    printable(&format!("{heading}: {}", Vec::from_iter(facts.into_iter().flatten()).join(", ")))
}

/// In the zone of the service's schedule.
pub fn local_time(spec: &ServiceSpec, time: Timestamp) -> String {
    let zone = match &spec.schedule {
        Some(Schedule::Cron(cron)) => cron.zone.rules.clone(),
        _ => TimeZone::UTC,
    };
    format!("{:.0}", time.display_with_offset(zone.to_offset(time)))
}

pub fn json(status: &Status, awaiting_reader: usize) -> Value {
    let millis = |time: Duration| time.as_millis() as u64;
    let process = |it: &Forecast| {
        json!({
            "pid": it.process.pid.0,
            "parent": it.parent.0,
            "name": it.process.name,
            "ports": it.ports,
            "signal": it.decision.signal.to_string(),
            "when": when(it),
            "why": why(it),
        })
    };
    let service = |it: &ServiceStatus| {
        json!({
            "name": it.spec.name,
            "phase": it.spec.phase.number(),
            "state": it.state,
            "pid": it.pid.map(|it| it.0),
            "uptime_ms": it.uptime.map(millis),
            "restarts": it.restarts,
            "last_exit": it.last_exit.map(|it| it.0.code()),
            "last_exit_ms_ago": it.last_exit.map(|it| millis(it.1)),
            "retry_in_ms": it.retry_in.map(millis),
            "next_run": it.next_run.map(|time| local_time(&it.spec, time)),
            "check_failure": it.check_failure,
            "suspended": it.is_suspended,
            "needs": Vec::from_iter(it.waits_for.iter().map(|it| &it.name)),
            "processes": Vec::from_iter(it.processes.iter().map(process)),
        })
    };
    json!({
        "state": status.readiness.word(),
        "uptime_ms": millis(status.uptime),
        "output_bytes_waiting": awaiting_reader,
        "services": Vec::from_iter(status.services.iter().map(service)),
    })
}
