//! The lameducks in `/proc` that take requests.
//!
//! A server's clients and the children that it forks run the same program. Only a server blocks every
//! signal and has a descriptor to read them from.

use super::own_pid;
use super::proc::{Proc, field, number, stat_fields};
use crate::types::Pid;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const NAMES: [&str; 2] = ["lameduck", "supervisord"];
/// In the flags of `/proc/PID/stat`: the process was forked, and has run no program since.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Clone, Copy, Debug)]
pub struct Server {
    pub pid: Pid,
    /// The effective user.
    pub uid: u32,
}

/// Whether `/proc` is of this PID namespace, and shows its PID 1.
pub fn can_see_processes() -> bool {
    Proc::open().is_some() && Path::new("/proc/1/stat").exists()
}

/// lameduck may be installed under any name, such as `tini`. Other inits leave SIGSEGV unblocked,
/// and a shell that blocks every signal while it forks has no descriptor for them.
pub fn is_pid_1_a_server() -> bool {
    let acts_like_one = || {
        blocks_all_signals(&read(Pid::INIT, "status")) == Some(true)
            && has_signal_descriptor(Pid::INIT) != Some(false)
    };
    own_pid() != Pid::INIT && (runs_lameduck(Pid::INIT) || acts_like_one())
}

/// The servers of this PID namespace that run as the caller or as root, by rising pid.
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
    if is_server { Some(Server { pid, uid }) } else { None }
}

/// The name counts as well as the file, which may be another copy or hidden from this user.
pub fn runs_lameduck(pid: Pid) -> bool {
    let program = |pid: Pid| {
        let file = fs::metadata(format!("/proc/{pid}/exe")).ok()?;
        Some([file.dev(), file.ino()])
    };
    let name = read(pid, "comm");
    NAMES.iter().any(|known| known.as_bytes() == name.trim_ascii_end())
        || program(pid).is_some_and(|file| Some(file) == program(own_pid()))
}

/// A zombie does not count as running.
pub fn is_running(pid: Pid) -> bool {
    let Pid(raw_pid) = pid;
    let is_there = nix::sys::signal::kill(nix::unistd::Pid::from_raw(raw_pid), None).is_ok();
    is_there && !field(&read(pid, "status"), "State:").is_some_and(|state| state.starts_with('Z'))
}

pub fn command_line(pid: Pid) -> String {
    String::from_utf8_lossy(&read(pid, "cmdline")).trim_end_matches('\0').replace('\0', " ")
}

/// `None` where the kernel does not say, as under gVisor.
fn blocks_all_signals(status: &[u8]) -> Option<bool> {
    let mask = number(status, "SigBlk:", 16)?;
    let is_blocked = |signal: i32| mask & (1 << (signal - 1)) != 0;
    Some([libc::SIGSEGV, libc::SIGURG, libc::SIGTERM].into_iter().all(is_blocked))
}

/// `None` if the descriptors of `pid` may not be read.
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
    let mut fields = stat_fields(&text)?;
    let parent = Pid(fields.nth(1)?.parse().ok()?);
    let flags = fields.nth(4)?.parse().ok()?;
    Some(Stat { parent, flags })
}

/// A daemon is forked too, but by the keeper of its log, which is no server.
fn is_forked_by_server(pid: Pid) -> bool {
    let Some(Stat { parent, flags }) = stat(pid) else { return false };
    flags & FORKED_WITHOUT_EXEC != 0
        && runs_lameduck(parent)
        && has_signal_descriptor(parent) != Some(false)
}

/// Empty if the process has gone.
fn read(pid: Pid, file: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()
}
