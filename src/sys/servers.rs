//! The lameducks in `/proc` that take requests.
//!
//! Its clients and the children that it forks run the same program. Only a server blocks every
//! signal and has a descriptor to read them from.

use super::own_pid;
use super::proc::Proc;
use crate::types::Pid;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const NAMES: [&str; 2] = ["lameduck", "supervisord"];
/// In the flags of `/proc/PID/stat`: it was forked, and has run no program since.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Clone, Copy, Debug)]
pub struct Server {
    pub pid: Pid,
    /// The effective one.
    pub uid: u32,
}

/// Whether `/proc` is of this PID namespace, and shows its PID 1.
pub fn can_see_processes() -> bool {
    Proc::open().is_some() && Path::new("/proc/1/stat").exists()
}

/// It may be installed under any name, such as tini's. Other inits leave SIGSEGV unblocked, and a
/// shell that blocks every signal while it forks has no descriptor for them.
pub fn is_pid_1_a_server() -> bool {
    let acts_like_one = || {
        blocks_all_signals(&read(Pid::INIT, "status")) == Some(true)
            && has_signal_descriptor(Pid::INIT) != Some(false)
    };
    own_pid() != Pid::INIT && (runs_lameduck(Pid::INIT) || acts_like_one())
}

/// Those of this PID namespace that run as the caller or as root, by rising pid.
pub fn all() -> Vec<Server> {
    let pids = Proc::open().and_then(|mut proc| proc.pids()).into_iter().flatten();
    let mut servers: Vec<Server> = pids.filter_map(server).collect();
    servers.sort_by_key(|server| server.pid);
    servers
}

fn server(pid: Pid) -> Option<Server> {
    if pid == own_pid() || !(runs_lameduck(pid) || (pid == Pid::INIT && is_pid_1_a_server())) {
        return None;
    }
    let status = read(pid, "status");
    let uid: u32 = field(&status, "Uid:")?.split_whitespace().nth(1)?.parse().ok()?;
    let is_nested = field(&status, "NSpid:").is_some_and(|pids| pids.contains('\t'));
    let is_server = [0, nix::unistd::geteuid().as_raw()].contains(&uid)
        && !is_nested
        && blocks_all_signals(&status) != Some(false)
        && has_signal_descriptor(pid) != Some(false)
        && !is_forked_by_server(pid);
    is_server.then_some(Server { pid, uid })
}

/// By its program, or else by its name, since it may be another copy or another user's.
pub fn runs_lameduck(pid: Pid) -> bool {
    let program = |pid: Pid| {
        let file = fs::metadata(format!("/proc/{pid}/exe")).ok()?;
        Some([file.dev(), file.ino()])
    };
    NAMES.contains(&read(pid, "comm").trim_end())
        || program(pid).is_some_and(|its| Some(its) == program(own_pid()))
}

/// A zombie is not.
pub fn is_running(pid: Pid) -> bool {
    let is_there = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.0), None).is_ok();
    is_there && !field(&read(pid, "status"), "State:").is_some_and(|state| state.starts_with('Z'))
}

pub fn command_line(pid: Pid) -> String {
    read(pid, "cmdline").trim_end_matches('\0').replace('\0', " ")
}

/// `None` where the kernel does not say, as under gVisor.
fn blocks_all_signals(status: &str) -> Option<bool> {
    let mask = u64::from_str_radix(field(status, "SigBlk:")?, 16).ok()?;
    let is_blocked = |signal: i32| mask & (1 << (signal - 1)) != 0;
    Some([libc::SIGSEGV, libc::SIGURG, libc::SIGTERM].into_iter().all(is_blocked))
}

/// `None` if its descriptors may not be read.
fn has_signal_descriptor(pid: Pid) -> Option<bool> {
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten() {
        match fs::read_link(entry.path()) {
            Ok(target) if target.as_os_str() == "anon_inode:[signalfd]" => return Some(true),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
            Ok(_) | Err(_) => {}
        }
    }
    Some(false)
}

struct Stat {
    parent: Pid,
    flags: u64,
}

fn stat(pid: Pid) -> Option<Stat> {
    let text = read(pid, "stat");
    let (_, after_name) = text.rsplit_once(')')?;
    let fields: Vec<&str> = after_name.split_whitespace().collect();
    Some(Stat { parent: Pid(fields.get(1)?.parse().ok()?), flags: fields.get(6)?.parse().ok()? })
}

/// A daemon is forked too, but by the keeper of its log, which is no server.
fn is_forked_by_server(pid: Pid) -> bool {
    stat(pid).is_some_and(|own| {
        own.flags & FORKED_WITHOUT_EXEC != 0
            && runs_lameduck(own.parent)
            && has_signal_descriptor(own.parent) != Some(false)
    })
}

/// Empty if the process has gone.
fn read(pid: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
