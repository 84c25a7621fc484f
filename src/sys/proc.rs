//! The process table, from `/proc`.

use super::folder::numbers_in;
use super::proc_fd::{self, Owner};
use super::{own_pid, tag};
use crate::types::{Address, Details, Pgid, Pid, Process, Sid, SignalSet, Tag, Wchan};
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::time::{ClockId, clock_gettime};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

/// `USER_HZ` is 100 on every architecture that matters.
const TICK: Duration = Duration::from_millis(10);

/// A Java class path can come before the name of the program, and is one argument at most this long.
const MAX_CMDLINE: usize = 128 << 10;

/// Reads files under `/proc` into one buffer.
pub struct Proc {
    buffer: Vec<u8>,
    own_pid: Pid,
    ran_short: bool,
}

impl Proc {
    /// `None` if there is no `/proc`, or it belongs to another PID namespace.
    pub fn open() -> Option<Self> {
        let mut proc = Self { buffer: vec![0; 4096], own_pid: own_pid(), ran_short: false };
        // `NSpid` has a number for each namespace from that of the mount down to lameduck's
        // namespace.
        let status = proc.read("self", "status")?;
        let pids = field(status, "NSpid:").or_else(|| field(status, "Pid:"))?;
        if pids.parse().map(Pid) != Ok(proc.own_pid) {
            return None;
        }
        Some(proc)
    }

    /// For a forked child that looks at the descendants of its parent.
    pub fn on_behalf_of(self, parent: Pid) -> Self {
        Self { own_pid: parent, ..self }
    }

    pub fn own_pid(&self) -> Pid {
        self.own_pid
    }

    /// Whether a read has failed for want of descriptors or memory, and so proved nothing.
    pub fn ran_short(&self) -> bool {
        self.ran_short
    }

    fn note_shortage<T>(&mut self, result: io::Result<T>) -> Option<T> {
        self.ran_short |= result.as_ref().is_err_and(|error| {
            error.kind() == io::ErrorKind::OutOfMemory
                || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        });
        result.ok()
    }

    /// Every process on the host, in no useful order.
    pub fn pids(&mut self) -> Option<impl ExactSizeIterator<Item = Pid> + use<>> {
        Some(self.note_shortage(numbers_in("/proc"))?.into_iter().map(Pid))
    }

    fn read(&mut self, pid: impl Display, name: &str) -> Option<&[u8]> {
        let file = self.note_shortage(open(&format!("/proc/{pid}/{name}")))?;
        let length = self.fill(&file, name)?;
        Some(&self.buffer[..length])
    }

    fn fill(&mut self, file: &File, name: &str) -> Option<usize> {
        let mut length = 0;
        loop {
            let added = file.read_at(&mut self.buffer[length..], length as u64).ok()?;
            length += added;
            // A list of children comes a page at a time. Other files come whole, if there is room.
            let may_go_on =
                length == self.buffer.len() || (name.ends_with("children") && added > 2048);
            if added == 0 || !may_go_on || (name == "cmdline" && length >= MAX_CMDLINE) {
                return Some(length);
            }
            if length == self.buffer.len() {
                let reserved = self.buffer.try_reserve_exact(length);
                self.note_shortage(reserved.map_err(io::Error::from))?;
                self.buffer.resize(length * 2, 0);
            }
        }
    }

    /// `None` if the process is gone.
    pub fn process(&mut self, pid: Pid) -> Option<Process> {
        parse_stat(pid, self.read(pid, "stat")?)
    }

    /// The children of each thread, oldest first. `None` if the process is gone, or the kernel
    /// keeps no such lists.
    pub fn children(&mut self, pid: Pid, threads: u32) -> Option<Vec<Pid>> {
        let Pid(main_thread) = pid;
        let threads = match threads {
            1 => vec![main_thread],
            _ => self.note_shortage(numbers_in(&format!("/proc/{pid}/task")))?,
        };
        let mut found: Option<Vec<Pid>> = None;
        for thread in threads {
            if let Some(list) = self.read(pid, &format!("task/{thread}/children")) {
                let found = found.get_or_insert_default();
                if let Err(error) = found.try_reserve(list.len() / 2) {
                    return self.note_shortage(Err(error.into()));
                }
                let numbers = str::from_utf8(list).ok()?.split_ascii_whitespace();
                found.extend(numbers.filter_map(|number| number.parse().ok().map(Pid)));
            }
        }
        found
    }

    pub fn tag(&mut self, pid: Pid) -> Option<Tag> {
        let limits = field(self.read(pid, "limits")?, "Max file locks")?;
        tag::from_limit(limits.split(' ').next()?.parse().ok()?, self.own_pid)
    }

    pub fn cmdline(&mut self, process: &Process) -> Vec<u8> {
        // Reading the arguments takes a lock that a process stuck in the kernel may never release.
        if process.state == 'D' {
            return Vec::new();
        }
        self.read(process.pid, "cmdline").unwrap_or_default().into()
    }

    /// Fills in the details that anyone may read. The rest need the access of the returned owner.
    pub fn read_signals_and_arguments(&mut self, process: &mut Process) -> Owner {
        let status = self.read(process.pid, "status").unwrap_or_default();
        let mask = |name: &str| number(status, name, 16).map(SignalSet);
        let owner = owner(status);
        let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from);
        let started = Duration::from_millis(process.start_time * TICK.as_millis() as u64);
        process.details = Details {
            caught: mask("SigCgt:"),
            blocked: mask("SigBlk:").unwrap_or_default(),
            ignored: mask("SigIgn:").unwrap_or_default(),
            switches: number(status, "voluntary_ctxt_switches:", 10).unwrap_or(0),
            age: uptime.saturating_sub(started),
            ..Details::default()
        };
        process.details.cmdline = self.cmdline(process);
        owner
    }

    pub fn read_wchan(&mut self, process: &mut Process, owner: Owner) {
        proc_fd::with_access(process.pid, owner, |_| self.fill_in_wchan(process));
    }

    /// `listeners` runs with access to the descriptors. `needs_mode` says whether it matters how
    /// standard input is open.
    pub fn read_wchan_and_descriptors(
        &mut self,
        process: &mut Process,
        owner: Owner,
        needs_mode: bool,
        listeners: impl FnOnce() -> Vec<Address>,
    ) {
        let pid = process.pid;
        let input = proc_fd::with_access(pid, owner, |stdin_link| {
            self.fill_in_wchan(process);
            process.details.listeners = listeners();
            proc_fd::Input::open(pid, stdin_link, needs_mode, || self.stdin_flags(pid))
        });
        process.details.stdin = input.map(proc_fd::Input::into_stdin);
    }

    fn stdin_flags(&mut self, pid: Pid) -> Option<i32> {
        i32::from_str_radix(field(self.read(pid, "fdinfo/0")?, "flags:")?, 8).ok()
    }

    fn fill_in_wchan(&mut self, process: &mut Process) {
        let wchan = self.read(process.pid, "wchan").unwrap_or_default();
        let details = &mut process.details;
        details.wchan = match wchan {
            b"" | b"0" => Wchan::Unknown,
            b"do_wait" | b"kernel_wait4" => Wchan::Wait,
            name if name.starts_with(b"sigsuspend") => Wchan::Sigsuspend,
            _ => Wchan::Other,
        };
        // While a program such as tini sleeps in `sigwait`, what it waits for shows as unblocked.
        if wchan.starts_with(b"do_sigtimedwait") {
            let SignalSet(ignored) = details.ignored;
            let SignalSet(blocked) = details.blocked;
            details.blocked = SignalSet(blocked | !ignored);
        }
    }

    /// The inodes of all the sockets of `pid`. `None` if its descriptors cannot be read.
    pub fn sockets(&mut self, pid: Pid) -> Option<Vec<u64>> {
        let owner = owner(self.read(pid, "status")?);
        proc_fd::with_access(pid, owner, |_| {
            proc_fd::sockets(pid).map(|socket| socket.inode).collect()
        })
    }

    pub fn has_runnable_thread(&mut self, process: &Process) -> bool {
        if process.state == 'R' {
            return true;
        }
        if process.threads <= 1 {
            return false;
        }
        let pid = process.pid;
        for thread in numbers_in(&format!("/proc/{pid}/task")).unwrap_or_default() {
            let stat = self.read(pid, &format!("task/{thread}/stat")).unwrap_or_default();
            if stat_fields(stat).and_then(|mut fields| fields.next()) == Some("R") {
                return true;
            }
        }
        false
    }
}

/// musl's `open` takes a second call for `O_CLOEXEC`, and its `openat` does not.
fn open(path: &str) -> io::Result<File> {
    Ok(fcntl::openat(fcntl::AT_FDCWD, path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?
        .into())
}

/// The CPU time of all the threads of `pid`. Unlike the ticks in `/proc`, this is exact.
pub fn cpu_time(Pid(pid): Pid) -> Duration {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid));
    clock.and_then(clock_gettime).map_or(Duration::ZERO, Duration::from)
}

fn owner(status: &[u8]) -> Owner {
    let id = |name: &str| number(status, name, 10).unwrap_or(0) as u32;
    Owner { uid: id("Uid:"), gid: id("Gid:") }
}

/// The first number in a field of `/proc/PID/status`.
pub(super) fn number(status: &[u8], name: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(field(status, name)?.split_ascii_whitespace().next()?, radix).ok()
}

pub(super) fn field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes()))?;
    str::from_utf8(value.trim_ascii()).ok()
}

/// The fields of `/proc/PID/stat` after the name, from the state on. The name may hold anything,
/// `) ` included, so they are counted from the last `)`.
pub(super) fn stat_fields(stat: &[u8]) -> Option<impl Iterator<Item = &str>> {
    let close = stat.iter().rposition(|&byte| byte == b')')?;
    Some(str::from_utf8(&stat[close + 1..]).ok()?.split_ascii_whitespace())
}

fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Process> {
    let open = stat.iter().position(|&byte| byte == b'(')?;
    let close = stat.iter().rposition(|&byte| byte == b')')?;
    let mut fields = stat_fields(stat)?;
    let state = fields.next()?.chars().next()?;
    let parent = Pid(fields.next()?.parse().ok()?);
    let group = Pgid(fields.next()?.parse().ok()?);
    let session = Sid(fields.next()?.parse().ok()?);
    let reaped_faults = fields.nth(4)?.parse().ok()?;
    let threads = fields.nth(8)?.parse().ok()?;
    Some(Process {
        pid,
        parent,
        pgid: group,
        sid: session,
        start_time: fields.nth(1)?.parse().ok()?,
        name: String::from_utf8_lossy(stat.get(open + 1..close)?).into(),
        state,
        // A process whose first thread has exited shows as a zombie while the others run on.
        is_zombie: matches!(state, 'Z' | 'X') && threads <= 1,
        threads,
        reaped_faults,
        ..Process::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_fields() {
        // Pid 7 has a name that looks like fields. The real ones are state S, parent 3, group 5
        // and start time 991.
        let stat = b"7 (a) Z 1 1\n\xff) S 3 5 5 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 991 0 0";
        let process = parse_stat(Pid(7), stat).unwrap();
        assert_eq!(process.name, "a) Z 1 1\n\u{fffd}");
        let facts = (process.state, process.parent, process.pgid, process.start_time);
        assert_eq!(facts, ('S', Pid(3), Pgid(5), 991));
    }

    #[test]
    fn a_zombie_with_running_threads_has_not_ended() {
        // Pid 7 is in state Z, with this many threads.
        let stat = |threads| format!("7 (a) Z 3 5 5 0 -1 4 0 0 0 0 0 0 0 0 20 0 {threads} 0 991");
        assert!(parse_stat(Pid(7), stat(1).as_bytes()).unwrap().is_zombie);
        assert!(!parse_stat(Pid(7), stat(2).as_bytes()).unwrap().is_zombie);
    }
}
