//! From options as typed to a checked [`Config`].

use super::options::*;
use super::typed::Typed;
use crate::config::formats::Context;
use crate::config::platform;
use crate::config::{
    Config, DEFAULT_DRAIN_TIMEOUT, DEFAULT_SERVICE_TIMEOUT, Service, ShutdownTimeout, Strategy,
    TerminalUse,
};
use crate::config::{budget, conflicts, values};
use crate::sys;
use crate::sys::terminal::Terminal;
use crate::sys::users;
use crate::types::process::Pid;
use crate::types::signal::Signal;

/// Giving any of these says that the stop matters, so lameduck keeps Ctrl-C for itself.
static SHAPING_THE_STOP: [&Opt; 11] = [
    &PRE_STOP_DELAY,
    &SHUTDOWN_TIMEOUT,
    &GRACE,
    &STOP_SIGNAL,
    &DRAIN,
    &DRAIN_PORT,
    &DRAIN_TIMEOUT,
    &PRE_STOP,
    &POST_STOP,
    &HOOK_TIMEOUT,
    &CONFIG,
];

pub fn config(typed: &Typed) -> Result<Config, String> {
    let stop_signal = typed.one(&STOP_SIGNAL, values::stop_signal)?;
    let grace = typed.one(&GRACE, values::duration)?;
    let defaults = Service::command(typed.command());
    let by_grace = grace.map(|_| ShutdownTimeout::RestOfGrace);
    let drain_timeout = typed
        .one(&DRAIN_TIMEOUT, values::duration)?
        .unwrap_or(DEFAULT_DRAIN_TIMEOUT);
    let command = Service {
        drain: typed.is_on(&DRAIN)?.then_some(drain_timeout),
        stop_signal,
        user: typed.one(&USER, |typed| users::find(values::trim(typed)))?,
        live_check: typed.one(&LIVE_CHECK, values::active_check)?,
        ready_check: typed.one(&READY_CHECK, values::check)?,
        shutdown_timeout: (typed.one(&SHUTDOWN_TIMEOUT, values::shutdown_timeout)?)
            .or(by_grace)
            .unwrap_or(defaults.shutdown_timeout),
        ..defaults
    };
    typed.switch(&SUBREAPER)?;

    let defaults = Config::new(Vec::new());
    let default_stop_on = match stop_signal {
        None | Some(Signal::KILL) => defaults.stop_on,
        // At a terminal it means that the window was resized.
        Some(Signal::WINCH) if Terminal::find().is_some() => defaults.stop_on,
        Some(signal) => defaults.stop_on.with(signal),
    };
    let duration = |option: &Opt| typed.one(option, values::duration);
    let positive = |option: &Opt| typed.one(option, values::positive_duration);
    let mut config = Config {
        stop_on: typed
            .one(&STOP_ON, values::stop_on)?
            .unwrap_or(default_stop_on),
        stops_on_programs_signals: !typed.is_given(&STOP_ON),
        rewrites: typed.many(&REWRITE, values::rewrite)?,
        second_signal: typed
            .one(&SECOND_SIGNAL, values::second_signal)?
            .unwrap_or_else(platform::second_signal),
        strategy: strategy(typed)?,
        pre_stop: typed.one(&PRE_STOP, values::words)?,
        pre_stop_delay: duration(&PRE_STOP_DELAY)?.unwrap_or(defaults.pre_stop_delay),
        drain_ports: typed.many(&DRAIN_PORT, values::port)?,
        drain_timeout,
        post_stop: typed.one(&POST_STOP, values::words)?,
        hook_timeout: positive(&HOOK_TIMEOUT)?.unwrap_or(defaults.hook_timeout),
        grace,
        reserve: defaults.reserve,
        user: command.user.clone(),
        wait_all: typed.is_on(&WAIT_ALL)?,
        batch: typed.is_on(&BATCH)?,
        ok_exits: typed.many(&OK_EXIT, values::exit_code)?,
        ready_interval: positive(&READY_INTERVAL)?.unwrap_or(defaults.ready_interval),
        health_listen: typed.one(&HEALTH_LISTEN, values::listen)?,
        ready_file: typed.one(&READY_FILE, values::path)?,
        report: typed.one(&REPORT, values::path)?,
        terminal: terminal_use(typed)?,
        parent_death_signal: typed.one(&PARENT_DEATH_SIGNAL, values::signal)?,
        warn_on_reap: typed.is_on(&WARN_ON_REAP)?,
        is_under_systemd: platform::is_systemds_main_process(),
        notify_socket: platform::notify_socket(),
        services: services(typed, command)?,
    };
    config.reserve = budget::reserve(&config);
    conflicts::check(&config)?;
    Ok(config)
}

/// The services file's entries, and after them the command if there is one.
fn services(typed: &Typed, command: Service) -> Result<Vec<Service>, String> {
    let paths = typed.many(&CONFIG, values::path)?;
    let (config, has_command, pause) = (
        paths.first(),
        !command.words.is_empty(),
        typed.is_on(&PAUSE)?,
    );
    if pause && (has_command || config.is_some()) {
        return Err("--pause runs nothing, so it takes no command and no --config".into());
    }
    let context = Context {
        variable: &|name| std::env::var_os(name),
        find_user: &users::find,
        user: command.user.clone(),
        shutdown_timeout: match typed.is_given(&GRACE) {
            true => ShutdownTimeout::RestOfGrace,
            false => ShutdownTimeout::After(DEFAULT_SERVICE_TIMEOUT),
        },
    };
    let mut services = crate::config::load::services(&paths, &context)?;
    if let Some(path) = config.filter(|_| services.is_empty() && !has_command) {
        return Err(format!(
            "{}: names no [service.NAME] that is enabled, and no command was given",
            path.display()
        ));
    }
    if !has_command && config.is_none() && !pause && !typed.has_flag(&EXPLAIN) {
        return Err(
            "no command to run; try lameduck -- COMMAND [ARG]..., or lameduck --help".into(),
        );
    }
    let of_command = [
        (&READY_CHECK, command.ready_check.is_some()),
        (&LIVE_CHECK, command.live_check.is_some()),
        (&DRAIN, command.drain.is_some()),
    ];
    if let Some((option, _)) = of_command
        .iter()
        .find(|it| it.1 && !has_command && (pause || config.is_some()))
    {
        return Err(format!(
            "--{0} is the command's, and there is no command; a service has its own {0} key",
            option.long
        ));
    }
    if has_command || config.is_none() {
        services.push(command);
    } else {
        for unused in [&SHUTDOWN_TIMEOUT, &STOP_SIGNAL]
            .into_iter()
            .filter(|option| typed.is_given(option))
        {
            log::warn!(
                "--{0} is the command's, and there is no command; a service has its own {0} key",
                unused.long
            );
        }
    }
    Ok(services)
}

/// A flag beats a variable, and lameduck's variables beat those of tini and dumb-init.
fn strategy(typed: &Typed) -> Result<Strategy, String> {
    let (group, single) = (typed.switch(&WHOLE_GROUP)?, typed.switch(&SINGLE_CHILD)?);
    let peers = |name: &str| {
        typed
            .variable(name)
            .map(|text| values::switch(text) != Ok(false))
    };
    let sources = [
        (typed.has_flag(&WHOLE_GROUP), typed.has_flag(&SINGLE_CHILD)),
        (group == Some(true), single == Some(true)),
        (
            group.is_none() && peers("TINI_KILL_PROCESS_GROUP") == Some(true),
            single.is_none() && peers("DUMB_INIT_SETSID") == Some(false),
        ),
    ];
    match sources.into_iter().find(|&(group, single)| group || single) {
        None => Ok(Strategy::Rules),
        Some((true, false)) => Ok(Strategy::WholeGroup),
        Some((false, _)) => Ok(Strategy::SingleChild),
        Some((true, true)) => Err(
            "--whole-group (-g, TINI_KILL_PROCESS_GROUP) and --single-child \
            (-c, DUMB_INIT_SETSID=0) contradict each other; keep one"
                .into(),
        ),
    }
}

fn terminal_use(typed: &Typed) -> Result<TerminalUse, String> {
    let shaped = SHAPING_THE_STOP.iter().any(|option| typed.is_given(option));
    Ok(if typed.is_on(&FOREGROUND)? {
        TerminalUse::FromTheStart
    } else if shaped && sys::own_pid() != Pid::INIT {
        TerminalUse::WhenItAsks
    } else {
        TerminalUse::WhenInteractive
    })
}
