//! `--explain`: the start order, the shutdown's timeline to scale, and the platforms' settings.

use crate::config::budget::{self, Budget, MARGIN, Stage};
use crate::config::schedule::Schedule;
use crate::config::{Argv, Check, Config, Graph, Options, Phase, ServiceSpec, ShutdownTimeout};
use crate::sys::program;
use crate::types::{Limit, printable, program_name};
use jiff::Timestamp;
use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

const BAR_WIDTH: usize = 40;
const FARGATE_MAX_SECONDS: u64 = 120;

pub fn explain(config: &Config) -> String {
    let budget = Budget::new(&config.options, &config.services);
    let platforms = config.options.grace.or(budget.total()).map_or(
        "\nA stage has no limit, so no platform setting covers this stop.\n".into(),
        platforms,
    );
    start_order(&config.services)
        + &timeline(config, &budget)
        + &platforms
        + &missing_programs(config)
}

fn missing_programs(Config { options, services }: &Config) -> String {
    let (inherited_path, mut lines) = (std::env::var_os("PATH"), String::new());
    let mut look_for = |argv: &Argv, service: Option<&ServiceSpec>, purpose: &str| {
        let own_path = service.and_then(|it| it.env.iter().rfind(|variable| variable.0 == "PATH"));
        let search_path = own_path.map(|it| &*it.1).or(inherited_path.as_deref());
        let workdir =
            service.and_then(|it| it.workdir.as_ref()).map_or(Path::new(""), |it| &it.path);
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
    for (hook, flag) in [(&options.pre_stop, "--pre-stop"), (&options.post_stop, "--post-stop")] {
        hook.iter().for_each(|argv| look_for(argv, None, flag));
    }
    if lines.is_empty() { lines } else { format!("\nNot found here:\n\n{lines}") }
}

fn start_order(services: &[ServiceSpec]) -> String {
    if services.iter().all(ServiceSpec::is_command) {
        return String::new();
    }
    let mut text = String::from("Start, each phase once the one before is ready:\n\n");
    for (rank, ids) in Graph::of(services).ranks() {
        let names =
            Vec::from_iter(ids.iter().map(|it| describe(&services[it.0 as usize]))).join(", ");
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
    let next_run = |schedule: &Schedule| match schedule {
        Schedule::Every(interval) => {
            Some(format!("{schedule}, next run {} after its start", Limit(Some(*interval))))
        }
        Schedule::Cron(cron) => {
            let next = cron.next_after(Timestamp::try_from(SystemTime::now()).ok()?)?;
            Some(format!("{schedule}, next run at {}", service.local_time(next.timestamp())))
        }
    };
    let notes = [
        service.is_step().then(|| "once".into()),
        (!service.after.is_empty()).then(|| format!("after {}", service.after.join(" and "))),
        (!service.autostart).then(|| "only on request".into()),
        (!service.is_essential && service.schedule.is_none()).then(|| "not essential".into()),
        service.schedule.as_ref().and_then(next_run),
    ];
    let notes = Vec::from_iter(notes.into_iter().flatten()).join("; ");
    printable(&if notes.is_empty() {
        service.name.clone()
    } else {
        format!("{} ({notes})", service.name)
    })
}

fn timeline(config: &Config, budget: &Budget) -> String {
    let signals = Vec::from_iter(config.options.stop_on.iter().map(|it| it.to_string()));
    let mut text = match signals.join(" or ").as_str() {
        "" => "No signal requests a stop. The stages at their longest:\n\n".into(),
        signals => format!("Stop, on {signals}. Readiness fails, then at the longest:\n\n"),
    };
    let limited: Duration = budget.stages.iter().filter_map(|it| it.1).sum();
    let span = config.options.grace.unwrap_or(limited + MARGIN);
    let column = |time: Duration| (time.div_duration_f64(span) * BAR_WIDTH as f64).round() as usize;
    let mut elapsed = Duration::ZERO;
    let mut row = |title: &str, limit: Option<Duration>, mark: &str, remark: &str| {
        let start = column(elapsed).min(BAR_WIDTH - 1);
        elapsed += limit.unwrap_or_default();
        let marks = match limit {
            Some(_) => mark.repeat(column(elapsed).clamp(start + 1, BAR_WIDTH) - start),
            None => ">".repeat(BAR_WIDTH - start),
        };
        let bar = " ".repeat(start) + &marks;
        let _ = writeln!(text, "  {title:<16} |{bar:BAR_WIDTH$}| {}{remark}", Limit(limit));
    };
    let mut ranks = Graph::of(&config.services).ranks().into_values().rev();
    for (index, &(stage, limit)) in budget.stages.iter().enumerate() {
        let ids =
            matches!(stage, Stage::Stop(_)).then(|| ranks.next()).flatten().unwrap_or_default();
        let is_same_phase = budget.stages[..index].last().is_some_and(|it| it.0 == stage);
        let title = if is_same_phase { "  then".into() } else { stage.title() };
        let services = Vec::from_iter(ids.iter().map(|it| &config.services[it.0 as usize]));
        let remarks = remark(&services) + &remark_on_holds(&config.options, &services);
        row(&title, limit, "#", &remarks);
    }
    row("margin", Some(MARGIN), ".", "");
    text
}

/// Who is sent what, for the stages that send the stop signal.
fn remark(services: &[&ServiceSpec]) -> String {
    let services = || services.iter().copied();
    let each = services().map(|it| match (it.is_command(), it.stop_signal) {
        (true, None) => String::new(),
        (true, Some(signal)) => format!(", from {signal}"),
        (false, None) => format!(", its stop signal to {}", printable(&it.name)),
        (false, Some(signal)) => format!(", {signal} to {}", printable(&it.name)),
    });
    let is_shared = |it: &ServiceSpec| it.shutdown_timeout == ShutdownTimeout::Shared;
    each.chain(services().any(is_shared).then(|| ", and any time left over".into())).collect()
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
