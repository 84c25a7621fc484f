//! The process table, from `/proc`.

use super::folder::numbers_in;
use super::{own_pid, proc_fd, tag};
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
/// Enough for a command that has no children.
const MAX_KEPT: usize = 4;

/// Reads files under `/proc` into one buffer.
pub struct Proc {
    buffer: Vec<u8>,
    own_pid: Pid,
    ran_short: bool,
    /// The files that were read last, by path, while files are being kept open.
    kept: Option<Vec<(String, File)>>,
}

impl Proc {
    /// `None` if there is no `/proc`, or it belongs to another PID namespace.
    pub fn open() -> Option<Self> {
        let mut proc =
            Self { buffer: vec![0; 4096], own_pid: own_pid(), ran_short: false, kept: None };
        // `NSpid` has a number for each namespace from the mount's own down to this one.
        let status = proc.read("self", "status")?;
        let pids = field(status, "NSpid:").or_else(|| field(status, "Pid:"))?;
        (pids.parse().map(Pid) == Ok(proc.own_pid)).then_some(proc)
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

    fn check<T>(&mut self, result: io::Result<T>) -> Option<T> {
        self.ran_short |= result.as_ref().is_err_and(|error| {
            error.kind() == io::ErrorKind::OutOfMemory
                || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        });
        result.ok()
    }

    /// Every process on the host, in no useful order.
    pub fn pids(&mut self) -> Option<impl ExactSizeIterator<Item = Pid> + use<>> {
        Some(self.check(numbers_in("/proc"))?.into_iter().map(Pid))
    }

    /// Opening a file costs several times as much as reading it again.
    pub fn keep_files_open(&mut self, keeps: bool) {
        self.kept = keeps.then(|| self.kept.take().unwrap_or_default());
    }

    fn read(&mut self, pid: impl Display, name: &str) -> Option<&[u8]> {
        let (path, mut kept) = (format!("/proc/{pid}/{name}"), self.kept.take());
        let earlier = kept
            .as_mut()
            .and_then(|kept| Some(kept.remove(kept.iter().position(|it| it.0 == path)?).1));
        // A file that was kept open fails once its process has gone. The pid may have been reused.
        let again = earlier.and_then(|file| Some((self.fill(&file, name)?, file)));
        let read = again.or_else(|| {
            let file = self.check(open(&path))?;
            Some((self.fill(&file, name)?, file))
        });
        self.kept = kept;
        let (length, file) = read?;
        if let Some(kept) = &mut self.kept {
            kept.truncate(MAX_KEPT - 1);
            kept.insert(0, (path, file));
        }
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
                self.check(reserved.map_err(io::Error::from))?;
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
        let threads = match threads {
            1 => vec![pid.0],
            _ => self.check(numbers_in(&format!("/proc/{pid}/task")))?,
        };
        let mut found: Option<Vec<Pid>> = None;
        for thread in threads {
            if let Some(list) = self.read(pid, &format!("task/{thread}/children")) {
                let found = found.get_or_insert_default();
                if let Err(error) = found.try_reserve(list.len() / 2) {
                    return self.check(Err(error.into()));
                }
                let numbers = str::from_utf8(list).ok()?.split_ascii_whitespace();
                found.extend(numbers.filter_map(|number| number.parse().ok().map(Pid)));
            }
        }
        found
    }

    /// The last pid that the kernel has given out in this namespace.
    pub fn last_pid(&mut self) -> Option<Pid> {
        let text = str::from_utf8(self.read(".", "loadavg")?).ok()?;
        text.split_ascii_whitespace().next_back()?.parse().ok().filter(|&it| it > 0).map(Pid)
    }

    pub fn tag(&mut self, pid: Pid) -> Option<Tag> {
        let limits = field(self.read(pid, "limits")?, "Max file locks")?;
        tag::from_limit(limits.split(' ').next()?.parse().ok()?, self.own_pid)
    }

    pub fn cmdline(&mut self, process: &Process) -> Vec<u8> {
        // Reading them takes a lock that a process stuck in the kernel may never release.
        let read = (process.state != 'D').then(|| self.read(process.pid, "cmdline"));
        read.flatten().unwrap_or_default().into()
    }

    /// Its descriptors are read only if `listeners` is given, which runs with access to them.
    /// `needs_mode` is asked, once its arguments are known, whether it matters how its input is open.
    pub fn read_details(
        &mut self,
        process: &mut Process,
        listeners: Option<impl FnOnce() -> Vec<Address>>,
        needs_mode: impl FnOnce(&Process) -> bool,
    ) {
        let pid = process.pid;
        let status = self.read(pid, "status").unwrap_or_default();
        let mask = |name: &str| number(status, name, 16).map(SignalSet);
        let owner = owner(status);
        let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from);
        process.details = Details {
            caught: mask("SigCgt:"),
            blocked: mask("SigBlk:").unwrap_or_default(),
            ignored: mask("SigIgn:").unwrap_or_default(),
            switches: number(status, "voluntary_ctxt_switches:", 10).unwrap_or(0),
            age: uptime.saturating_sub(Duration::from_millis(
                process.start_time * TICK.as_millis() as u64,
            )),
            ..Details::default()
        };
        process.details.cmdline = self.cmdline(process);
        let (needs_mode, details) = (needs_mode(process), &mut process.details);
        let pipe = proc_fd::with_access(pid, owner, |link| {
            let wchan = self.read(pid, "wchan").unwrap_or_default();
            details.wchan = match wchan {
                b"" | b"0" => Wchan::Unknown,
                b"do_wait" | b"kernel_wait4" => Wchan::Wait,
                name if name.starts_with(b"sigsuspend") => Wchan::Sigsuspend,
                _ => Wchan::Other,
            };
            // While a program such as tini sleeps in `sigwait`, what it waits for shows as unblocked.
            if wchan.starts_with(b"do_sigtimedwait") {
                details.blocked.0 |= !details.ignored.0;
            }
            details.listeners = listeners?();
            let flags =
                || i32::from_str_radix(field(self.read(pid, "fdinfo/0")?, "flags:")?, 8).ok();
            let (input, pipe) = proc_fd::input(pid, link, needs_mode, flags);
            details.stdin = Some(input);
            pipe
        });
        if let Some((input, pipe)) = details.stdin.as_mut().zip(pipe.flatten()) {
            input.pipe = Some(proc_fd::state_of_pipe(&pipe));
        }
    }

    /// The inodes of all its sockets. `None` if its descriptors cannot be read.
    pub fn sockets(&mut self, pid: Pid) -> Option<Vec<u64>> {
        let owner = owner(self.read(pid, "status")?);
        proc_fd::with_access(pid, owner, |_| proc_fd::sockets(pid).collect())
    }

    pub fn has_runnable_thread(&mut self, process: &Process) -> bool {
        let pid = process.pid;
        let mut is_runnable = |thread: i32| {
            let stat = self.read(pid, &format!("task/{thread}/stat"));
            stat.and_then(|it| parse_stat(pid, it)).is_some_and(|it| it.state == 'R')
        };
        let threads = || numbers_in(&format!("/proc/{pid}/task")).unwrap_or_default();
        process.state == 'R' || (process.threads > 1 && threads().into_iter().any(&mut is_runnable))
    }
}

/// musl's `open` takes a second call for `O_CLOEXEC`, and its `openat` does not.
fn open(path: &str) -> io::Result<File> {
    Ok(fcntl::openat(fcntl::AT_FDCWD, path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?
        .into())
}

/// Of all its threads. Unlike the ticks in `/proc`, this is exact.
pub fn cpu_time(pid: Pid) -> Duration {
    let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid.0));
    clock.and_then(clock_gettime).map_or(Duration::ZERO, Duration::from)
}

fn owner(status: &[u8]) -> (u32, u32) {
    ["Uid:", "Gid:"].map(|name| number(status, name, 10).unwrap_or(0) as u32).into()
}

fn number(status: &[u8], name: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(field(status, name)?.split_ascii_whitespace().next()?, radix).ok()
}

fn field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes()))?;
    str::from_utf8(value.trim_ascii()).ok()
}

/// The name may hold anything, `) ` included, so the fields are counted from the last `)`.
fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Process> {
    let open = stat.iter().position(|&byte| byte == b'(')?;
    let close = stat.iter().rposition(|&byte| byte == b')')?;
    let mut fields = str::from_utf8(&stat[close + 1..]).ok()?.split_ascii_whitespace();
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
        let stat = b"7 (a) Z 1 1\n\xff) S 3 5 5 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 991 0 0";
        let process = parse_stat(Pid(7), stat).unwrap();
        assert_eq!(process.name, "a) Z 1 1\n\u{fffd}");
        let facts = (process.state, process.parent, process.pgid, process.start_time);
        assert_eq!(facts, ('S', Pid(3), Pgid(5), 991));
    }

    #[test]
    fn a_zombie_with_running_threads_has_not_ended() {
        let stat = |threads| format!("7 (a) Z 3 5 5 0 -1 4 0 0 0 0 0 0 0 0 20 0 {threads} 0 991");
        assert!(parse_stat(Pid(7), stat(1).as_bytes()).unwrap().is_zombie);
        assert!(!parse_stat(Pid(7), stat(2).as_bytes()).unwrap().is_zombie);
    }
}
