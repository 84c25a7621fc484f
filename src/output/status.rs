//! The replies to control clients, in words.

use super::{json_line, reason};
use crate::config::{Phase, ServiceSpec};
use crate::control::protocol::ReplyText;
use crate::engine::{Forecast, Reply, ServiceStatus, Status, Verdict};
use crate::types::{Limit, printable};
use serde_json::{Value, json};
use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

const LAST_CALL: &str = "last call";

pub fn reply_text(reply: &Reply) -> ReplyText {
    let each = |specs: &[Rc<ServiceSpec>], done: &str| {
        let line = |spec: &Rc<ServiceSpec>| printable(&format!("{done} {}", spec.title())) + "\n";
        specs.iter().map(line).collect()
    };
    match reply {
        Reply::Status { status, as_json: true } => Ok(json_line(&json(status)) + "\n"),
        Reply::Status { status, .. } => Ok(text(status)),
        Reply::Restarted(specs) => Ok(each(specs, "restarted")),
        Reply::Signalled(specs, signal) => Ok(each(specs, &format!("sent {signal} to"))),
        Reply::Refused(spec, why) => Err(printable(&format!("{} {why}", spec.title()))),
        Reply::Unknown(name, specs) => {
            let names = Vec::from_iter(specs.iter().map(|it| it.name.as_str())).join(", ");
            Err(printable(&format!("no service is named \"{name}\"; there are: {names}")))
        }
    }
}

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

fn text(status: &Status) -> String {
    let everyone = status.services.iter().flat_map(|it| &it.processes);
    let width = everyone.map(|it| label(it).chars().count()).fold("PROCESS".len(), usize::max);
    let (state, uptime) = (status.readiness.word(), whole_seconds(status.uptime));
    let mut text = format!("lameduck is {state}, and has been up for {uptime}.\n");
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

fn heading(ServiceStatus { spec, summary, .. }: &ServiceStatus) -> String {
    let mut heading = printable(&spec.name);
    if let Phase::Numbered(phase) = spec.phase {
        let _ = write!(heading, " (phase {phase})");
    }
    let _ = write!(heading, ": {}", summary.state);
    if let Some(uptime) = summary.uptime {
        let _ = write!(heading, ", up for {}", whole_seconds(uptime));
    }
    match summary.restarts {
        0 => heading,
        1 => heading + ", restarted once",
        count => format!("{heading}, restarted {count} times"),
    }
}

fn json(status: &Status) -> Value {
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
            "state": it.summary.state,
            "uptime_ms": it.summary.uptime.map(|it| it.as_millis() as u64),
            "restarts": it.summary.restarts,
            "processes": Vec::from_iter(it.processes.iter().map(process)),
        })
    };
    json!({
        "state": status.readiness.word(),
        "uptime_ms": status.uptime.as_millis() as u64,
        "services": Vec::from_iter(status.services.iter().map(service)),
    })
}
