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

/// Looks for an ended child without reaping it. The pid is 0 if none has ended.
fn peek(kind: libc::idtype_t, id: Pid) -> nix::Result<Pid> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills in as for SIGCHLD.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(kind, id as libc::id_t, &mut info, flags))?;
        Ok(info.si_pid())
    }
}

pub fn any() -> bool {
    peek(libc::P_ALL, 0).is_ok()
}

pub fn any_in_group(group: Pid) -> bool {
    group > 0 && peek(libc::P_PGID, group).is_ok()
}

/// Reaps one child, or reports that one has stopped. Its group can only be read beforehand.
pub fn next_change(with_group: bool) -> Change {
    let ended = with_group.then(|| peek(libc::P_ALL, 0).ok()).flatten();
    let ended = ended.filter(|&pid| pid != 0);
    let group = ended.and_then(group_of);
    let (mut raw, flags) = (0, libc::WNOHANG | libc::WUNTRACED | libc::__WALL);
    // SAFETY: `raw` is writable.
    let pid = unsafe { libc::waitpid(ended.unwrap_or(-1), &mut raw, flags) };
    let signal = |number: i32| Signal::new(number).unwrap_or(Signal::KILL);
    let status = match pid {
        ..0 => return Change::NoChildren,
        0 => return Change::Nothing,
        _ if libc::WIFSTOPPED(raw) => {
            return Change::Stopped {
                pid,
                signal: signal(libc::WSTOPSIG(raw)),
            };
        }
        _ if libc::WIFSIGNALED(raw) => Status::Killed(signal(libc::WTERMSIG(raw))),
        _ => Status::Exited(libc::WEXITSTATUS(raw) as u8),
    };
    Change::Ended { pid, status, group }
}
