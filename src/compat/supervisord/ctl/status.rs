//! `status` and `pid`.

use super::{FAILED, NOT_ALL_UP, NOT_RUNNING, Session, UNKNOWN, names, say};
use crate::compat::supervisord::api::{Code, Fault, Name, ProcessInfo};
use crate::compat::supervisord::state::State;

pub fn all_programs(session: &Session) -> Result<Vec<ProcessInfo>, Fault> {
    session.link.call("supervisor.getAllProcessInfo", &[])
}

/// `None` if there is no such program.
pub fn program(session: &Session, name: &str) -> Result<Option<ProcessInfo>, Fault> {
    match session.link.call("supervisor.getProcessInfo", &[name.into()]) {
        Err(fault) if fault.is(Code::BadName) => Ok(None),
        info => info.map(Some),
    }
}

pub fn status(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    let wanted = if arguments.is_empty() { &["all"] } else { names(arguments) };
    let mut shown = Vec::new();
    for &name in wanted {
        if name == "all" {
            shown = all_programs(session)?;
            continue;
        }
        match Name::parse(name) {
            Name::Group(group) => {
                let mut members = all_programs(session)?;
                members.retain(|info| info.group == group);
                if members.is_empty() {
                    session.fail(UNKNOWN, &format!("{group}: ERROR (no such group)"));
                }
                shown.extend(members);
            }
            Name::Process { .. } => match program(session, name)? {
                Some(info) => shown.push(info),
                None => session.fail(UNKNOWN, &format!("{name}: ERROR (no such process)")),
            },
        }
    }

    for line in ProcessInfo::table(&shown) {
        say(&line);
    }
    let down = [State::Stopped, State::Exited, State::Fatal].map(|state| state as i32);
    if shown.iter().any(|info| down.contains(&info.state)) {
        session.code = NOT_ALL_UP;
    }
    Ok(())
}

pub fn pid(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    if arguments.is_empty() {
        say(&session.link.call::<i32>("supervisor.getPID", &[])?.to_string());
    }
    for &name in names(arguments) {
        if name == "all" {
            for info in all_programs(session)? {
                say(&info.pid.to_string());
            }
            continue;
        }
        match program(session, name)?.map(|info| info.pid) {
            None => session.fail(FAILED, &format!("No such process {name}")),
            Some(0) => session.fail(NOT_RUNNING, "0"),
            Some(pid) => say(&pid.to_string()),
        }
    }
    Ok(())
}
