//! Every system call, and all `unsafe`. Nothing here knows what the calls are for.
//!
//! lameduck has one thread and keeps every signal blocked. Much of this module relies on both.

#![allow(unsafe_code)]

pub mod children;
pub mod connections;
pub mod descriptors;
pub mod files;
pub mod poll;
pub mod program;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod stderr;
pub mod table;
pub mod terminal;
mod vfork;

use crate::process::Pid;

pub fn own_pid() -> Pid {
    nix::unistd::getpid().as_raw()
}

/// 0 when the group was founded outside this PID namespace.
pub fn own_group() -> Pid {
    nix::unistd::getpgrp().as_raw()
}

pub fn group_of(pid: Pid) -> Option<Pid> {
    let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(pid)));
    group.ok().map(nix::unistd::Pid::as_raw)
}

/// Why a call failed, without the "(os error 2)" that `io::Error` appends.
pub fn reason(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}
