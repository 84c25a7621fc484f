//! The answers to `--status`, `--restart` and `--signal`.

use super::json_line;
use super::reasons::{reason, reason_with_program};
use crate::config::{Config, Phase, ServiceId, ServiceSpec};
use crate::engine::{Condition, Decision, Forecast, Reply, Status, Why};
use crate::types::text::{Limit, printable};
use serde::Serialize;
use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

/// What the client is to print, or its error.
pub fn words(config: &Config, answer: &Reply) -> Result<String, String> {
    let each = |ids: &Range<ServiceId>, done: &str| {
        let line = |service: &ServiceSpec| printable(&format!("{done} {}", service.title())) + "\n";
        config.services[ids.clone()].iter().map(line).collect()
    };
    match answer {
        Reply::Status {
            status,
            as_json: true,
        } => Ok(json(config, status) + "\n"),
        Reply::Status { status, .. } => Ok(text(config, status)),
        Reply::Restarted(ids) => Ok(each(ids, "restarted")),
        Reply::Signalled(ids, signal) => Ok(each(ids, &format!("sent {signal} to"))),
        Reply::Refused(id, why) => Err(printable(&format!(
            "{} {why}",
            config.services[*id].title()
        ))),
        Reply::Unknown(name) => {
            let names: Vec<&str> = config.services.iter().map(|it| it.name.as_str()).collect();
            Err(printable(&format!(
                "no service is named \"{name}\"; there are: {}",
                names.join(", ")
            )))
        }
    }
}

/// When a stop would signal it.
fn when(decision: Decision) -> &'static str {
    match decision.why {
        Why::AlreadyAsked => "sent",
        Why::Held => "held",
        why if why.is_asking() => "at once",
        Why::NextAfterShell => "next",
        Why::Needed | Why::MayHaveBeenTold | Why::Reader => "later",
        _ => "last call",
    }
}

fn why(forecast: &Forecast) -> String {
    let words = match when(forecast.decision) {
        "last call" => reason(forecast.decision.why).into(),
        _ => reason_with_program(forecast.decision),
    };
    let is_news =
        forecast.may_be_held && !["held", "last call", "sent"].contains(&when(forecast.decision));
    words
        + if is_news {
            "; it would wait for a request in flight"
        } else {
            ""
        }
}

fn whole_seconds(time: Duration) -> Limit {
    Limit(Some(Duration::from_secs(time.as_secs())))
}

fn text(config: &Config, status: &Status) -> String {
    let label = |it: &Forecast| {
        let ports: String = it.ports.iter().map(|port| format!(" :{port}")).collect();
        format!(
            "{}{}{ports}",
            "  ".repeat(it.depth.min(12)),
            printable(&it.process.name)
        )
    };
    let everyone = status.services.iter().flat_map(|service| &service.1);
    let width = everyone
        .map(|it| label(it).chars().count())
        .fold("PROCESS".len(), usize::max);
    let mut text = format!(
        "lameduck is {}, and has been up for {}.\n",
        status.readiness.word(),
        whole_seconds(status.uptime)
    );
    if status.is_blind {
        text += "There is no /proc, so it cannot see the processes.\n";
    } else {
        let _ = writeln!(
            text,
            "\n    PID  {:width$}  {:16}  WHY",
            "PROCESS", "AT A STOP"
        );
    }
    for (service, (condition, forecasts)) in config.services.iter().zip(&status.services) {
        let _ = writeln!(text, "\n{}", heading(service, condition));
        for forecast in forecasts {
            let fate = match when(forecast.decision) {
                "last call" => "left alone".into(),
                when => format!("{} {when}", forecast.decision.signal),
            };
            let _ = writeln!(
                text,
                "{:>7}  {:width$}  {fate:16}  {}",
                forecast.process.pid.0,
                label(forecast),
                why(forecast)
            );
        }
    }
    text
}

fn heading(service: &ServiceSpec, condition: &Condition) -> String {
    let mut heading = printable(service.name.as_str());
    if let Phase::Numbered(phase) = service.phase {
        let _ = write!(heading, " (phase {phase})");
    }
    let _ = write!(heading, ": {}", condition.word);
    if let Some(uptime) = condition.uptime {
        let _ = write!(heading, ", up for {}", whole_seconds(uptime));
    }
    let _ = match condition.restarts {
        0 => Ok(()),
        1 => write!(heading, ", restarted once"),
        count => write!(heading, ", restarted {count} times"),
    };
    heading
}

#[derive(Serialize)]
struct Json<'a> {
    state: &'a str,
    uptime_ms: u64,
    services: Vec<JsonService<'a>>,
}

#[derive(Serialize)]
struct JsonService<'a> {
    name: &'a str,
    phase: Option<i64>,
    state: &'a str,
    uptime_ms: Option<u64>,
    restarts: u64,
    processes: Vec<JsonProcess<'a>>,
}

#[derive(Serialize)]
struct JsonProcess<'a> {
    pid: i32,
    parent: i32,
    name: &'a str,
    ports: Vec<u64>,
    signal: String,
    when: &'a str,
    why: String,
}

fn json(config: &Config, status: &Status) -> String {
    let mut services = Vec::new();
    for (service, (condition, forecasts)) in config.services.iter().zip(&status.services) {
        let processes = forecasts.iter().map(|forecast| JsonProcess {
            pid: forecast.process.pid.0,
            parent: forecast.parent.0,
            name: &forecast.process.name,
            ports: forecast.ports.iter().map(|&port| port.into()).collect(),
            signal: forecast.decision.signal.to_string(),
            when: when(forecast.decision),
            why: why(forecast),
        });
        services.push(JsonService {
            name: service.name.as_str(),
            phase: match service.phase {
                Phase::Numbered(phase) => Some(phase),
                Phase::Command => None,
            },
            state: condition.word,
            uptime_ms: condition.uptime.map(|it| it.as_millis() as u64),
            restarts: condition.restarts.into(),
            processes: processes.collect(),
        });
    }
    json_line(&Json {
        state: status.readiness.word(),
        uptime_ms: status.uptime.as_millis() as u64,
        services,
    })
}
