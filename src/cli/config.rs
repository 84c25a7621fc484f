//! From the parsed options to a checked [`Config`].

use super::args::Args;
use crate::config::load::Files;
use crate::config::{
    Config, DEFAULT_DRAIN_TIMEOUT, Faults, Options, PlatformLimit, ServiceSpec, ShutdownTimeout,
    SignalDefaults, Strategy, TerminalUse, TimeLimit, conflicts, load, platform,
};
use crate::sys::{self, terminal::Terminal};
use crate::types::{Pid, Signal};

/// `services` are the services that were read from the files.
pub fn build(args: Args, services: Vec<ServiceSpec>) -> Result<Config, Faults> {
    let defaults = Options::default();
    let default_stop_on = match args.stop.stop_signal {
        None | Some(Signal::KILL) => defaults.stop_on,
        // At a terminal, WINCH means that the window was resized.
        Some(Signal::WINCH) if Terminal::find().is_some() => defaults.stop_on,
        Some(signal) => defaults.stop_on.with(signal),
    };
    let services = with_command(&args, services)?;
    let signal_defaults = SignalDefaults {
        stop_on: match args.stop.stop_on {
            Some(_) => None,
            None => Some(default_stop_on),
        },
        second_signal: match args.stop.second_signal {
            Some(_) => None,
            None => Some(platform::second_signal()),
        },
    };
    let is_limit_given = args.common.grace.is_some() || args.stop.shutdown_timeout.is_some();

    let options = Options {
        signal_policy: defaults.signal_policy,
        cut_off_policy: defaults.cut_off_policy,
        logs_lifecycle: defaults.logs_lifecycle,
        strategy: strategy(&args)?,
        terminal: terminal_use(&args),
        files: args.common.config,
        format: defaults.format,
        stop_on: args.stop.stop_on.unwrap_or(default_stop_on),
        stops_on_programs_signals: args.stop.stop_on.is_none(),
        rewrites: args.other.rewrite.concat(),
        second_signal: args.stop.second_signal.unwrap_or(defaults.second_signal),
        signal_defaults,
        pre_stop: args.hooks.pre_stop,
        pre_stop_delay: args.common.pre_stop_delay.unwrap_or(defaults.pre_stop_delay),
        drain_ports: args.ready.drain_port.concat(),
        drain_timeout: args.ready.drain_timeout.map_or(DEFAULT_DRAIN_TIMEOUT, TimeLimit::given),
        post_stop: args.hooks.post_stop,
        hook_timeout: args.hooks.hook_timeout.map_or(defaults.hook_timeout, TimeLimit::given),
        grace: args.common.grace,
        platform_limit: if is_limit_given { PlatformLimit::Known } else { platform::limit() },
        short_platform_limit: platform::short_limit(),
        user: args.common.user,
        batch: args.stop.batch,
        ready_interval: args.ready.ready_interval.unwrap_or(defaults.ready_interval),
        health_listen: args.common.health_listen,
        ready_file: args.ready.ready_file,
        report: args.output.report,
        parent_death_signal: args.other.parent_death_signal,
        warn_on_reap: args.other.warn_on_reap,
        log_format: args.output.log_format.unwrap_or_default(),
        is_under_systemd: platform::is_systemds_main_process(),
        notify_socket: platform::notify_socket(),
    };

    let config = Config::new(options, services);
    conflicts::check(&config)?;
    Ok(config)
}

pub fn read_files(args: &Args) -> Result<Files, Faults> {
    let has_command = !args.command.is_empty();
    let has_files = !args.common.config.is_empty();
    if args.other.pause && (has_command || has_files) {
        return Err("--pause runs nothing, so it takes no command and no --config".into());
    }
    if !has_command && !has_files && !args.other.pause && !args.output.explain {
        return Err(
            "no command to run; try lameduck -- COMMAND [ARG]..., or lameduck --help".into()
        );
    }
    load::files(&args.common.config, args.common.user.as_ref(), None)
}

/// The services of the files, and after them the command if there is one.
fn with_command(args: &Args, mut services: Vec<ServiceSpec>) -> Result<Vec<ServiceSpec>, Faults> {
    let has_command = !args.command.is_empty();
    let file = args.common.config.first();
    if let Some(file) = file
        && services.is_empty()
        && !has_command
    {
        return Err(format!(
            "{}: names no [service.NAME] that is enabled and no [program:NAME], and no command was given",
            file.display()
        ).into());
    }
    if !has_command && (args.other.pause || file.is_some()) {
        check_options_of_command(args)?;
    }
    if has_command || file.is_none() {
        services.push(command(args));
    }
    Ok(services)
}

fn command(args: &Args) -> ServiceSpec {
    let defaults = ServiceSpec::command(args.command.clone());
    let shows_readiness = args.ready.ready_check.is_some()
        || args.common.health_listen.is_some()
        || args.ready.ready_file.is_some();
    let waits_for_traffic = args.common.drain
        || !args.ready.drain_port.is_empty()
        || args.common.pre_stop_delay.is_some_and(|delay| !delay.is_zero());
    let drain_timeout = args.ready.drain_timeout.map_or(DEFAULT_DRAIN_TIMEOUT, TimeLimit::given);
    let shutdown_timeout = match args.stop.shutdown_timeout {
        Some(timeout) => timeout,
        None if args.common.grace.is_some() => ShutdownTimeout::Shared,
        None => defaults.shutdown_timeout,
    };

    ServiceSpec {
        drain: if args.common.drain { Some(drain_timeout) } else { None },
        stop_signal: args.stop.stop_signal,
        ok_exits: args.other.ok_exit.concat(),
        wait_all: args.stop.wait_all,
        is_server: (shows_readiness || waits_for_traffic) && !args.stop.batch,
        user: args.common.user.clone(),
        live_check: args.ready.live_check.clone(),
        ready_check: args.ready.ready_check.clone(),
        shutdown_timeout,
        ..defaults
    }
}

/// Objects to the options that belong to the command, when there is none.
fn check_options_of_command(args: &Args) -> Result<(), String> {
    let objection = |name: &str| {
        format!(
            "--{name} is the command's, and there is no command; a service has its own {name} key"
        )
    };
    if args.ready.ready_check.is_some() {
        return Err(objection("ready-check"));
    }
    if args.ready.live_check.is_some() {
        return Err(objection("live-check"));
    }
    if args.common.drain {
        return Err(objection("drain"));
    }

    // Under `--pause`, the next two options apply to the orphans.
    if args.other.pause {
        return Ok(());
    }
    if args.stop.shutdown_timeout.is_some() {
        log::warn!("{}", objection("shutdown-timeout"));
    }
    if args.stop.stop_signal.is_some() {
        log::warn!("{}", objection("stop-signal"));
    }
    Ok(())
}

fn strategy(args: &Args) -> Result<Strategy, &'static str> {
    match (args.stop.whole_group, args.stop.single_child) {
        (false, false) => Ok(Strategy::Rules),
        (true, false) => Ok(Strategy::WholeGroup),
        (false, true) => Ok(Strategy::SingleChild),
        (true, true) => Err("--whole-group (-g, TINI_KILL_PROCESS_GROUP) and --single-child \
            (-c, DUMB_INIT_SETSID=0) contradict each other; keep one"),
    }
}

/// If an option shapes the stop, the user wants Ctrl-C to begin it, so lameduck keeps the terminal.
fn terminal_use(args: &Args) -> TerminalUse {
    let limits = [
        args.common.pre_stop_delay,
        args.common.grace,
        args.ready.drain_timeout,
        args.hooks.hook_timeout,
    ];
    let shapes_the_stop = limits.iter().any(Option::is_some)
        || args.stop.shutdown_timeout.is_some()
        || args.stop.stop_signal.is_some()
        || args.common.drain
        || !args.ready.drain_port.is_empty()
        || args.hooks.pre_stop.is_some()
        || args.hooks.post_stop.is_some()
        || !args.common.config.is_empty();
    if args.other.foreground {
        TerminalUse::FromTheStart
    } else if shapes_the_stop && sys::own_pid() != Pid::INIT {
        TerminalUse::OnDemand
    } else {
        TerminalUse::WhenInteractive
    }
}
