//! `--status`, in words and in JSON.

mod notes;
mod overview;

pub use notes::note;

use crate::control::status::{ProcessStatus, Readiness, ServiceStatus, Status, When};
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
    let table = if status.lists_processes {
        process_table(status)
    } else {
        format!("\n{}", overview::table(status))
    };
    summary(status) + &table
}

fn summary(status: &Status) -> String {
    let mut text = format!(
        "lameduck is {}, and has been up for {}.",
        status.readiness.word(),
        whole_seconds(status.uptime)
    );
    // A status that lists processes may be of only some services.
    if !status.lists_processes && status.readiness != Readiness::Starting {
        match status.services.iter().filter(|service| service.is_at_fault).count() {
            0 => {}
            1 => text += " 1 service is down.",
            count => text += &format!(" {count} services are down."),
        }
    }
    text.push('\n');

    if status.output_bytes_waiting > 0 {
        let _ = writeln!(
            text,
            "It is waiting for a reader or a log file to take {} bytes of the services' output.",
            status.output_bytes_waiting
        );
    }
    text
}

fn process_table(status: &Status) -> String {
    let processes = status.services.iter().flat_map(|service| &service.processes);
    let label_widths = processes.map(|process| label(process).chars().count());
    let width = label_widths.fold("PROCESS".len(), usize::max);

    let mut text = String::new();
    if status.has_proc {
        let _ = writeln!(text, "\n    PID  {:width$}  AT A STOP         WHY", "PROCESS");
    } else {
        text += "It cannot see the processes: there is no /proc, or too little memory.\n";
    }
    for service in &status.services {
        let _ = writeln!(text, "\n{}", heading(service, status.has_phases));
        for process in &service.processes {
            let plan = if process.when == When::LastCall {
                "left alone".into()
            } else {
                format!("{} {}", process.signal, when_word(process.when))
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

fn heading(service: &ServiceStatus, has_phases: bool) -> String {
    let mut heading = service.name.clone();
    match service.phase {
        Some(phase) if has_phases => heading += &format!(" (phase {phase})"),
        _ => {}
    }
    let _ = write!(heading, ": {}", service.state.word());
    if let Some(uptime) = service.uptime {
        let _ = write!(heading, ", up for {}", whole_seconds(uptime));
    }
    match service.crashes {
        0 => {}
        1 => heading += ", 1 crash so far",
        count => heading += &format!(", {count} crashes so far"),
    }
    let note = note(service);
    if !note.is_empty() {
        let _ = write!(heading, "; {note}");
    }
    printable(&heading)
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
        "crashes": service.crashes,
        "healthy": !service.is_at_fault,
        "note": note(service),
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
