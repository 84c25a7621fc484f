//! The descriptors that lameduck inherits.

use super::folder::numbers_in;
use super::safe_path::is_kind;
use super::users::Account;
use nix::errno::Errno;
use nix::fcntl::{self, FcntlArg, OFlag};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{self, Mode};
use nix::unistd;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

const STANDARD_STREAMS: [RawFd; 3] = [0, 1, 2];
/// How far to go where descriptors must be closed one at a time.
const MAX_SEARCHED: usize = 65_535;
/// Over twice as many descriptors as lameduck has open before its first start.
const FEW: RawFd = 32;

/// Standard input, output and error, which [`fill_closed_streams`] has made sure are open.
pub(super) fn standard_streams() -> [BorrowedFd<'static>; 3] {
    // SAFETY: lameduck never closes them.
    STANDARD_STREAMS.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// `/dev/null`, or in an image without one, a pipe that is at its end.
pub(super) fn null(flags: OFlag) -> io::Result<OwnedFd> {
    if let Ok(device) = fcntl::open(c"/dev/null", OFlag::O_RDWR | flags, Mode::empty()) {
        return Ok(device);
    }
    let (read_end, write_end) = unistd::pipe2(flags & OFlag::O_CLOEXEC)?;
    drop(write_end);
    Ok(read_end)
}

pub(super) fn input_is_null() -> bool {
    let [input, ..] = standard_streams();
    let Ok(status) = stat::fstat(input) else {
        return false;
    };
    is_kind(&status, libc::S_IFCHR) && status.st_rdev == libc::makedev(1, 3)
}

fn is_same_file(one: BorrowedFd<'_>, other: BorrowedFd<'_>) -> bool {
    let identity = |status: stat::FileStat| (status.st_dev, status.st_ino);
    stat::fstat(one).map(identity) == stat::fstat(other).map(identity)
}

/// Whether `file` is the one that standard output or error goes to.
pub fn is_standard_output(file: &File) -> bool {
    let [_, output, error] = standard_streams();
    is_same_file(output, file.as_fd()) || is_same_file(error, file.as_fd())
}

/// Writes to standard output with no buffer, and waits for the reader.
pub fn print(text: &str) -> io::Result<()> {
    let [_, output, _] = standard_streams();
    File::from(output.try_clone_to_owned()?).write_all(text.as_bytes())
}

pub fn are_outputs_one() -> bool {
    let [_, output, error] = standard_streams();
    is_same_file(output, error)
}

pub struct Pipe {
    pub read_end: OwnedFd,
    pub write_end: OwnedFd,
}

/// A pipe that lameduck reads without waiting.
pub fn output_pipe() -> io::Result<Pipe> {
    let (read_end, write_end) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    set_nonblocking(&read_end)?;
    Ok(Pipe { read_end, write_end })
}

pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    fcntl::fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(())
}

/// A pipe that lameduck writes without waiting. No shell reads one with `O_APPEND`, so that flag
/// tells a scan that its readers are in no pipeline.
pub fn input_pipe() -> io::Result<Pipe> {
    let (read_end, write_end) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    fcntl::fcntl(&read_end, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    set_nonblocking(&write_end)?;
    Ok(Pipe { read_end, write_end })
}

/// A write end with no flag set. `O_NONBLOCK` belongs to the open file, so a mere copy would share
/// it with every earlier run, and with what those left running. Only `/proc` can open a pipe anew.
pub(super) fn reopen_write_end(pipe: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let path = format!("/proc/self/fd/{}", pipe.as_raw_fd());
    let write_end = match fcntl::open(&*path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty()) {
        Ok(write_end) => write_end,
        Err(_) => pipe.try_clone_to_owned()?,
    };
    fcntl::fcntl(&write_end, FcntlArg::F_SETFL(OFlag::empty()))?;
    Ok(write_end)
}

/// Lets `user` reopen a pipe, as `/dev/stdout` does.
pub(super) fn give_pipe(pipe: BorrowedFd<'_>, user: &Account) {
    // Without CAP_CHOWN the pipe can still be opened up to all. Other users have no path to it
    // anyway.
    if std::os::unix::fs::fchown(pipe, Some(user.uid), Some(user.gid)).is_err() {
        let _ = stat::fchmod(pipe, Mode::from_bits_truncate(0o666));
    }
}

/// How many bytes wait in a pipe.
pub fn unread(pipe: impl AsFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: the pointer is to a live local of the type that the call fills in.
    unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// How many more bytes the pipe can hold. `None` if the descriptor is no pipe.
pub fn free_in_pipe(pipe: impl AsFd) -> Option<usize> {
    let capacity = fcntl::fcntl(&pipe, FcntlArg::F_GETPIPE_SZ).ok()? as usize;
    Some(capacity.saturating_sub(unread(pipe)))
}

/// How many descriptors may be open.
pub fn limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft as usize)
}

/// Sets the limit on descriptors as near to `soft` as the hard limit allows.
pub fn set_limit(soft: usize) {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft as u64), hard);
    }
}

fn is_open(fd: RawFd) -> bool {
    // SAFETY: no memory is involved.
    unsafe { libc::fcntl(fd, libc::F_GETFD) >= 0 }
}

/// Left closed, a stream's number would go to the next file or socket that anyone opens.
pub fn fill_closed_streams() {
    for fd in STANDARD_STREAMS {
        if !is_open(fd) {
            // The new descriptor takes the lowest free number, which is `fd`.
            let _ = null(OFlag::empty()).map(IntoRawFd::into_raw_fd);
        }
    }
}

/// Points the standard streams at `/dev/null`.
pub fn redirect_streams_to_null() {
    if let Ok(null) = null(OFlag::O_CLOEXEC) {
        let _ = unistd::dup2_stdin(&null);
        let _ = unistd::dup2_stdout(&null);
        let _ = unistd::dup2_stderr(&null);
    }
}

/// The inode of the pipe that `fd` is, if it is one.
pub(super) fn pipe_inode(fd: BorrowedFd<'_>) -> Option<u64> {
    let status = stat::fstat(fd).ok()?;
    if is_kind(&status, libc::S_IFIFO) { Some(status.st_ino) } else { None }
}

/// Closes the descriptors above 2 that lameduck inherited. These lack `FD_CLOEXEC`, which all of
/// lameduck's own have and which none can keep through an `execve`.
///
/// With `has_opened_few`, the caller vouches that lameduck has opened only a few descriptors so far.
/// These have low numbers, unless inherited ones took them all. So the high numbers can be
/// closed in one call, which is much quicker than listing `/proc`.
pub fn close_inherited(has_opened_few: bool) {
    if has_opened_few {
        let low: Vec<RawFd> = (3..FEW).filter(|&fd| is_open(fd)).collect();
        let has_low_numbers_to_spare = low.len() < FEW as usize / 2;
        // SAFETY: the kernel gives out the lowest free number, and many below `FEW` are free. So
        // nothing in lameduck owns a higher one. That rests on the caller's `has_opened_few`,
        // which cannot be checked here.
        if has_low_numbers_to_spare && unsafe { close_range(FEW, RawFd::MAX) } {
            for fd in low {
                close_if_inherited(fd);
            }
            return;
        }
    }
    for fd in open_or_possible() {
        close_if_inherited(fd);
    }
}

fn close_if_inherited(fd: RawFd) {
    // SAFETY: without `FD_CLOEXEC`, nothing in this process owns the descriptor.
    unsafe {
        if libc::fcntl(fd, libc::F_GETFD) == 0 {
            libc::close(fd);
        }
    }
}

/// Closes `first` to `last`, both included. Returns false on an old kernel.
///
/// # Safety
/// Whatever owns or borrows a descriptor in the range must never use or drop it again. The number
/// may by then belong to another file.
unsafe fn close_range(first: RawFd, last: RawFd) -> bool {
    if first > last {
        return true;
    }
    // SAFETY: no memory is involved, and the caller vouches for the descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) == 0 }
}

/// A copy with a number of at least `lowest`.
pub(super) fn copy_above(fd: impl AsFd, lowest: RawFd) -> io::Result<OwnedFd> {
    let copy = fcntl::fcntl(fd, FcntlArg::F_DUPFD_CLOEXEC(lowest))?;
    // SAFETY: the call has just made the descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Gives `sockets` the numbers from 3 up, and closes every higher descriptor but `kept`, which must
/// not have one of those numbers.
///
/// # Safety
/// Whatever owns or borrows a descriptor above 2 other than `kept` must never use or drop it again.
/// Only a forked child can promise that.
pub(super) unsafe fn keep_only(sockets: &[BorrowedFd<'_>], kept: RawFd) -> io::Result<()> {
    let first_free = 3 + sockets.len() as RawFd;
    // The numbers that the sockets have now may be among those that they are to get.
    let copies = sockets
        .iter()
        .map(|socket| copy_above(socket, first_free))
        .collect::<io::Result<Vec<OwnedFd>>>()?;
    for (number, copy) in (3..).zip(copies) {
        // SAFETY: the caller has given up the descriptor that this replaces.
        Errno::result(unsafe { libc::dup2(copy.as_raw_fd(), number) })?;
    }
    // SAFETY: the copies have been dropped, and the caller has given up all the others.
    unsafe { close_all_but(first_free, &[kept]) };
    Ok(())
}

/// Closes every descriptor from `first` up but the `kept`, which are in rising order.
///
/// # Safety
/// Whatever owns or borrows one of the closed descriptors must never use or drop it again.
pub(super) unsafe fn close_all_but(first: RawFd, kept: &[RawFd]) {
    let gap_starts = [first].into_iter().chain(kept.iter().map(|fd| fd + 1));
    let gap_ends = kept.iter().map(|fd| fd - 1).chain([RawFd::MAX]);
    for (start, end) in gap_starts.zip(gap_ends) {
        // SAFETY: no kept descriptor is in the gap, and the caller has given up the others.
        if unsafe { close_range(start, end) } {
            continue;
        }

        // The call is missing before Linux 5.9, and under seccomp profiles of that age.
        for fd in open_or_possible().filter(|fd| *fd >= first && !kept.contains(fd)) {
            // SAFETY: the caller has given up the descriptor.
            unsafe { libc::close(fd) };
        }
        return;
    }
}

/// The open descriptors above 2 or, without `/proc`, every number that could be one.
fn open_or_possible() -> impl Iterator<Item = RawFd> {
    let (listed, possible) = match numbers_in("/proc/self/fd") {
        Ok(listed) => (listed, 0..0),
        Err(_) => (Vec::new(), 0..limit().clamp(1024, MAX_SEARCHED) as RawFd),
    };
    listed.into_iter().chain(possible).filter(|&fd| fd > 2)
}
