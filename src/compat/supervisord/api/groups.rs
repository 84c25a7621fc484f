//! Reading the file again, and adding, replacing and removing groups.

use super::{Code, Fault, Server, unexpected_reply};
use crate::config::diff::GroupChange;
use crate::control::protocol::{Query, Reconfigure, Request};
use crate::control::reply::Reply;

/// The names of the groups that were added, changed and removed.
pub fn changes(server: &Server) -> Result<[Vec<String>; 3], Fault> {
    let Reply::Changes(changes) = server.ask(Request::Query(Query::Changes))? else {
        return Err(unexpected_reply());
    };
    let groups_with = |wanted: GroupChange| {
        changes
            .iter()
            .filter(|&(_, &change)| change == wanted)
            .map(|(group, _)| group.clone())
            .collect()
    };
    Ok([GroupChange::Added, GroupChange::Changed, GroupChange::Removed].map(groups_with))
}

/// Stops these groups, or with `None` all, and starts them as the file now has them. Returns
/// whether any program was affected.
pub fn replace(server: &Server, groups: Option<Vec<String>>) -> Result<bool, Fault> {
    match server.ask(Request::Reconfigure(Reconfigure::Replace(groups)))? {
        Reply::Outcomes(outcomes) => Ok(!outcomes.is_empty()),
        _ => Err(unexpected_reply()),
    }
}

pub fn add(server: &Server, group: &str) -> Result<(), Fault> {
    if server.programs()?.iter().any(|program| program.group == group) {
        return Err(Code::AlreadyAdded.with(group));
    }
    let has_programs = replace(server, Some(vec![group.into()]))?;
    if has_programs { Ok(()) } else { Err(Code::BadName.with(group)) }
}

pub fn remove(server: &Server, group: &str) -> Result<(), Fault> {
    if server.group(group)?.iter().any(|program| program.has_process() || program.will_restart()) {
        return Err(Code::StillRunning.with(group));
    }
    server.ask(Request::Reconfigure(Reconfigure::Remove(group.into()))).map(drop)
}
