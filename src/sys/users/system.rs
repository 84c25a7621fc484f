//! Asking the C library, which knows the users of LDAP and other name services too.

use super::lookup::{Entry, number};
use nix::errno::Errno;
use nix::unistd::{self, Gid, Group, Uid, User};
use std::ffi::CString;

pub fn user(name_or_number: &str) -> nix::Result<Option<Entry>> {
    let answer = match number(name_or_number) {
        Some(uid) => User::from_uid(Uid::from_raw(uid)),
        None => User::from_name(name_or_number),
    };
    Ok(allow_missing_table(answer)?.map(|user| Entry {
        name: user.name,
        uid: user.uid.as_raw(),
        gid: user.gid.as_raw(),
        home: user.dir.to_string_lossy().into(),
    }))
}

pub fn group(name: &str) -> nix::Result<Option<u32>> {
    Ok(allow_missing_table(Group::from_name(name))?.map(|group| group.gid.as_raw()))
}

pub fn groups_of(user: &Entry) -> nix::Result<Vec<u32>> {
    let name = CString::new(user.name.as_str()).or(Err(Errno::EINVAL))?;
    let groups = unistd::getgrouplist(&name, Gid::from_raw(user.gid))?;
    Ok(groups.into_iter().map(Gid::as_raw).collect())
}

/// With no table to read, as in a bare image, nobody is listed.
fn allow_missing_table<T>(answer: nix::Result<Option<T>>) -> nix::Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES | Errno::ESRCH) => Ok(None),
        answer => answer,
    }
}
