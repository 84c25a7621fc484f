//! From a user as it was typed to its numbers, its groups and its home.

use super::{Account, files, system};
use crate::sys::reason;
use crate::types::User;

/// A static C library cannot load the modules of name services.
pub const ASKS_C_LIBRARY: bool = !cfg!(target_feature = "crt-static");

/// A user's record.
pub struct Entry {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

enum Source {
    System,
    Files,
}

struct Found<T> {
    value: T,
    source: Source,
}

/// To the kernel, the highest number means "leave it as it is".
pub fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

/// Only for a forked child: a name service may block, start threads and keep descriptors.
pub fn look_up(user: &User) -> Result<Account, String> {
    let cannot_look_up =
        |errno| format!("cannot look up user \"{}\": {}", user.name, reason(errno));
    let found = search(|| system::user(&user.name), || files::user(&user.name));
    let found = found.map_err(cannot_look_up)?;
    let mut account = match (&found, number(&user.name)) {
        (Some(Found { value: entry, .. }), _) => Account::new(entry.uid, entry.gid, &entry.home),
        (None, Some(uid)) => Account::new(uid, uid, ""),
        (None, None) => return Err(format!("no such user \"{}\"", user.name)),
    };

    if let Some(group) = &user.group {
        return Ok(Account::new(account.uid, look_up_group(group)?, &account.home));
    }
    if let Some(Found { value: entry, source }) = found {
        let groups = match source {
            // The constant keeps the call out of a static build.
            Source::System if ASKS_C_LIBRARY => {
                system::groups_of(&entry).map_err(cannot_look_up)?
            }
            Source::System | Source::Files => files::groups_of(&entry),
        };
        account.groups.extend(groups.into_iter().filter(|&gid| gid != entry.gid));
    }
    Ok(account)
}

fn look_up_group(name: &str) -> Result<u32, String> {
    if let Some(gid) = number(name) {
        return Ok(gid);
    }
    match search(|| system::group(name), || files::group(name)) {
        Ok(Some(found)) => Ok(found.value),
        Ok(None) => Err(format!("no such group \"{name}\"")),
        Err(errno) => Err(format!("cannot look up group \"{name}\": {}", reason(errno))),
    }
}

/// The files have the last word, so that what a static build finds, every build finds.
fn search<T>(
    ask_system: impl FnOnce() -> nix::Result<Option<T>>,
    read_files: impl FnOnce() -> Option<T>,
) -> nix::Result<Option<Found<T>>> {
    let answer = if ASKS_C_LIBRARY { ask_system() } else { Ok(None) };
    if let Ok(Some(value)) = answer {
        return Ok(Some(Found { value, source: Source::System }));
    }
    match read_files() {
        Some(value) => Ok(Some(Found { value, source: Source::Files })),
        None => answer.map(|_| None),
    }
}
