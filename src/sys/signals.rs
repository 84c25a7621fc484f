//! Receiving and sending signals.
//!
//! Masks go to the kernel directly: the C libraries leave signals 32 to 34 out of their sets.

use super::{own_pid, parent_pid};
use crate::types::{Pgid, Pid, Sender, SigInfo, Signal, SignalSet};
use nix::errno::Errno;
use nix::fcntl::{self, FcntlArg, OFlag};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;

const MASK_BYTES: usize = size_of::<u64>();
/// Signals are read in batches. The kernel hands out the lowest number first, so taken one by one a
/// flood of SIGHUP would keep SIGTERM waiting.
const BATCH: usize = 16;
/// The `si_code` of a signal that says that a descriptor can be read.
const POLL_IN: i32 = 1;

fn change_mask(how: libc::c_int, SignalSet(mask): SignalSet) {
    let no_old_set = ptr::null_mut::<u64>();
    // SAFETY: the set is readable for the size given.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const mask, no_old_set, MASK_BYTES)
    };
}

pub fn block_all() {
    change_mask(libc::SIG_SETMASK, SignalSet::FULL);
}

pub fn block_only(set: SignalSet) {
    change_mask(libc::SIG_SETMASK, set);
}

/// `command` would otherwise inherit the caller's mask.
pub fn unblock_all_in(command: &mut Command) {
    // SAFETY: the closure makes one system call, and touches none of the parent's memory.
    unsafe {
        command.pre_exec(|| {
            unblock_all();
            Ok(())
        })
    };
}

pub fn unblock_all() {
    change_mask(libc::SIG_SETMASK, SignalSet::EMPTY);
}

pub(super) fn unblock(signal: Signal) {
    change_mask(libc::SIG_UNBLOCK, SignalSet::EMPTY.with(signal));
}

/// Lets a pending `signal` have its effect.
fn deliver(signal: Signal) {
    unblock(signal);
    block_all();
}

/// The kernel's `struct sigaction`, oversized. The handler comes first; zero is the default.
type RawAction = [usize; 8];

fn swap_action(signal: Signal, new: *const RawAction, old: *mut RawAction) {
    // SAFETY: each pointer is null, or to an array at least as large as the kernel's structure.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal.number(), new, old, MASK_BYTES) };
}

pub fn restore_default(signal: Signal) {
    swap_action(signal, &[0; 8], ptr::null_mut());
}

pub(super) fn is_ignored(signal: Signal) -> bool {
    let mut action: RawAction = [0; 8];
    swap_action(signal, ptr::null(), &mut action);
    action[0] == libc::SIG_IGN
}

fn is_pending(signal: Signal) -> bool {
    let mut mask: u64 = 0;
    // SAFETY: the set is writable for the size given.
    unsafe { libc::syscall(libc::SYS_rt_sigpending, &raw mut mask, MASK_BYTES) };
    SignalSet(mask).contains(signal)
}

pub struct SignalFd {
    fd: OwnedFd,
    own_pid: Pid,
    is_blocking: bool,
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl SignalFd {
    pub fn open(SignalSet(wanted): SignalSet) -> io::Result<Self> {
        let flags = libc::SFD_CLOEXEC;
        // SAFETY: the set is readable for the size given.
        let fd =
            unsafe { libc::syscall(libc::SYS_signalfd4, -1, &raw const wanted, MASK_BYTES, flags) };
        let fd = Errno::result(fd)? as RawFd;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
        let own_pid = own_pid();
        Ok(Self { fd, own_pid, is_blocking: true })
    }

    /// Moves one batch of pending signals to `received`. With `wait`, blocks until one arrives.
    /// Even a ready descriptor may yield none: the kernel drops some signals as they are read.
    pub fn read(&mut self, wait: bool, received: &mut Vec<SigInfo>) {
        if self.is_blocking != wait {
            self.is_blocking = wait;
            let mode = if wait { OFlag::empty() } else { OFlag::O_NONBLOCK };
            let _ = fcntl::fcntl(&self.fd, FcntlArg::F_SETFL(mode));
        }

        let mut batch = MaybeUninit::<[libc::signalfd_siginfo; BATCH]>::uninit();
        // SAFETY: the buffer is writable for the size given.
        let bytes = unsafe {
            libc::read(self.fd.as_raw_fd(), batch.as_mut_ptr().cast(), size_of_val(&batch))
        };
        let count = usize::try_from(bytes).unwrap_or(0) / size_of::<libc::signalfd_siginfo>();
        // SAFETY: the kernel has filled `count` whole records.
        let records: &[libc::signalfd_siginfo] =
            unsafe { std::slice::from_raw_parts(batch.as_ptr().cast(), count) };

        for record in records {
            if let Some(signal) = Signal::new(record.ssi_signo as i32) {
                received.push(SigInfo { signal, sender: self.sender_of(record) });
            }
        }
    }

    fn sender_of(&self, record: &libc::signalfd_siginfo) -> Sender {
        match record.ssi_code {
            libc::SI_KERNEL => Sender::Kernel,
            libc::SI_QUEUE if is_wake(record) => Sender::Client(value(record) & NUMBER_MASK),
            POLL_IN => Sender::Relay,
            libc::SI_USER if Pid(record.ssi_pid as i32) == self.own_pid => Sender::Itself,
            _ => Sender::Other,
        }
    }
}

/// A control client wakes lameduck with SIGURG, which harms no other program. The signal's value is
/// this mark, and the 20-bit number of the client's socket.
const WAKE_MARK: u32 = 0x1d0 << 20;
const NUMBER_MASK: u32 = (1 << 20) - 1;

/// gVisor puts a queued signal's value in the status, which Linux leaves at 0.
fn value(record: &libc::signalfd_siginfo) -> u32 {
    (record.ssi_int | record.ssi_status) as u32
}

fn is_wake(record: &libc::signalfd_siginfo) -> bool {
    record.ssi_signo as i32 == libc::SIGURG && value(record) & !NUMBER_MASK == WAKE_MARK
}

/// The signal arrives from [`Sender::Client`].
pub fn wake(Pid(pid): Pid, number: u32) -> nix::Result<()> {
    let sival_ptr = ptr::without_provenance_mut((WAKE_MARK | number) as usize);
    // SAFETY: the value is only a number.
    Errno::result(unsafe { libc::sigqueue(pid, libc::SIGURG, libc::sigval { sival_ptr }) })
        .map(drop)
}

fn kill(pid: i32, signal_number: i32) -> nix::Result<()> {
    // SAFETY: no memory is involved.
    Errno::result(unsafe { libc::kill(pid, signal_number) }).map(drop)
}

/// To `kill`, group 1 means everyone and group 0 means lameduck's own.
fn kill_group(Pgid(group): Pgid, signal_number: i32) -> nix::Result<()> {
    if group <= 1 {
        return Err(Errno::ESRCH);
    }
    kill(-group, signal_number)
}

pub fn group_has_members(group: Pgid) -> bool {
    kill_group(group, 0) != Err(Errno::ESRCH)
}

pub fn send_to_process(Pid(pid): Pid, signal: Signal) -> nix::Result<()> {
    kill(pid, signal.number())
}

pub fn send_to_group(group: Pgid, signal: Signal) -> nix::Result<()> {
    kill_group(group, signal.number())
}

pub fn send_to_everyone(signal: Signal) -> nix::Result<()> {
    kill(-1, signal.number())
}

/// Signals the shell job that lameduck is part of, lameduck included.
pub fn send_to_own_group(signal: Signal) {
    let _ = kill(0, signal.number());
}

/// Sends `signal` to `group` so that it arrives from [`Sender::Relay`]. `kill` has no room for
/// such a mark, and `sigqueue` cannot reach a group, but the signal of a ready descriptor has both.
pub fn relay(Pgid(group): Pgid, signal: Signal) -> nix::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    if group <= 1 {
        return Err(Errno::ESRCH);
    }

    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    let set = |command: libc::c_int, value: libc::c_int| {
        // SAFETY: each of these commands takes a plain number.
        Errno::result(unsafe { libc::fcntl(reader.as_raw_fd(), command, value) })
    };
    set(libc::F_SETOWN, -group)?;
    set(F_SETSIG, signal.number())?;
    set(libc::F_SETFL, libc::O_ASYNC)?;

    let written = nix::unistd::write(&writer, b"!");
    // Closing the write end first would send the signal again.
    drop(reader);
    written.map(drop)
}

pub(super) fn send_to_self(signal: Signal) {
    let _ = send_to_process(own_pid(), signal);
}

/// Stops lameduck by `signal` until it is continued. Returns false if the kernel discarded the
/// signal, as it does for PID 1 and for an orphaned group, which no shell could resume.
pub fn suspend_self(signal: Signal, with_own_group: bool) -> bool {
    if with_own_group {
        send_to_own_group(signal);
    } else {
        send_to_self(signal);
    }
    deliver(signal);
    is_pending(Signal::CONT)
}

/// Dies of `signal`. Returns only in PID 1, which cannot die that way.
pub fn die_of(signal: Signal) {
    restore_default(signal);
    send_to_self(signal);
    deliver(signal);
}

/// Has the kernel send `signal` when `parent`, the caller's parent, dies.
pub fn on_parent_death(signal: Signal, parent: Pid) {
    // SAFETY: no memory is involved.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal.number() as libc::c_ulong) };
    if parent_pid() != parent {
        send_to_self(signal);
    }
}
