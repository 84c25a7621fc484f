//! The process table, from `/proc`.

use super::folder::numbers_in;
use super::{descriptors, own_pid, tag};
use crate::process::{Details, Group, Pid, Process, Session, Tag};
use crate::signal::SignalSet;
use nix::fcntl::{self, OFlag};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

const SHELLS: [&str; 16] = [
    "sh", "ash", "bash", "csh", "dash", "fish", "hush", "ksh", "ksh93", "lksh", "mksh", "posh",
    "rbash", "tcsh", "yash", "zsh",
];

/// Reads files under `/proc` into one buffer.
pub struct Proc {
    buffer: Vec<u8>,
    own_pid: Pid,
    own_input: Option<u64>,
    ran_short: bool,
}

impl Proc {
    /// `None` if there is no `/proc`, or it belongs to another PID namespace.
    pub fn open() -> Option<Self> {
        let mut proc = Self {
            buffer: vec![0; 4096],
            own_pid: own_pid(),
            own_input: descriptors::pipe_inode(descriptors::standard_streams()[0]),
            ran_short: false,
        };
        // `NSpid` has a number for each namespace from the mount's own down to this one.
        let status = proc.read("self", "status")?;
        let pids = field(status, "NSpid:").or_else(|| field(status, "Pid:"))?;
        (pids.parse().map(Pid) == Ok(proc.own_pid)).then_some(proc)
    }

    /// Whether a read has failed for want of descriptors or memory, and so proved nothing.
    pub fn ran_short(&self) -> bool {
        self.ran_short
    }

    fn note<T>(&mut self, result: io::Result<T>) -> Option<T> {
        let errno = result.as_ref().err().and_then(io::Error::raw_os_error);
        self.ran_short |= matches!(errno, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM));
        result.ok()
    }

    /// Every process on the host, in no useful order.
    pub fn pids(&mut self) -> Option<impl Iterator<Item = Pid> + use<>> {
        Some(self.note(numbers_in("/proc"))?.into_iter().map(Pid))
    }

    fn read(&mut self, pid: impl Display, name: &str) -> Option<&[u8]> {
        let mut file = self.note(File::open(format!("/proc/{pid}/{name}")))?;
        let mut length = 0;
        loop {
            let added = file.read(&mut self.buffer[length..]).ok()?;
            length += added;
            // A list of children comes a page at a time. The rest comes at once, if there is room.
            let may_go_on = length == self.buffer.len() || name.ends_with("children");
            if added == 0 || !may_go_on || name == "cmdline" {
                return Some(&self.buffer[..length]);
            }
            if length == self.buffer.len() {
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
            _ => self.note(numbers_in(&format!("/proc/{pid}/task")))?,
        };
        let mut found: Option<Vec<Pid>> = None;
        for thread in threads {
            if let Some(list) = self.read(pid, &format!("task/{thread}/children")) {
                let numbers = str::from_utf8(list).ok()?.split_ascii_whitespace();
                let pids = numbers.filter_map(|number| number.parse().ok().map(Pid));
                found.get_or_insert_default().extend(pids);
            }
        }
        found
    }

    pub fn tag(&mut self, pid: Pid) -> Option<Tag> {
        let limits = field(self.read(pid, "limits")?, "Max file locks")?;
        tag::from_limit(limits.split(' ').next()?.parse().ok()?, self.own_pid)
    }

    /// What cannot be read, as happens once a process changes user, counts as the default.
    pub fn details(&mut self, process: &Process) -> Details {
        let pid = process.pid;
        let status = self.read(pid, "status").unwrap_or_default();
        let mask = |name: &str| u64::from_str_radix(field(status, name)?, 16).ok();
        let [blocked, ignored, caught] =
            ["SigBlk:", "SigIgn:", "SigCgt:"].map(|name| mask(name).unwrap_or(0));
        // While a program such as tini sleeps in `sigwait`, what it waits for shows as unblocked.
        let waits = self
            .read(pid, "wchan")
            .is_some_and(|place| place.starts_with(b"do_sigtimedwait"));
        let handles = SignalSet(blocked | caught | if waits { !ignored } else { 0 });
        // Reading `cmdline` takes a lock that a process stuck in the kernel may never release.
        let is_shell = match process.state {
            'D' => is_shell(process.name.as_bytes()),
            _ => self.read(pid, "cmdline").is_some_and(is_shell),
        };
        let input_pipe = input_pipe(pid).filter(|&pipe| Some(pipe) != self.own_input);
        Details {
            handles,
            ignores: SignalSet(ignored),
            is_shell,
            input_pipe,
            input_is_spent: input_pipe.is_some() && input_has_no_writer(pid),
        }
    }
}

fn input_has_no_writer(pid: Pid) -> bool {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    fcntl::open(format!("/proc/{pid}/fd/0").as_str(), flags, Mode::empty()).is_ok_and(|pipe| {
        // With no events asked for, only a hang-up is reported.
        poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::empty())], 0u8) == Ok(1)
    })
}

/// From the link's text: `stat` on the link could hang on a dead network mount.
fn input_pipe(pid: Pid) -> Option<u64> {
    let link = fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
    let inode = link
        .as_os_str()
        .as_bytes()
        .strip_prefix(b"pipe:[")?
        .strip_suffix(b"]")?;
    str::from_utf8(inode).ok()?.parse().ok()
}

fn field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let mut lines = status.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes()))?;
    str::from_utf8(value.trim_ascii()).ok()
}

fn is_shell(cmdline: &[u8]) -> bool {
    let mut names = cmdline.split(|&byte| byte == 0).map(|word| {
        let base = word.rsplit(|&byte| byte == b'/').next().unwrap_or(word);
        // A login shell's name starts with a dash.
        base.strip_prefix(b"-").unwrap_or(base)
    });
    let name = match names.next() {
        Some(b"busybox") => names.next(),
        name => name,
    };
    SHELLS.iter().any(|shell| Some(shell.as_bytes()) == name)
}

/// The name may hold anything, `) ` included, so the fields are counted from the last `)`.
fn parse_stat(pid: Pid, stat: &[u8]) -> Option<Process> {
    let open = stat.iter().position(|&byte| byte == b'(')?;
    let close = stat.iter().rposition(|&byte| byte == b')')?;
    let mut fields = str::from_utf8(&stat[close + 1..])
        .ok()?
        .split_ascii_whitespace();
    let state = fields.next()?.chars().next()?;
    let parent = Pid(fields.next()?.parse().ok()?);
    let group = Group(fields.next()?.parse().ok()?);
    let session = Session(fields.next()?.parse().ok()?);
    let threads = fields.nth(13)?.parse().ok()?;
    Some(Process {
        pid,
        parent,
        group,
        session,
        started: fields.nth(1)?.parse().ok()?,
        name: String::from_utf8_lossy(stat.get(open + 1..close)?).into(),
        state,
        // A process whose first thread has exited shows as a zombie while the others run on.
        ended: matches!(state, 'Z' | 'X') && threads <= 1,
        threads,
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
        let facts = (
            process.state,
            process.parent,
            process.group,
            process.started,
        );
        assert_eq!(facts, ('S', Pid(3), Group(5), 991));
    }

    #[test]
    fn a_zombie_with_running_threads_has_not_ended() {
        let stat = |threads| format!("7 (a) Z 3 5 5 0 -1 4 0 0 0 0 0 0 0 0 20 0 {threads} 0 991");
        assert!(parse_stat(Pid(7), stat(1).as_bytes()).unwrap().ended);
        assert!(!parse_stat(Pid(7), stat(2).as_bytes()).unwrap().ended);
    }

    #[test]
    fn shells_are_known_by_the_base_name_of_their_first_word() {
        for cmdline in ["sh\0-c\0x", "/bin/bash\0./run", "-zsh", "/bin/busybox\0ash"] {
            assert!(is_shell(cmdline.as_bytes()), "{cmdline:?}");
        }
        for cmdline in ["", "ssh", "node\0sh", "busybox\0httpd", "/bin/sh/server"] {
            assert!(!is_shell(cmdline.as_bytes()), "{cmdline:?}");
        }
    }
}
