//! What another process has open.

use super::{descriptors, parent_pid, signals};
use crate::types::{Pid, Pipe, Signal, Stdin};
use nix::fcntl::{self, OFlag};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// Runs `read` with the right to look into `/proc/PID/fd`, if that can be had. Root lacks it in
/// Docker, for want of `CAP_SYS_PTRACE`, but gains it by taking on the user's file identity.
/// `None` where that fails too, as it does once a process has dropped root without an `execve`.
/// `read` is given the link of its standard input, which is what shows whether there is access.
pub fn with_access<T>(
    pid: Pid,
    (uid, gid): (u32, u32),
    read: impl FnOnce(Vec<u8>) -> T,
) -> Option<T> {
    let input = || match fs::read_link(format!("/proc/{pid}/fd/0")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        link => Some(link.unwrap_or_default().into_os_string().into_vec()),
    };
    if let Some(link) = input() {
        return Some(read(link));
    }
    let (parent, mut death_signal) = (parent_pid(), 0);
    // SAFETY: the pointer is to a live local, and the other calls involve no memory.
    let result = unsafe {
        libc::prctl(libc::PR_GET_PDEATHSIG, &raw mut death_signal);
        let (own_gid, own_uid) = (libc::setfsgid(gid), libc::setfsuid(uid));
        let result = input().map(read);
        libc::setfsuid(own_uid as u32);
        libc::setfsgid(own_gid as u32);
        result
    };
    // A change of identity clears it.
    if let Some(signal) = Signal::new(death_signal) {
        signals::on_parent_death(signal, parent);
    }
    result
}

/// Only the link's text is read, because `stat` could hang on a dead network mount.
fn link(path: &Path) -> Option<Vec<u8>> {
    Some(fs::read_link(path).ok()?.into_os_string().into_vec())
}

fn inode(link: &[u8], kind: &str) -> Option<u64> {
    let number = link.strip_prefix(kind.as_bytes())?.strip_suffix(b"]")?;
    str::from_utf8(number).ok()?.parse().ok()
}

/// The standard input of `pid`, whose link is `file`, and a handle on it if it is a pipe.
pub fn input(
    pid: Pid,
    file: Vec<u8>,
    needs_mode: bool,
    flags: impl FnOnce() -> Option<i32>,
) -> (Stdin, Option<OwnedFd>) {
    let path = format!("/proc/{pid}/fd/0");
    let flags = (needs_mode || file.starts_with(b"pipe:")).then(flags).flatten().unwrap_or(0);
    let is_own =
        |&pipe: &u64| descriptors::pipe_inode(descriptors::standard_streams()[0]) == Some(pipe);
    let is_pipe =
        inode(&file, "pipe:[").is_some_and(|pipe| flags & libc::O_APPEND == 0 && !is_own(&pipe));
    let handle =
        is_pipe.then(|| fcntl::open(&*path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()));
    let input = Stdin {
        file,
        mode: flags & (libc::O_ACCMODE | libc::O_APPEND),
        pipe: is_pipe.then_some(Pipe::Open),
    };
    (input, handle.and_then(Result::ok))
}

/// The pipe is reopened as lameduck's own user, because it may be root's although its reader is not.
pub fn state_of_pipe(handle: &OwnedFd) -> Pipe {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    // With no events asked for, only a hang-up is reported.
    let has_hung_up =
        |pipe: OwnedFd| poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::empty())], 0u8) == Ok(1);
    let is_closed = fcntl::open(&*path, flags, Mode::empty()).is_ok_and(has_hung_up);
    if is_closed { Pipe::Closed } else { Pipe::Open }
}

/// The inodes of its sockets, lowest descriptor first.
pub fn sockets(pid: Pid) -> impl Iterator<Item = u64> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
    entries.filter_map(|entry| inode(&link(&entry.ok()?.path())?, "socket:["))
}
