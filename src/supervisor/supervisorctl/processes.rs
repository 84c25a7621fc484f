//! `start`, `stop`, `restart` and `signal`. Each name is dealt with in full before the next.

use super::program::{CannotRun, Program};
use super::server::UNEXPECTED;
use super::{BAD_ARGUMENTS, Chosen, FAILED, NOT_RUNNING, Session, names, say};
use crate::config::values;
use crate::control::protocol::{Command, NamedSignal, Request, SignalScope};
use crate::control::reply::Reply;

impl Chosen {
    /// The names of those that `applies` to. A single one that it does not gets `objection`.
    fn keep(&self, applies: impl Fn(&Program) -> bool, objection: &str) -> Vec<String> {
        let (kept, others): (Vec<&Program>, _) = self.programs.iter().partition(|it| applies(it));
        others
            .iter()
            .filter(|_| !self.is_many)
            .for_each(|it| say(&format!("{}: ERROR ({objection})", it.name)));
        kept.iter().map(|it| it.name.clone()).collect()
    }
}

/// Returns the names of those that failed.
fn order(
    session: &mut Session,
    names: &[String],
    command: impl FnOnce(Vec<String>) -> Command,
) -> Result<Vec<String>, String> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let Reply::Outcomes(outcomes) = session.server.ask(Request::Command(command(names.into())))?
    else {
        return Err(UNEXPECTED.into());
    };
    session.programs = session.server.programs()?;
    let failed = outcomes.into_iter().filter(|outcome| outcome.result.is_err());
    Ok(failed.map(|outcome| outcome.service.name).collect())
}

fn needs_name(session: &mut Session, action: &str, arguments: &[&str], code: u8) {
    if arguments.is_empty() {
        session.fail(code, &format!("Error: {action} requires a process name"));
    }
}

fn say_started(session: &mut Session, names: &[String], failed: &[String]) {
    for name in names {
        let cause = session
            .programs
            .iter()
            .find(|it| it.name == *name)
            .and_then(|it| it.cannot_run.clone());
        match cause {
            _ if !failed.contains(name) => say(&format!("{name}: started")),
            Some(CannotRun { is_missing: true, .. }) => {
                session.fail(FAILED, &format!("{name}: ERROR (no such file)"))
            }
            Some(CannotRun { is_not_executable: true, .. }) => {
                session.fail(FAILED, &format!("{name}: ERROR (file is not executable)"))
            }
            _ => session.fail(NOT_RUNNING, &format!("{name}: ERROR (spawn error)")),
        }
    }
}

pub fn start(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    needs_name(session, "start", arguments, BAD_ARGUMENTS);
    for name in names(arguments) {
        if let Some(chosen) = session.choose(name, [FAILED, BAD_ARGUMENTS]) {
            let names = chosen.keep(|it| !it.state.is_started(), "already started");
            let failed = order(session, &names, |names| Command::Start { names })?;
            say_started(session, &names, &failed);
        }
    }
    Ok(())
}

pub fn stop(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    needs_name(session, "stop", arguments, FAILED);
    for name in names(arguments) {
        if let Some(chosen) = session.choose(name, [FAILED; 2]) {
            let running = chosen.keep(|it| it.state.is_started(), "not running");
            // One that has exited may be about to be restarted.
            let all = Vec::from_iter(
                chosen
                    .programs
                    .iter()
                    .filter(|it| it.will_restart || running.contains(&it.name))
                    .map(|it| it.name.clone()),
            );
            order(session, &all, |names| Command::Stop { names })?;
            running.iter().for_each(|it| say(&format!("{it}: stopped")));
        }
    }
    Ok(())
}

/// It is one order, so that a program can restart itself although its client is stopped with it.
pub fn restart(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    needs_name(session, "restart", arguments, FAILED);
    let (mut all, mut unknown) = (Vec::new(), Vec::new());
    let mut running = Vec::new();
    for name in names(arguments) {
        match session.choose(name, [FAILED; 2]) {
            Some(chosen) => {
                running.extend(chosen.keep(|it| it.state.is_started(), "not running"));
                all.extend(chosen.programs.into_iter().map(|it| it.name));
            }
            None => unknown.push(name),
        }
    }
    let failed = order(session, &all, |names| Command::Restart { names, rolling: false })?;
    running.iter().for_each(|it| say(&format!("{it}: stopped")));
    say_started(session, &all, &failed);
    unknown.iter().for_each(|it| _ = session.choose(it, [FAILED, BAD_ARGUMENTS]));
    Ok(())
}

pub fn signal(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    let Some((signal, arguments)) = arguments.split_first().filter(|it| !it.1.is_empty()) else {
        session.fail(FAILED, "Error: signal requires a signal name and a process name");
        return Ok(());
    };
    for chosen in
        Vec::from_iter(names(arguments).iter().filter_map(|it| session.choose(it, [FAILED; 2])))
    {
        let names = chosen.keep(|it| it.pid != 0, "not running");
        if names.is_empty() && !chosen.is_many {
            session.code = NOT_RUNNING;
        }
        match values::signal(signal.as_bytes()) {
            Ok(signal) => {
                order(session, &names, |names| Command::Signal {
                    signals: names.into_iter().map(|name| NamedSignal { name, signal }).collect(),
                    scope: SignalScope::MainProcess,
                })?;
                names.iter().for_each(|it| say(&format!("{it}: signalled")));
            }
            Err(_) => names
                .iter()
                .for_each(|it| session.fail(FAILED, &format!("{it}: ERROR (bad signal name)"))),
        }
    }
    Ok(())
}
