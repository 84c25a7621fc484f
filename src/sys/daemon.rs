//! Leaving the terminal and the caller, and raising the limits that children inherit.

use super::{descriptors, exit, signals};
use crate::types::Signal;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{self, ForkResult};
use std::io::{self, PipeReader, PipeWriter, Read, Write};

/// A daemon whose caller is still waiting, and still sees its errors.
pub struct Daemon {
    caller: PipeWriter,
    log: PipeWriter,
}

/// Returns only in the daemon. The caller exits 0 at [`Daemon::detach`], or with `error_code` if
/// the daemon ends first. A process between the two passes the daemon's output to `keep_log`.
pub fn fork(error_code: u8, keep_log: impl FnOnce(PipeReader)) -> io::Result<Daemon> {
    let (mut from_daemon, caller) = io::pipe()?;
    let (output, log) = io::pipe()?;

    // SAFETY: there is only one thread.
    if let ForkResult::Parent { .. } = unsafe { unistd::fork() }? {
        drop(caller);
        drop(log);
        signals::unblock_all();
        let has_detached = from_daemon.read_exact(&mut [0]).is_ok();
        exit(if has_detached { 0 } else { error_code });
    }

    unistd::setsid()?;
    // SAFETY: there is still only one thread.
    if let ForkResult::Parent { .. } = unsafe { unistd::fork() }? {
        drop(caller);
        drop(log);
        descriptors::redirect_streams_to_null();
        descriptors::close_inherited(false);
        keep_log(output);
        // Until it is reaped, the daemon's pid would still look alive to a script.
        signals::restore_default(Signal::CHLD);
        let _ = nix::sys::wait::wait();
        exit(0);
    }
    Ok(Daemon { caller, log })
}

impl Daemon {
    pub fn detach(mut self) {
        descriptors::redirect_streams_to_null();
        let _ = unistd::dup2_stdout(&self.log);
        let _ = unistd::dup2_stderr(&self.log);
        let _ = self.caller.write(&[0]);
    }
}

/// Goes past the hard limit only if that is allowed, and otherwise up to it. Returns whether the
/// soft limit is now at least `least`.
pub fn raise_limit(resource: Resource, least: u64) -> bool {
    let Ok((soft, hard)) = getrlimit(resource) else {
        return false;
    };
    if soft >= least || setrlimit(resource, least, hard.max(least)).is_ok() {
        return true;
    }
    let _ = setrlimit(resource, hard, hard);
    false
}
