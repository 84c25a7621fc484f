//! Finding a user, and becoming one.

mod answers;
mod files;
mod lookup;
mod system;

use super::signals;
use crate::types::{Pid, Signal};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::unistd::{self, ForkResult, Gid, Uid};
use serde::{Deserialize, Serialize};

pub use answers::{Answers, find};
pub(super) use lookup::look_up;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    pub fn nobody() -> Self {
        const NOBODY: u32 = 65534;
        Self::new(NOBODY, NOBODY, "")
    }

    /// An account whose only group is `gid`.
    fn new(uid: u32, gid: u32, home: &str) -> Self {
        let home = if home.is_empty() { "/" } else { home };
        Self { uid, gid, groups: vec![gid], home: home.into() }
    }
}

/// Makes the calling process `user`, with no capability. The bounding set stays.
pub fn assume(user: &Account) -> nix::Result<()> {
    let uid = Uid::from_raw(user.uid);
    let gid = Gid::from_raw(user.gid);
    // The platform may have started lameduck as this user, who is not allowed to call setgroups.
    let is_already = unistd::geteuid() == uid && unistd::getegid() == gid;
    // SAFETY: the array holds that many groups.
    let groups_set =
        Errno::result(unsafe { libc::setgroups(user.groups.len(), user.groups.as_ptr()) });
    if !is_already {
        groups_set?;
    }

    unistd::setgid(gid)?;
    unistd::setuid(uid)?;
    if uid.is_root() {
        return Ok(());
    }
    drop_capabilities()
}

/// For a child that reads what strangers send. Root becomes `nobody`, or where it may not, stays
/// root with no capability.
pub fn drop_privileges() -> nix::Result<()> {
    let parent = super::parent_pid();
    if unistd::geteuid().is_root() {
        let _ = assume(&Account::nobody());
    }
    drop_capabilities()?;
    // A sandbox may lack these two calls, which only add to the above.
    let _ = prctl::set_no_new_privs();
    let _ = prctl::set_dumpable(false);
    // A change of user clears the parent-death signal.
    signals::on_parent_death(Signal::KILL, parent);
    Ok(())
}

fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let header = [VERSION_3, 0];
    let no_capabilities = [0u32; 6];
    // SAFETY: the arrays have the layout of the header and of the two sets of three masks.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_capset, header.as_ptr(), no_capabilities.as_ptr())
    })
    .map(drop)
}

/// Runs `work` with the rights of `user`, and then restores the caller's rights. Only for a forked
/// child.
pub fn acting_as<T>(user: &Account, work: impl FnOnce() -> T) -> nix::Result<T> {
    let own_uid = unistd::geteuid();
    let own_gid = unistd::getegid();
    let uid = Uid::from_raw(user.uid);
    let gid = Gid::from_raw(user.gid);
    if uid == own_uid && gid == own_gid {
        return Ok(work());
    }

    let own_groups = unistd::getgroups()?;
    let groups: Vec<Gid> = user.groups.iter().copied().map(Gid::from_raw).collect();
    let switch = || {
        unistd::setgroups(&groups)?;
        unistd::setresgid(gid, gid, own_gid)?;
        unistd::setresuid(uid, uid, own_uid)
    };
    let result = match switch() {
        Ok(()) => Ok(work()),
        Err(errno) => Err(errno),
    };

    let _ = unistd::setresuid(own_uid, own_uid, own_uid);
    let _ = unistd::setresgid(own_gid, own_gid, own_gid);
    let _ = unistd::setgroups(&own_groups);
    // A change of user clears the parent-death signal.
    signals::on_parent_death(Signal::KILL, super::parent_pid());
    result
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
    let forked = unsafe { unistd::fork() }.map_err(Obstacle::Becoming)?;
    let ForkResult::Parent { child } = forked else {
        match assume(user) {
            Ok(()) => super::exit(0),
            Err(errno) => super::exit(errno as u8),
        }
    };

    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills in.
    let wait = |flags: libc::c_int| unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, child.as_raw() as libc::id_t, &mut info, libc::WEXITED | flags);
        info.si_status()
    };
    // A zombie keeps its user, and the kernel checks a signal to it as to any other process.
    wait(libc::WNOWAIT);
    let signalled = signals::send_to_process(Pid(child.as_raw()), Signal::TERM);
    let exit_code = wait(0);
    match (exit_code, signalled) {
        (0, Err(Errno::EPERM)) => Err(Obstacle::Signalling),
        (0, _) => Ok(()),
        (errno, _) => Err(Obstacle::Becoming(Errno::from_raw(errno))),
    }
}
