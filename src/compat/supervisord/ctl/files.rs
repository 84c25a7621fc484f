//! `avail`, `reread`, `update`, `add`, `remove` and `reload`.

use super::{FAILED, Session, say, status};
use crate::compat::supervisord::api::{Code, Fault, Name};
use crate::compat::supervisord::rpc::methods;
use serde::Deserialize;
use std::collections::BTreeMap;

/// The groups that differ in the file.
#[derive(Deserialize)]
struct Changes {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
}

/// What `avail` shows of a program's keys.
#[derive(Deserialize)]
struct Available {
    name: String,
    group: String,
    inuse: bool,
    autostart: bool,
    group_prio: i64,
    process_prio: i64,
}

fn changes(session: &Session) -> Result<Changes, Fault> {
    let [changes] = session.link.call("supervisor.reloadConfig", &[])?;
    Ok(changes)
}

pub fn avail(session: &mut Session, _: &[&str]) -> Result<(), Fault> {
    for program in session.link.call::<Vec<Available>>("supervisor.getAllConfigInfo", &[])? {
        let name = Name::join(&program.group, &program.name);
        let usage = if program.inuse { "in use" } else { "avail" };
        let start = if program.autostart { "auto" } else { "manual" };
        say(&format!(
            "{name:32} {usage:9} {start:9} {}:{}",
            program.group_prio, program.process_prio
        ));
    }
    Ok(())
}

pub fn reread(session: &mut Session, _: &[&str]) -> Result<(), Fault> {
    let Changes { added, changed, removed } = changes(session)?;
    let mut words = BTreeMap::new();
    for (groups, word) in [(added, "available"), (changed, "changed"), (removed, "disappeared")] {
        for group in groups {
            words.insert(group, word);
        }
    }
    if words.is_empty() {
        say("No config updates to processes");
    }
    for (group, word) in words {
        say(&format!("{group}: {word}"));
    }
    Ok(())
}

pub fn update(session: &mut Session, groups: &[&str]) -> Result<(), Fault> {
    let mut changes = changes(session)?;
    if !groups.is_empty() && !groups.contains(&"all") {
        let programs = status::all_programs(session)?;
        for &group in groups {
            let mut known = programs.iter().map(|info| &info.group).chain(&changes.added);
            if !known.any(|name| name == group) {
                session.fail(FAILED, &format!("ERROR: no such group: {group}"));
            }
        }
        for list in [&mut changes.added, &mut changes.changed, &mut changes.removed] {
            list.retain(|group| groups.contains(&group.as_str()));
        }
    }

    apply(session, &changes)?;
    for group in &changes.removed {
        say(&format!("{group}: stopped"));
        say(&format!("{group}: removed process group"));
    }
    for group in &changes.changed {
        say(&format!("{group}: stopped"));
        say(&format!("{group}: updated process group"));
    }
    for group in &changes.added {
        say(&format!("{group}: added process group"));
    }
    Ok(())
}

fn apply(session: &Session, changes: &Changes) -> Result<(), Fault> {
    let Changes { added, changed, removed } = changes;
    let all = [added.as_slice(), changed, removed].concat();
    if all.is_empty() {
        return Ok(());
    }
    match session.link.order(methods::REPLACE, &[all.into()]) {
        // The server is supervisord itself.
        Err(fault) if fault.is(Code::UnknownMethod) => {}
        result => return result,
    }
    for group in removed.iter().chain(changed) {
        session.link.order("supervisor.stopProcessGroup", &[group.as_str().into()])?;
        session.link.order("supervisor.removeProcessGroup", &[group.as_str().into()])?;
    }
    for group in changed.iter().chain(added) {
        session.link.order("supervisor.addProcessGroup", &[group.as_str().into()])?;
    }
    Ok(())
}

pub fn add(session: &mut Session, groups: &[&str]) -> Result<(), Fault> {
    for &group in groups {
        match session.link.order("supervisor.addProcessGroup", &[group.into()]) {
            Ok(()) => say(&format!("{group}: added process group")),
            Err(fault) if fault.is(Code::AlreadyAdded) => {
                say("ERROR: process group already active")
            }
            Err(fault) if fault.is(Code::BadName) => {
                session.fail(FAILED, &format!("ERROR: no such process/group: {group}"))
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

pub fn remove(session: &mut Session, groups: &[&str]) -> Result<(), Fault> {
    for &group in groups {
        match session.link.order("supervisor.removeProcessGroup", &[group.into()]) {
            Ok(()) => say(&format!("{group}: removed process group")),
            Err(fault) if fault.is(Code::StillRunning) => {
                session.fail(FAILED, &format!("ERROR: process/group still running: {group}"))
            }
            Err(fault) if fault.is(Code::BadName) => {
                session.fail(FAILED, &format!("ERROR: no such process/group: {group}"))
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

pub fn reload(session: &mut Session, _: &[&str]) -> Result<(), Fault> {
    session.link.order("supervisor.restart", &[])?;
    say("Restarted supervisord");
    Ok(())
}
