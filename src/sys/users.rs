//! Finding a user in `/etc/passwd` and `/etc/group`, and becoming one.
//!
//! musl's own reader drops the last byte of a file that has no final newline.

use super::signals;
use crate::types::{Pid, Signal, User};
use nix::errno::Errno;
use nix::unistd::{self, ForkResult, Gid, Uid};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

/// To the kernel, the highest number means "leave it as it is".
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into()
}

/// The fields of each line that has a name and a number.
fn entries(table: &str) -> impl Iterator<Item = (u32, Vec<&str>)> {
    let lines = table
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .filter(|it| !it.starts_with('#'));
    lines
        .map(|line| Vec::from_iter(line.split(':')))
        .filter_map(|it| Some((number(it.get(2)?)?, it)))
}

pub fn find(user: &User) -> Result<Account, String> {
    let (passwd, group_file, wanted_uid) =
        (read("/etc/passwd"), read("/etc/group"), number(&user.name));
    let entry = entries(&passwd)
        .find(|(uid, fields)| wanted_uid.map_or(fields[0] == user.name, |it| it == *uid));
    let field = |index: usize| entry.as_ref()?.1.get(index).copied().filter(|it| !it.is_empty());
    let uid = entry
        .as_ref()
        .map(|it| it.0)
        .or(wanted_uid)
        .ok_or_else(|| format!("no such user \"{}\"", user.name))?;
    let gid = match &user.group {
        None => field(3).and_then(number).unwrap_or(uid),
        Some(group) => number(group)
            .or_else(|| Some(entries(&group_file).find(|it| it.1[0] == group)?.0))
            .ok_or_else(|| format!("no such group \"{group}\""))?,
    };
    let mut groups = vec![gid];
    if let Some(name) = field(0).filter(|_| user.group.is_none()) {
        let has_member = |fields: &[&str]| {
            fields.get(3).is_some_and(|it| it.split(',').any(|it| it.trim() == name))
        };
        groups.extend(
            entries(&group_file).filter(|it| it.0 != gid && has_member(&it.1)).map(|it| it.0),
        );
    }
    Ok(Account { uid, gid, groups, home: field(5).unwrap_or("/").into() })
}

/// Makes the calling process `user`, with no capability. The bounding set stays.
pub fn assume(user: &Account) -> nix::Result<()> {
    let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
    // The platform may have started lameduck as this user, who is not allowed to call setgroups.
    let is_already = unistd::geteuid() == uid && unistd::getegid() == gid;
    // SAFETY: the array holds that many groups.
    let groups_set =
        Errno::result(unsafe { libc::setgroups(user.groups.len(), user.groups.as_ptr()) });
    groups_set.or_else(|errno| if is_already { Ok(0) } else { Err(errno) })?;
    unistd::setgid(gid)?;
    unistd::setuid(uid)?;
    if uid.is_root() {
        return Ok(());
    }
    const VERSION_3: u32 = 0x2008_0522;
    let (header, no_capabilities) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the arrays have the layout of the header and of the two sets of three masks.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_capset, header.as_ptr(), no_capabilities.as_ptr())
    })
    .map(drop)
}

/// What stands in the way of running a program as `user`.
pub enum Obstacle {
    Becoming(Errno),
    Signalling,
}

/// Switches to `user` in a child that runs nothing, and signals that child.
pub fn try_as(user: &Account) -> Result<(), Obstacle> {
    signals::restore_default(Signal::CHLD);
    // SAFETY: there is only one thread.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }.map_err(Obstacle::Becoming)?
    else {
        super::exit(assume(user).err().map_or(0, |errno| errno as u8))
    };
    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills in.
    let wait = |flags: libc::c_int| unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, child.as_raw() as libc::id_t, &mut info, libc::WEXITED | flags);
        info.si_status()
    };
    // Until it is reaped it keeps its user, and the kernel checks a signal to it as to any other.
    wait(libc::WNOWAIT);
    let signalled = signals::send_to_process(Pid(child.as_raw()), Signal::TERM);
    match (wait(0), signalled) {
        (0, Err(Errno::EPERM)) => Err(Obstacle::Signalling),
        (0, _) => Ok(()),
        (errno, _) => Err(Obstacle::Becoming(Errno::from_raw(errno))),
    }
}
