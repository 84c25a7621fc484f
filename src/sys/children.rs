//! Adopting and reaping. nix's `waitpid` loses the status of a child killed by a real-time signal.

use super::{group_of, own_pid, signals};
use crate::process::{Pid, Status};
use crate::signal::Signal;
use nix::errno::Errno;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Ended {
        pid: Pid,
        status: Status,
        group: Option<Pid>,
    },
    Stopped {
        pid: Pid,
        signal: Signal,
    },
    /// There are children, and none has changed.
    Nothing,
    NoChildren,
}

/// Returns whether orphans will come to lameduck. qemu-user and some sandboxes refuse.
pub fn adopt_orphans() -> bool {
    // With SIGCHLD ignored the kernel would reap children itself, and their status would be lost.
    signals::restore_default(Signal::CHLD);
    own_pid() == 1 || nix::sys::prctl::set_child_subreaper(true).is_ok()
}

/// A child that has ended or stopped: its pid, which is 0 if there is none, how, and its status.
fn wait(kind: libc::idtype_t, id: Pid, leave_it: bool) -> nix::Result<(Pid, i32, i32)> {
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::__WALL;
    let flags = flags | if leave_it { libc::WNOWAIT } else { 0 };
    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills in as for SIGCHLD.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(kind, id as libc::id_t, &mut info, flags))?;
        Ok((info.si_pid(), info.si_code, info.si_status()))
    }
}

pub fn any() -> bool {
    wait(libc::P_ALL, 0, true).is_ok()
}

pub fn any_in_group(group: Pid) -> bool {
    group > 0 && wait(libc::P_PGID, group, true).is_ok()
}

/// Reaps one child, or reports that one has stopped.
pub fn next_change(with_group: bool) -> Change {
    let (mut found, mut group) = (wait(libc::P_ALL, 0, with_group), None);
    if let (Ok((pid @ 1.., ..)), true) = (found, with_group) {
        // It can only be read before the child is reaped.
        group = group_of(pid);
        found = wait(libc::P_PID, pid, false);
    }
    let signal = |number: i32| Signal::new(number).unwrap_or(Signal::KILL);
    let (pid, status) = match found {
        Err(_) => return Change::NoChildren,
        Ok((0, ..)) => return Change::Nothing,
        Ok((pid, libc::CLD_EXITED, code)) => (pid, Status::Exited(code as u8)),
        Ok((pid, libc::CLD_KILLED | libc::CLD_DUMPED, number)) => {
            (pid, Status::Killed(signal(number)))
        }
        Ok((pid, _, number)) => {
            return Change::Stopped {
                pid,
                signal: signal(number),
            };
        }
    };
    Change::Ended { pid, status, group }
}
