//! Adopting and reaping. nix's `waitpid` loses the status of a child killed by a real-time signal.

use crate::types::{ExitStatus, Pgid, Pid, Signal};
use nix::errno::Errno;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Exited(Pid, ExitStatus),
    Stopped(Pid, Signal),
    /// There are children, and none has changed.
    Nothing,
    NoChildren,
}

/// Returns whether orphans will come to lameduck. qemu-user and some sandboxes refuse.
pub fn become_subreaper() -> bool {
    nix::sys::prctl::set_child_subreaper(true).is_ok()
}

fn wait(kind: libc::idtype_t, id: i32, extra_flags: libc::c_int) -> Change {
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL | extra_flags;
    // SAFETY: all zeroes is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live local.
    if Errno::result(unsafe { libc::waitid(kind, id as libc::id_t, &mut info, flags) }).is_err() {
        return Change::NoChildren;
    }

    // SAFETY: the call has filled the structure in as for SIGCHLD, or left it all zeroes.
    let pid = Pid(unsafe { info.si_pid() });
    if pid == Pid(0) {
        return Change::Nothing;
    }
    // SAFETY: with a pid, the call has filled the structure in as for SIGCHLD.
    let status = unsafe { info.si_status() };
    let signal = || Signal::new(status).unwrap_or(Signal::KILL);
    match info.si_code {
        libc::CLD_EXITED => Change::Exited(pid, ExitStatus::Exited(status as u8)),
        libc::CLD_KILLED | libc::CLD_DUMPED => Change::Exited(pid, ExitStatus::Killed(signal())),
        _ => Change::Stopped(pid, signal()),
    }
}

pub fn any() -> bool {
    !matches!(peek(), Change::NoChildren)
}

pub fn any_in_group(Pgid(group): Pgid) -> bool {
    if group <= 0 {
        return false;
    }
    !matches!(wait(libc::P_PGID, group, libc::WNOWAIT), Change::NoChildren)
}

/// The next change, without reaping, so that the child can still be read in `/proc`.
pub fn peek() -> Change {
    wait(libc::P_ALL, 0, libc::WNOWAIT)
}

/// Reaps one child, or reports that one has stopped.
pub fn take_any() -> Change {
    wait(libc::P_ALL, 0, 0)
}

pub fn take(Pid(pid): Pid) -> Change {
    wait(libc::P_PID, pid, 0)
}
