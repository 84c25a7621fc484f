//! `--explain`: the start order, the shutdown's timeline to scale, and the platforms' settings.

use crate::config::budget::StageLimit;
use crate::config::budget::{self, Budget, MARGIN, Stage};
use crate::config::schedule::Schedule;
use crate::config::{
    Argv, Check, Config, Graph, Options, Phase, ServiceId, ServiceSpec, ShutdownTimeout,
};
use crate::sys::program;
use crate::types::{Limit, printable, program_name};
use jiff::Timestamp;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

const BAR_WIDTH: usize = 40;
const FARGATE_MAX_SECONDS: u64 = 120;

pub fn explain(config: &Config) -> String {
    let budget = Budget::new(&config.options, &config.services);
    let platforms = match config.options.grace.or(budget.total()) {
        Some(total) => platforms(total),
        None => "\nA stage has no limit, so no platform setting covers this stop.\n".into(),
    };
    start_order(&config.services)
        + &timeline(config, &budget)
        + &platforms
        + &missing_programs(config)
}

fn missing_programs(Config { options, services }: &Config) -> String {
    let inherited_path = std::env::var_os("PATH");
    let mut lines = String::new();
    let mut look_for = |argv: &Argv, service: Option<&ServiceSpec>, purpose: &str| {
        let search_path = service.and_then(own_search_path).or(inherited_path.as_deref());
        let workdir = match service.and_then(|service| service.workdir.as_ref()) {
            Some(workdir) => &workdir.path,
            None => Path::new(""),
        };
        if argv.first().is_some_and(|name| !program::exists(name, search_path, workdir)) {
            let line = format!("\"{}\", for {purpose}", program_name(argv));
            let _ = writeln!(lines, "  {}", printable(&line));
        }
    };

    for service in services {
        look_for(&service.argv, Some(service), &service.title());
        for argv in service.checks().filter_map(Check::argv) {
            look_for(argv, Some(service), &format!("a check of {}", service.title()));
        }
    }
    if let Some(argv) = &options.pre_stop {
        look_for(argv, None, "--pre-stop");
    }
    if let Some(argv) = &options.post_stop {
        look_for(argv, None, "--post-stop");
    }

    if lines.is_empty() { lines } else { format!("\nNot found here:\n\n{lines}") }
}

fn own_search_path(service: &ServiceSpec) -> Option<&OsStr> {
    let (_, search_path) = service.env.iter().rfind(|(name, _)| name == "PATH")?;
    Some(search_path)
}

fn look_up<'a>(services: &'a [ServiceSpec], ids: &[ServiceId]) -> Vec<&'a ServiceSpec> {
    ids.iter().map(|&ServiceId(index)| &services[index as usize]).collect()
}

fn start_order(services: &[ServiceSpec]) -> String {
    if services.iter().all(ServiceSpec::is_command) {
        return String::new();
    }
    let mut text = String::from("Start, each phase once the one before is ready:\n\n");
    for (rank, ids) in Graph::of(services).ranks() {
        let names = Vec::from_iter(look_up(services, &ids).into_iter().map(describe)).join(", ");
        let _ = match rank.phase {
            Phase::Numbered(number) if rank.depth == 0 => {
                writeln!(text, "  {:<16} {names}", format!("phase {number}"))
            }
            Phase::Numbered(_) => writeln!(text, "  {:<16} {names}", "  then"),
            Phase::Command => writeln!(text, "  {:<16} the command", "last"),
        };
    }
    text + "\n"
}

fn describe(service: &ServiceSpec) -> String {
    let mut notes: Vec<String> = Vec::new();
    if service.is_step() {
        notes.push("once".into());
    }
    if !service.after.is_empty() {
        notes.push(format!("after {}", service.after.join(" and ")));
    }
    if !service.autostart {
        notes.push("only on request".into());
    }
    if !service.is_essential && service.schedule.is_none() {
        notes.push("not essential".into());
    }
    if let Some(note) = next_run(service) {
        notes.push(note);
    }

    if notes.is_empty() {
        printable(&service.name)
    } else {
        printable(&format!("{} ({})", service.name, notes.join("; ")))
    }
}

fn next_run(service: &ServiceSpec) -> Option<String> {
    let schedule = service.schedule.as_ref()?;
    match schedule {
        Schedule::Every(interval) => {
            Some(format!("{schedule}, next run {} after its start", Limit(Some(*interval))))
        }
        Schedule::Cron(cron) => {
            let now = Timestamp::try_from(SystemTime::now()).ok()?;
            let next = cron.next_after(now)?;
            Some(format!("{schedule}, next run at {}", service.local_time(next.timestamp())))
        }
    }
}

fn timeline(config: &Config, budget: &Budget) -> String {
    let signals = Vec::from_iter(config.options.stop_on.iter().map(|signal| signal.to_string()));
    let heading = if signals.is_empty() {
        "No signal requests a stop. The stages at their longest:\n\n".into()
    } else {
        format!("Stop, on {}. Readiness fails, then at the longest:\n\n", signals.join(" or "))
    };
    let limited: Duration = budget.stages.iter().filter_map(|stage| stage.limit).sum();
    let span = config.options.grace.unwrap_or(limited + MARGIN);
    let mut chart = Chart { text: heading, span, elapsed: Duration::ZERO };

    // Each stop stage is for one rank, from the highest down.
    let mut ranks = Graph::of(&config.services).ranks().into_values().rev();
    let mut previous_stage = None;
    for &StageLimit { stage, limit } in &budget.stages {
        let ids = if matches!(stage, Stage::Stop(_)) {
            ranks.next().unwrap_or_default()
        } else {
            Vec::new()
        };
        let services = look_up(&config.services, &ids);
        let title = if previous_stage == Some(stage) { "  then".into() } else { stage.title() };
        let remarks = remark(&services) + &remark_on_holds(&config.options, &services);
        chart.add_row(&title, limit, "#", &remarks);
        previous_stage = Some(stage);
    }
    chart.add_row("margin", Some(MARGIN), ".", "");
    chart.text
}

/// Rows of bars, each of which starts where the one above it ends.
struct Chart {
    text: String,
    /// The time that the full width stands for.
    span: Duration,
    elapsed: Duration,
}

impl Chart {
    fn column(&self) -> usize {
        (self.elapsed.div_duration_f64(self.span) * BAR_WIDTH as f64).round() as usize
    }

    fn add_row(&mut self, title: &str, limit: Option<Duration>, mark: &str, remark: &str) {
        let start = self.column().min(BAR_WIDTH - 1);
        self.elapsed += limit.unwrap_or_default();
        let marks = match limit {
            Some(_) => mark.repeat(self.column().clamp(start + 1, BAR_WIDTH) - start),
            None => ">".repeat(BAR_WIDTH - start),
        };
        let bar = " ".repeat(start) + &marks;
        let _ = writeln!(self.text, "  {title:<16} |{bar:BAR_WIDTH$}| {}{remark}", Limit(limit));
    }
}

/// Who is sent what, for the stages that send the stop signal.
fn remark(services: &[&ServiceSpec]) -> String {
    let mut remark = String::new();
    for service in services {
        remark += &match (service.is_command(), service.stop_signal) {
            (true, None) => String::new(),
            (true, Some(signal)) => format!(", from {signal}"),
            (false, None) => format!(", its stop signal to {}", printable(&service.name)),
            (false, Some(signal)) => format!(", {signal} to {}", printable(&service.name)),
        };
    }
    if services.iter().any(|service| service.shutdown_timeout == ShutdownTimeout::Shared) {
        remark += ", and any time left over";
    }
    remark
}

/// Why a stage is longer than the timeout that was written.
fn remark_on_holds(options: &Options, services: &[&ServiceSpec]) -> String {
    match services.iter().map(|service| budget::time_for_holds(options, service)).max() {
        None | Some(Duration::ZERO) => String::new(),
        longest => format!(", including up to {} for a held signal", Limit(longest)),
    }
}

fn platforms(total: Duration) -> String {
    let seconds = total.as_secs() + u64::from(total.subsec_nanos() > 0);
    let fargate = if seconds > FARGATE_MAX_SECONDS { " (over Fargate's limit of 120)" } else { "" };
    format!(
        "\nThe platform must allow {}:\n\n  \
         Kubernetes  terminationGracePeriodSeconds: {seconds}\n  \
         Docker      docker run --stop-timeout {seconds}\n  \
         Compose     stop_grace_period: {seconds}s\n  \
         ECS         \"stopTimeout\": {seconds}{fargate}\n  \
         systemd     TimeoutStopSec={seconds}, with KillMode=mixed\n",
        Limit(Some(total)),
    )
}
