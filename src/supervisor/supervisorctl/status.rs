//! `status` and `pid`.

use super::program::Program;
use super::{FAILED, NOT_ALL_UP, NOT_RUNNING, Session, UNKNOWN, names, say};
use crate::control::programs::State;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::time::{Duration, SystemTime};

fn sort_by_name(session: &mut Session) {
    let key = |it: &Program| (it.group.clone(), it.name.rsplit(':').next().map(String::from));
    session.programs.sort_by_cached_key(key);
}

pub fn status(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    sort_by_name(session);
    let names = if arguments.is_empty() { &["all"] } else { names(arguments) };
    let shown = Vec::from_iter(
        names.iter().filter_map(|it| session.choose(it, [UNKNOWN; 2])).flat_map(|it| it.programs),
    );
    let width = shown.iter().map(|it| it.name.chars().count()).fold(30, usize::max) + 3;
    for program in &shown {
        say(&format!("{:width$}{:10}{}", program.name, program.state.name(), description(program)));
        if matches!(program.state, State::Stopped | State::Exited | State::Fatal) {
            session.code = NOT_ALL_UP;
        }
    }
    Ok(())
}

fn description(program: &Program) -> String {
    match (program.state, program.exited_seconds_ago) {
        (State::Running, _) => {
            format!("pid {}, uptime {}", program.pid, uptime(program.uptime_seconds))
        }
        (State::Fatal | State::Backoff, _) => match &program.cannot_run {
            Some(cause) => cause.why.clone(),
            None => "Exited too quickly (process log may have details)".into(),
        },
        (State::Stopped | State::Exited, Some(seconds)) => {
            let time = Timestamp::try_from(SystemTime::now() - Duration::from_secs(seconds))
                .unwrap_or_default();
            TimeZone::system().to_datetime(time).strftime("%b %d %I:%M %p").to_string()
        }
        (State::Stopped | State::Exited, None) => "Not started".into(),
        (State::Starting | State::Stopping, _) => String::new(),
    }
}

/// As Python writes a `timedelta`.
fn uptime(seconds: u64) -> String {
    let time = format!("{}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    match seconds / 86400 {
        0 => time,
        1 => format!("1 day, {time}"),
        days => format!("{days} days, {time}"),
    }
}

pub fn pid(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    sort_by_name(session);
    match names(arguments) {
        [] => say(&session.server.0.to_string()),
        ["all"] => session.programs.iter().for_each(|it| say(&it.pid.to_string())),
        names => {
            for name in names {
                let is_named = |it: &&Program| {
                    it.name == *name || format!("{}:{}", it.group, it.name) == *name
                };
                match session.programs.iter().find(is_named).map(|it| it.pid) {
                    None => session.fail(FAILED, &format!("No such process {name}")),
                    Some(0) => session.fail(NOT_RUNNING, "0"),
                    Some(pid) => say(&pid.to_string()),
                }
            }
        }
    }
    Ok(())
}
