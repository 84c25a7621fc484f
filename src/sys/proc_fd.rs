//! What another process has open.

use super::{descriptors, parent_pid, signals};
use crate::types::{Pid, Pipe, Signal, Stdin};
use nix::fcntl::{self, OFlag};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;

/// The real user and group of a process.
#[derive(Clone, Copy)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// Runs `read` with the right to look into `/proc/PID/fd`, if that can be had. Root lacks it in
/// Docker, for want of `CAP_SYS_PTRACE`, but gains it by taking on the user's file identity.
/// `None` where that fails too, as it does once a process has dropped root without an `execve`.
/// `read` is given the link of the process's standard input, since reading that is the test.
pub fn with_access<T>(pid: Pid, owner: Owner, read: impl FnOnce(Vec<u8>) -> T) -> Option<T> {
    let input = || match fs::read_link(format!("/proc/{pid}/fd/0")) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        link => Some(link.unwrap_or_default().into_os_string().into_vec()),
    };
    if let Some(link) = input() {
        return Some(read(link));
    }
    let parent = parent_pid();
    let mut death_signal = 0;
    // SAFETY: the pointer is to a live local, and the other calls involve no memory.
    let result = unsafe {
        libc::prctl(libc::PR_GET_PDEATHSIG, &raw mut death_signal);
        let own_gid = libc::setfsgid(owner.gid);
        let own_uid = libc::setfsuid(owner.uid);
        let result = input().map(read);
        libc::setfsuid(own_uid as u32);
        libc::setfsgid(own_gid as u32);
        result
    };
    // A change of identity clears the parent-death signal.
    if let Some(signal) = Signal::new(death_signal) {
        signals::on_parent_death(signal, parent);
    }
    result
}

/// The inode in a link such as `pipe:[7]`. Only a link's text is ever read, because `stat` could
/// hang on a dead network mount.
fn inode(link: &[u8], prefix: &str) -> Option<u64> {
    let number = link.strip_prefix(prefix.as_bytes())?.strip_suffix(b"]")?;
    str::from_utf8(number).ok()?.parse().ok()
}

/// A process's standard input, as far as it is read with that process's access.
pub struct Input {
    stdin: Stdin,
    pipe: Option<OwnedFd>,
}

impl Input {
    /// `link` is the target of the descriptor. `read_flags` is called only if the flags matter.
    pub fn open(
        pid: Pid,
        link: Vec<u8>,
        needs_mode: bool,
        read_flags: impl FnOnce() -> Option<i32>,
    ) -> Self {
        let pipe_inode = inode(&link, "pipe:[");
        let mut flags = 0;
        if needs_mode || pipe_inode.is_some() {
            flags = read_flags().unwrap_or(0);
        }
        let mode = flags & (libc::O_ACCMODE | libc::O_APPEND);
        let mut stdin = Stdin { file: link, mode, pipe: None };

        let [own_stdin, ..] = descriptors::standard_streams();
        if pipe_inode.is_none()
            || flags & libc::O_APPEND != 0
            || pipe_inode == descriptors::pipe_inode(own_stdin)
        {
            return Self { stdin, pipe: None };
        }
        stdin.pipe = Some(Pipe::Open);
        let path = format!("/proc/{pid}/fd/0");
        let pipe = fcntl::open(path.as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        Self { stdin, pipe: pipe.ok() }
    }

    /// Call this as lameduck's own user, because root may own a pipe whose reader is another user.
    pub fn into_stdin(mut self) -> Stdin {
        if self.pipe.as_ref().is_some_and(has_hung_up) {
            self.stdin.pipe = Some(Pipe::Closed);
        }
        self.stdin
    }
}

fn has_hung_up(handle: &OwnedFd) -> bool {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    let Ok(pipe) = fcntl::open(path.as_str(), flags, Mode::empty()) else { return false };
    // With no events asked for, only a hang-up is reported.
    poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::empty())], 0u8) == Ok(1)
}

pub struct OpenSocket {
    pub fd: RawFd,
    pub inode: u64,
}

/// The socket that `pid` has open as `fd`, if it is one.
pub fn socket(pid: Pid, fd: RawFd) -> Option<OpenSocket> {
    let link = fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
    let inode = inode(&link.into_os_string().into_vec(), "socket:[")?;
    Some(OpenSocket { fd, inode })
}

/// The sockets of `pid`, lowest descriptor first. They are read as they are asked for.
pub fn sockets(pid: Pid) -> impl Iterator<Item = OpenSocket> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
    entries.filter_map(move |entry| socket(pid, entry.ok()?.file_name().to_str()?.parse().ok()?))
}
