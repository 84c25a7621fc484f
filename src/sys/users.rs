//! Finding a user, and becoming one. The C library reads `/etc/passwd` and `/etc/group`.

use super::signals;
use crate::types::{Pid, Signal, User, up_to_value};
use nix::errno::Errno;
use nix::unistd::{self, ForkResult, Gid, Uid};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

const MAX_GROUPS: usize = 65_536;

/// `USER[:GROUP]`, each by name or number. With a group, that is its only one.
pub fn find(typed: &[u8]) -> Result<User, String> {
    let mut halves = typed
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(typed)
        .splitn(2, |&byte| byte == b':')
        .map(<[u8]>::trim_ascii);
    let (user, group) =
        (halves.next().unwrap_or_default(), halves.next().filter(|it| !it.is_empty()));
    // To the kernel, the highest number means "leave it is".
    let number = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok().filter(|&id| id != u32::MAX);
    let name = |text: &[u8]| CString::new(text).unwrap_or_default();
    let unknown = |what: &str, name: &[u8]| {
        format!("no such {what} \"{}\"", up_to_value(&String::from_utf8_lossy(name)))
    };
    // SAFETY: there is only one thread, and each entry is read before the next call of its kind.
    unsafe {
        let entry = number(user)
            .map_or_else(|| libc::getpwnam(name(user).as_ptr()), |uid| libc::getpwuid(uid))
            .as_ref();
        let uid = entry
            .map(|entry| entry.pw_uid)
            .or(number(user))
            .ok_or_else(|| unknown("user", user))?;
        let by_name =
            |group: &[u8]| libc::getgrnam(name(group).as_ptr()).as_ref().map(|it| it.gr_gid);
        let gid = match group {
            Some(group) => {
                number(group).or_else(|| by_name(group)).ok_or_else(|| unknown("group", group))?
            }
            None => entry.map_or(uid, |entry| entry.pw_gid),
        };
        let home = entry.map(|entry| CStr::from_ptr(entry.pw_dir).to_bytes());
        let home = OsStr::from_bytes(home.filter(|it| !it.is_empty()).unwrap_or(b"/")).into();
        let groups = match entry.filter(|_| group.is_none()) {
            Some(entry) => groups_of(&CString::from(CStr::from_ptr(entry.pw_name)), gid)?,
            None => vec![gid],
        };
        Ok(User { uid, gid, groups, home })
    }
}

fn groups_of(name: &CStr, gid: u32) -> Result<Vec<u32>, &'static str> {
    let mut groups = vec![0; 16];
    while groups.len() <= MAX_GROUPS {
        let mut count = groups.len() as libc::c_int;
        // SAFETY: there is room for `count` groups.
        let result =
            unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
        groups.resize(if result < 0 { groups.len() * 2 } else { count as usize }, 0);
        if result >= 0 {
            return Ok(groups);
        }
    }
    Err("its groups cannot be read")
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
