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
    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills in as for SIGCHLD.
    let found = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(kind, id as libc::id_t, &mut info, flags))
            .map(|_| (Pid(info.si_pid()), info.si_code, info.si_status()))
    };
    let signal = |number: i32| Signal::new(number).unwrap_or(Signal::KILL);
    match found {
        Err(_) => Change::NoChildren,
        Ok((Pid(0), ..)) => Change::Nothing,
        Ok((pid, libc::CLD_EXITED, code)) => Change::Exited(pid, ExitStatus::Exited(code as u8)),
        Ok((pid, libc::CLD_KILLED | libc::CLD_DUMPED, number)) => {
            Change::Exited(pid, ExitStatus::Killed(signal(number)))
        }
        Ok((pid, _, number)) => Change::Stopped(pid, signal(number)),
    }
}

pub fn any() -> bool {
    !matches!(peek(), Change::NoChildren)
}

pub fn any_in_group(group: Pgid) -> bool {
    let found = || wait(libc::P_PGID, group.0, libc::WNOWAIT);
    group.0 > 0 && !matches!(found(), Change::NoChildren)
}

/// The next change, without reaping, so that the child can still be read in `/proc`.
pub fn peek() -> Change {
    wait(libc::P_ALL, 0, libc::WNOWAIT)
}

/// Reaps one child, or reports that one has stopped.
pub fn take_any() -> Change {
    wait(libc::P_ALL, 0, 0)
}

pub fn take(pid: Pid) -> Change {
    wait(libc::P_PID, pid.0, 0)
}
