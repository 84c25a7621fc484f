//! `reread`, `update`, `add`, `remove` and `reload`.

use super::server::UNEXPECTED;
use super::{FAILED, Session, say};
use crate::config::diff::GroupChange as Change;
use crate::control::protocol::{Query, Reconfigure, Request};
use crate::control::reply::Reply;
use std::collections::BTreeMap;

fn changes(session: &Session) -> Result<BTreeMap<String, Change>, String> {
    match session.server.ask(Request::Query(Query::Changes)) {
        Ok(Reply::Changes(changes)) => Ok(changes),
        Ok(_) => Err(UNEXPECTED.into()),
        Err(why) => Err(format!("CANT_REREAD: {why}")),
    }
}

fn replace(session: &Session, groups: Option<Vec<String>>) -> Result<(), String> {
    session.server.ask(Request::Reconfigure(Reconfigure::Replace(groups))).map(drop)
}

pub fn reread(session: &mut Session, _: &[&str]) -> Result<(), String> {
    let changes = changes(session)?;
    if changes.is_empty() {
        say("No config updates to processes");
    }
    for (group, change) in changes {
        let word = match change {
            Change::Added => "available",
            Change::Changed => "changed",
            Change::Removed => "disappeared",
        };
        say(&format!("{group}: {word}"));
    }
    Ok(())
}

pub fn update(session: &mut Session, groups: &[&str]) -> Result<(), String> {
    let (mut changes, is_all) = (changes(session)?, groups.is_empty() || groups.contains(&"all"));
    for group in groups.iter().filter(|it| !is_all && !changes.contains_key(**it)) {
        if !session.programs.iter().any(|it| it.group == *group) {
            session.fail(FAILED, &format!("ERROR: no such group: {group}"));
        }
    }
    changes.retain(|group, _| is_all || groups.contains(&group.as_str()));
    if !changes.is_empty() {
        replace(session, Some(changes.keys().cloned().collect()))?;
    }
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|it| it.1);
    for (group, change) in changes {
        let lines: &[&str] = match change {
            Change::Removed => &["stopped", "removed process group"],
            Change::Changed => &["stopped", "updated process group"],
            Change::Added => &["added process group"],
        };
        lines.iter().for_each(|it| say(&format!("{group}: {it}")));
    }
    Ok(())
}

pub fn add(session: &mut Session, groups: &[&str]) -> Result<(), String> {
    for &group in groups {
        if changes(session)?.get(group) == Some(&Change::Added) {
            update(session, &[group])?;
        } else if session.programs.iter().any(|it| it.group == group) {
            say("ERROR: process group already active");
        } else {
            session.fail(FAILED, &format!("ERROR: no such process/group: {group}"));
        }
    }
    Ok(())
}

pub fn remove(session: &mut Session, groups: &[&str]) -> Result<(), String> {
    for &group in groups {
        let members = Vec::from_iter(session.programs.iter().filter(|it| it.group == group));
        if members.is_empty() {
            session.fail(FAILED, &format!("ERROR: no such process/group: {group}"));
        } else if members.iter().any(|it| it.pid != 0 || it.will_restart) {
            session.fail(FAILED, &format!("ERROR: process/group still running: {group}"));
        } else {
            session.server.ask(Request::Reconfigure(Reconfigure::Remove(group.into())))?;
            say(&format!("{group}: removed process group"));
        }
    }
    Ok(())
}

pub fn reload(session: &mut Session, _: &[&str]) -> Result<(), String> {
    replace(session, None).map(|()| say("Restarted supervisord"))
}
