//! Every system call, and all `unsafe`. This module reports facts and decides nothing.
//!
//! lameduck has one thread and keeps every signal blocked. Much of this module relies on both.

#![allow(unsafe_code)]

pub mod ask_child;
pub mod children;
pub mod daemon;
pub mod descriptors;
pub mod diag;
pub mod env_file;
pub mod files;
pub mod folder;
pub mod poll;
pub mod proc;
pub mod proc_fd;
pub mod program;
pub mod safe_path;
pub mod servers;
pub mod shared;
pub mod signals;
pub mod socket_file;
pub mod sockets;
pub mod spawn;
pub mod stream_socket;
pub mod streams;
pub mod tag;
pub mod tcp;
pub mod terminal;
pub mod unix;
pub mod users;
pub mod write_queue;

use crate::types::{Pgid, Pid, Sid};
use nix::unistd;
use std::ffi::{CStr, c_char};

pub fn own_pid() -> Pid {
    Pid(unistd::getpid().as_raw())
}

pub fn host_name() -> String {
    unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

pub fn parent_pid() -> Pid {
    Pid(unistd::getppid().as_raw())
}

/// Whether the environment's `variable` holds lameduck's pid.
pub fn is_named_by(variable: &str) -> bool {
    let Ok(value) = std::env::var(variable) else {
        return false;
    };
    value.trim().parse().map(Pid) == Ok(own_pid())
}

pub fn own_group() -> Pgid {
    Pgid(unistd::getpgrp().as_raw())
}

pub fn own_session() -> Sid {
    Sid(unistd::getsid(None).map_or(0, unistd::Pid::as_raw))
}

pub fn group_of(Pid(pid): Pid) -> Option<Pgid> {
    let group = unistd::getpgid(Some(unistd::Pid::from_raw(pid))).ok()?;
    Some(Pgid(group.as_raw()))
}

/// Why a call failed, without the "(os error 2)" that `io::Error` appends.
pub fn reason(error: impl Into<std::io::Error>) -> String {
    let text = error.into().to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}

/// `_exit`, for a forked child.
pub fn exit(code: u8) -> ! {
    // SAFETY: no memory is involved.
    unsafe { libc::_exit(code.into()) }
}

/// The strings of `argv` or `environ`. Unlike `std::env`, this copies nothing, and works on musl
/// without Rust's start-up code.
///
/// # Safety
/// `list` must be a null-terminated array of C strings that are never freed or changed.
pub unsafe fn c_strings(list: *const *const c_char) -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: the caller vouches for the list, and nothing is read past its null.
    (0..).map_while(move |index| unsafe {
        let start = (*list.add(index)).as_ref()?;
        Some(CStr::from_ptr(start).to_bytes())
    })
}
