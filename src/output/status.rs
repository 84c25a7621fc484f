//! `--status`, in words and in JSON.

use crate::control::status::{ProcessStatus, ServiceStatus, Status, When};
use crate::types::{Limit, printable};
use serde_json::{Value, json};
use std::fmt::Write;
use std::time::Duration;

fn when_word(when: When) -> &'static str {
    match when {
        When::AtOnce => "at once",
        When::Sent => "sent",
        When::Held => "held",
        When::Next => "next",
        When::Later => "later",
        When::LastCall => "last call",
    }
}

fn why(process: &ProcessStatus) -> String {
    let hold = if process.may_be_held { "; it would wait for a request in flight" } else { "" };
    format!("{}{hold}", process.why)
}

fn whole_seconds(time: Duration) -> Limit {
    Limit(Some(Duration::from_secs(time.as_secs())))
}

fn label(process: &ProcessStatus) -> String {
    let ports: String = process.ports.iter().map(|port| format!(" :{port}")).collect();
    "  ".repeat(process.depth.min(12)) + &printable(&process.name) + &ports
}

pub fn text(status: &Status) -> String {
    let processes = status.services.iter().flat_map(|service| &service.processes);
    let width =
        processes.map(|process| label(process).chars().count()).fold("PROCESS".len(), usize::max);
    let mut text = format!(
        "lameduck is {}, and has been up for {}.\n",
        status.readiness.word(),
        whole_seconds(status.uptime)
    );
    if status.output_bytes_waiting > 0 {
        let _ = writeln!(
            text,
            "It is waiting for a reader or a log file to take {} bytes of the services' output.",
            status.output_bytes_waiting
        );
    }
    if status.has_proc {
        let _ = writeln!(text, "\n    PID  {:width$}  AT A STOP         WHY", "PROCESS");
    } else {
        text += "It cannot see the processes: there is no /proc, or too little memory.\n";
    }
    for service in &status.services {
        let _ = writeln!(text, "\n{}", heading(service));
        for process in &service.processes {
            let plan = match process.when {
                When::LastCall => "left alone".into(),
                when => format!("{} {}", process.signal, when_word(when)),
            };
            let _ = writeln!(
                text,
                "{:>7}  {:width$}  {plan:16}  {}",
                process.pid,
                label(process),
                why(process)
            );
        }
    }
    text
}

fn heading(service: &ServiceStatus) -> String {
    let mut heading = service.name.clone();
    if let Some(phase) = service.phase {
        let _ = write!(heading, " (phase {phase})");
    }
    let facts = [
        Some(service.state.word().into()),
        (!service.needs.is_empty()).then(|| format!("needs {}", service.needs.join(", "))),
        service.is_suspended.then(|| "suspended".into()),
        service.uptime.map(|uptime| format!("up for {}", whole_seconds(uptime))),
        (service.restarts == 1).then(|| "restarted once".into()),
        (service.restarts > 1).then(|| format!("restarted {} times", service.restarts)),
        service.last_exit.map(|exit| format!("{}, {} ago", exit.status, whole_seconds(exit.ago))),
        service.retry_in.map(|pause| format!("next try in {}", Limit(Some(pause)))),
        service.next_run.as_ref().map(|time| format!("next run at {time}")),
        service.check_failure.as_ref().map(|why| format!("its check fails: {why}")),
    ];
    printable(&format!("{heading}: {}", Vec::from_iter(facts.into_iter().flatten()).join(", ")))
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

pub fn json(status: &Status) -> Value {
    json!({
        "state": status.readiness.word(),
        "uptime_ms": millis(status.uptime),
        "output_bytes_waiting": status.output_bytes_waiting,
        "services": Vec::from_iter(status.services.iter().map(service_json)),
    })
}

fn service_json(service: &ServiceStatus) -> Value {
    json!({
        "name": service.name,
        "phase": service.phase,
        "state": service.state.word(),
        "pid": service.pid,
        "uptime_ms": service.uptime.map(millis),
        "restarts": service.restarts,
        "last_exit": service.last_exit.map(|exit| exit.status.code()),
        "last_exit_ms_ago": service.last_exit.map(|exit| millis(exit.ago)),
        "retry_in_ms": service.retry_in.map(millis),
        "next_run": service.next_run,
        "check_failure": service.check_failure,
        "suspended": service.is_suspended,
        "needs": service.needs,
        "processes": Vec::from_iter(service.processes.iter().map(process_json)),
    })
}

fn process_json(process: &ProcessStatus) -> Value {
    json!({
        "pid": process.pid,
        "parent": process.parent,
        "name": process.name,
        "ports": process.ports,
        "signal": process.signal.to_string(),
        "when": when_word(process.when),
        "why": why(process),
    })
}
