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
/// Over twice as many as lameduck has open before its first start.
const FEW: RawFd = 32;

/// Standard input, output and error, which [`fill_closed_streams`] has made sure are open.
pub(super) fn standard_streams() -> [BorrowedFd<'static>; 3] {
    // SAFETY: lameduck never closes them.
    STANDARD_STREAMS.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
}

/// `/dev/null`, or in an image without one, a pipe that is at its end.
pub(super) fn null(flags: OFlag) -> io::Result<OwnedFd> {
    let device = fcntl::open(c"/dev/null", OFlag::O_RDWR | flags, Mode::empty());
    Ok(device.or_else(|_| unistd::pipe2(flags & OFlag::O_CLOEXEC).map(|(reader, _)| reader))?)
}

pub(super) fn input_is_null() -> bool {
    let is_null = |status: stat::FileStat| {
        is_kind(&status, libc::S_IFCHR) && status.st_rdev == libc::makedev(1, 3)
    };
    stat::fstat(standard_streams()[0]).is_ok_and(is_null)
}

fn is_same_file(a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> bool {
    let identity = |status: stat::FileStat| (status.st_dev, status.st_ino);
    stat::fstat(a).map(identity) == stat::fstat(b).map(identity)
}

/// Whether `file` is the one that standard output or error goes to.
pub fn is_standard_output(file: &File) -> bool {
    let mut outputs = standard_streams().into_iter().skip(1);
    outputs.any(|output| is_same_file(output, file.as_fd()))
}

/// Unbuffered, and waiting for its reader.
pub fn print(text: &str) -> io::Result<()> {
    File::from(standard_streams()[1].try_clone_to_owned()?).write_all(text.as_bytes())
}

pub fn are_outputs_one() -> bool {
    is_same_file(standard_streams()[1], standard_streams()[2])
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
    // Without CAP_CHOWN it can still be opened to all, who cannot reach it anyway.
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

/// `None` if it is no pipe.
pub fn free_in_pipe(pipe: impl AsFd) -> Option<usize> {
    Some((fcntl::fcntl(&pipe, FcntlArg::F_GETPIPE_SZ).ok()? as usize).saturating_sub(unread(pipe)))
}

/// How many may be open.
pub fn limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft as usize)
}

/// As near to `soft` as the hard limit allows.
pub fn set_limit(soft: usize) {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(soft as u64), hard);
    }
}

/// Left closed, a stream's number would go to the next file or socket that anyone opens.
pub fn fill_closed_streams() {
    for fd in STANDARD_STREAMS {
        // SAFETY: no memory is involved.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
            // It takes the lowest free number, which is `fd`.
            let _ = null(OFlag::empty()).map(IntoRawFd::into_raw_fd);
        }
    }
}

/// Points the standard streams at `/dev/null`.
pub fn redirect_streams_to_null() {
    if let Ok(null) = null(OFlag::O_CLOEXEC) {
        let _ = [unistd::dup2_stdin(&null), unistd::dup2_stdout(&null), unistd::dup2_stderr(&null)];
    }
}

/// The inode of the pipe that `fd` is, if it is one.
pub(super) fn pipe_inode(fd: BorrowedFd<'_>) -> Option<u64> {
    let status = stat::fstat(fd).ok()?;
    is_kind(&status, libc::S_IFIFO).then_some(status.st_ino)
}

/// Closes the descriptors above 2 that lameduck inherited. They are told by their lack of
/// `FD_CLOEXEC`, which all of lameduck's own have and which none can keep through an `execve`.
///
/// With `has_opened_few`, lameduck's own descriptors all have low numbers, unless those were taken.
/// The high ones can then be closed in one call, which is much quicker than listing `/proc`.
pub fn close_inherited(has_opened_few: bool) {
    // SAFETY: no memory is involved.
    let is_open = |&fd: &RawFd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0;
    let low: Option<Vec<RawFd>> = has_opened_few.then(|| (3..FEW).filter(is_open).collect());
    let low = low.filter(|low| low.len() < FEW as usize / 2 && close_range(FEW, RawFd::MAX));
    for fd in low.unwrap_or_else(|| open_or_possible().collect()) {
        // SAFETY: without the flag, nothing in this process owns the descriptor.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}

/// The caller must not use any descriptor in the range again. Returns false on an old kernel.
fn close_range(first: RawFd, last: RawFd) -> bool {
    // SAFETY: the caller sees to that.
    first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0
}

/// A copy with a number of at least `lowest`.
pub(super) fn copy_above(fd: impl AsFd, lowest: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call has just made the descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(fcntl::fcntl(fd, FcntlArg::F_DUPFD_CLOEXEC(lowest))?) })
}

/// Gives `sockets` the numbers from 3 up, and closes every higher descriptor but `kept`, which must
/// not have one of those numbers. Only for a forked child.
pub(super) fn keep_only(sockets: &[BorrowedFd<'_>], kept: RawFd) -> io::Result<()> {
    let first_free = 3 + sockets.len() as RawFd;
    // The numbers that they have now may be among those that they are to get.
    let copies = sockets
        .iter()
        .map(|it| copy_above(it, first_free))
        .collect::<io::Result<Vec<OwnedFd>>>()?;
    for (number, copy) in (3..).zip(copies) {
        // SAFETY: the child does not use the descriptor that this replaces again.
        Errno::result(unsafe { libc::dup2(copy.as_raw_fd(), number) })?;
    }
    close_all_but(first_free, &[kept]);
    Ok(())
}

/// Closes every descriptor from `first` up but the `kept`, which are in rising order.
pub(super) fn close_all_but(first: RawFd, kept: &[RawFd]) {
    let starts = [first].into_iter().chain(kept.iter().map(|it| it + 1));
    let ends = kept.iter().map(|it| it - 1).chain([RawFd::MAX]);
    if !starts.zip(ends).all(|(start, end)| close_range(start, end)) {
        // Before Linux 5.9, and under seccomp profiles of that age.
        for fd in open_or_possible().filter(|fd| *fd >= first && !kept.contains(fd)) {
            // SAFETY: as for the range.
            unsafe { libc::close(fd) };
        }
    }
}

/// The open descriptors above 2 or, without `/proc`, every number that could be one.
fn open_or_possible() -> impl Iterator<Item = RawFd> {
    let listed = numbers_in("/proc/self/fd");
    let last = match listed {
        Ok(_) => 0,
        Err(_) => limit().clamp(1024, MAX_SEARCHED) as RawFd,
    };
    let all = listed.into_iter().flatten().chain(0..last);
    all.filter(|&fd| fd > 2)
}
