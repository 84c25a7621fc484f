//! `--explain`: the start order, the stop's timeline to scale, and the platforms' settings.

use crate::config::budget;
use crate::config::budget::{MARGIN, Stage};
use crate::config::{Argv, Check, Config, Phase, ServiceSpec, ShutdownTimeout};
use crate::sys::program;
use crate::types::signal::Signal;
use crate::types::text::{Limit, printable, program_name};
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

const BAR_WIDTH: u64 = 40;
const FARGATE_LONGEST_SECONDS: u64 = 120;

pub fn explain(config: &Config) -> String {
    let mut text = String::new();
    if config.services[0].phase != Phase::Command {
        start_order(config, &mut text);
    }
    let steps = budget::steps(config);
    timeline(config, &steps, &mut text);
    match config.grace.or(budget::total(&steps)) {
        Some(total) => platforms(total, &mut text),
        None => text += "\nA step has no limit, so no platform setting covers this stop.\n",
    }
    missing_programs(config, &mut text);
    text
}

fn missing_programs(config: &Config, text: &mut String) {
    let (inherited_path, mut heading) = (std::env::var_os("PATH"), "\nNot found here:\n\n");
    let mut look_for = |words: &Argv, service: Option<&ServiceSpec>, user: &str| {
        let own_path = service.and_then(|it| it.env.iter().rfind(|variable| variable.0 == "PATH"));
        let search_path = own_path.map(|it| &*it.1).or(inherited_path.as_deref());
        let workdir = service
            .and_then(|it| it.workdir.as_deref())
            .unwrap_or(Path::new(""));
        if words
            .first()
            .is_some_and(|name| !program::exists(name, search_path, workdir))
        {
            let line = printable(&format!("\"{}\", for {user}", program_name(words)));
            let _ = writeln!(text, "{}  {line}", std::mem::take(&mut heading));
        }
    };
    for service in &config.services {
        look_for(&service.argv, Some(service), &service.title());
        for check in service.checks() {
            if let Check::Exec(words) = check {
                look_for(
                    words,
                    Some(service),
                    &format!("a check of {}", service.title()),
                );
            }
        }
    }
    for (words, hook) in [
        (&config.pre_stop, "--pre-stop"),
        (&config.post_stop, "--post-stop"),
    ] {
        words.iter().for_each(|words| look_for(words, None, hook));
    }
}

fn start_order(config: &Config, text: &mut String) {
    *text += "Start, each phase once the one before is ready:\n\n";
    for phase in config.phases() {
        let name = |service: &ServiceSpec| {
            printable(&service.name) + if service.is_step() { " (once)" } else { "" }
        };
        let (label, names): (String, Vec<String>) = match phase[0].phase {
            Phase::Numbered(number) => {
                (format!("phase {number}"), phase.iter().map(name).collect())
            }
            Phase::Command => ("last".into(), vec!["the command".into()]),
        };
        let _ = writeln!(text, "  {label:<16} {}", names.join(", "));
    }
    text.push('\n');
}

fn timeline(config: &Config, steps: &[budget::StageLimit], text: &mut String) {
    let requests: Vec<String> = config
        .stop_on
        .iter()
        .map(|signal| signal.to_string())
        .collect();
    let _ = match requests.is_empty() {
        true => writeln!(
            text,
            "No signal requests a stop. The steps at their longest:\n"
        ),
        false => writeln!(
            text,
            "Stop, on {}. Readiness fails, then at the longest:\n",
            requests.join(" or ")
        ),
    };
    let limited: Duration = steps.iter().filter_map(|stage| stage.1).sum();
    let span = config.grace.unwrap_or(limited + MARGIN).as_millis() as u64;
    let column = |time: Duration| (time.as_millis() as u64 * BAR_WIDTH + span / 2) / span;
    let mut elapsed = Duration::ZERO;
    let rows = steps
        .iter()
        .map(|&(stage, limit)| (stage.title(), limit, '#', remark(config, stage)));
    for (title, limit, ink, remark) in
        rows.chain([("margin".into(), Some(MARGIN), '.', String::new())])
    {
        let start = column(elapsed).min(BAR_WIDTH - 1);
        elapsed += limit.unwrap_or_default();
        let (end, ink) = match limit {
            Some(_) => (column(elapsed).max(start + 1), ink),
            None => (BAR_WIDTH, '>'),
        };
        let cell = |index: u64| {
            if (start..end).contains(&index) {
                ink
            } else {
                ' '
            }
        };
        let bar: String = (0..BAR_WIDTH).map(cell).collect();
        let _ = writeln!(text, "  {title:<16} |{bar}| {}{remark}", Limit(limit));
    }
}

/// Who is sent what, for the steps that send the stop signal.
fn remark(config: &Config, stage: Stage) -> String {
    let (mut remark, mut is_open) = (String::new(), false);
    for service in config
        .services
        .iter()
        .filter(|service| stage == Stage::Stop(service.phase))
    {
        let signal = service.stop_signal.as_ref().map(Signal::to_string);
        let _ = match (service.phase, signal) {
            (Phase::Command, None) => Ok(()),
            (Phase::Command, Some(signal)) => write!(remark, ", from {signal}"),
            (_, signal) => write!(
                remark,
                ", {} to {}",
                signal.unwrap_or("its stop signal".into()),
                printable(&service.name)
            ),
        };
        is_open |= service.shutdown_timeout == ShutdownTimeout::RestOfGrace;
    }
    remark
        + if is_open {
            ", and any time left over"
        } else {
            ""
        }
}

fn platforms(total: Duration, text: &mut String) {
    let seconds = total.as_secs() + u64::from(total.subsec_nanos() > 0);
    let fargate = match seconds > FARGATE_LONGEST_SECONDS {
        true => " (over Fargate's limit of 120)",
        false => "",
    };
    let _ = write!(
        text,
        "\nThe platform must allow {}:\n\n  \
         Kubernetes  terminationGracePeriodSeconds: {seconds}\n  \
         Docker      docker run --stop-timeout {seconds}\n  \
         Compose     stop_grace_period: {seconds}s\n  \
         ECS         \"stopTimeout\": {seconds}{fargate}\n  \
         systemd     TimeoutStopSec={seconds}, with KillMode=mixed\n",
        Limit(Some(total)),
    );
}
