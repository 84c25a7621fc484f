//! Finding a user, and becoming one. The C library reads `/etc/passwd` and `/etc/group`.

use super::signals;
use crate::types::{Pid, Signal, User, up_to_value};
use nix::errno::Errno;
use nix::unistd::{self, ForkResult, Gid, Group, Uid};
use std::ffi::CString;

/// `USER[:GROUP]`, each by name or number. With a group, that is its only one.
pub fn find(typed: &[u8]) -> Result<User, String> {
    let typed = String::from_utf8_lossy(typed);
    let (user, group) = typed.split_once(':').unwrap_or((&typed, ""));
    let (user, group) = (user.trim_start_matches('\u{feff}').trim_ascii(), group.trim_ascii());
    // To the kernel, the highest number means "leave it as it is".
    let number = |text: &str| text.parse::<u32>().ok().filter(|&id| id != u32::MAX);
    let unknown = |what: &str, name: &str| format!("no such {what} \"{}\"", up_to_value(name));
    let entry = match number(user) {
        Some(uid) => unistd::User::from_uid(uid.into()).ok().flatten(),
        None => unistd::User::from_name(user).ok().flatten(),
    };
    let uid = entry
        .as_ref()
        .map(|it| it.uid.as_raw())
        .or(number(user))
        .ok_or_else(|| unknown("user", user))?;
    let gid = match group {
        "" => entry.as_ref().map_or(uid, |it| it.gid.as_raw()),
        _ => number(group)
            .or_else(|| Some(Group::from_name(group).ok()??.gid.as_raw()))
            .ok_or_else(|| unknown("group", group))?,
    };
    let groups = match entry.as_ref().filter(|_| group.is_empty()) {
        Some(entry) => {
            unistd::getgrouplist(&CString::new(&*entry.name).unwrap_or_default(), entry.gid)
                .map_err(|_| "its groups cannot be read")?
        }
        None => vec![gid.into()],
    };
    let home = entry.map(|it| it.dir.into_os_string()).filter(|it| !it.is_empty());
    let groups = groups.into_iter().map(Gid::as_raw).collect();
    Ok(User { uid, gid, groups, home: home.unwrap_or("/".into()) })
}

/// Makes the calling process `user`, with no capability. The bounding set stays.
pub(super) fn assume(user: &User) -> nix::Result<()> {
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
pub fn try_as(user: &User) -> Result<(), Obstacle> {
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
