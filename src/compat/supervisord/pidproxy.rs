//! `pidproxy PIDFILE COMMAND [ARG]...`: runs a launcher, and passes signals to the pid in its
//! pidfile.

use super::pid_file::pid_in;
use crate::sys::children::{self, Change};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::signals::{self, SignalFd};
use crate::sys::{descriptors, reason, servers};
use crate::types::{Pid, Signal, SignalSet, path_name};
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const ENDING: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHERS: [Signal; 4] = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHLD];
/// The process in the pidfile is seldom a child, so no signal tells of its exit.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Returns the exit code.
pub fn run(arguments: &[&OsStr]) -> u8 {
    let [pid_file, program, arguments @ ..] = arguments else {
        say("usage: pidproxy PIDFILE COMMAND [ARG]...");
        return 1;
    };
    let program = Path::new(program);
    // A bare name means a file in this folder, if there is one.
    let path = if program.is_file() { Path::new(".").join(program) } else { program.into() };
    let mut command = Command::new(path);
    match proxy(pid_file.as_ref(), command.args(arguments)) {
        Ok(()) => 0,
        Err(error) => {
            say(&format!("pidproxy: cannot run {}: {}", path_name(program), reason(error)));
            1
        }
    }
}

/// Returns once the launcher has exited or, after a signal to stop, once the signalled process has
/// exited.
fn proxy(pid_file: &Path, launcher: &mut Command) -> io::Result<()> {
    let handled = ENDING.into_iter().chain(OTHERS).fold(SignalSet::EMPTY, SignalSet::with);
    signals::block_only(handled);
    signals::restore_default(Signal::CHLD);
    let mut signal_fd = SignalFd::open(handled)?;
    signals::unblock_all_in(launcher);
    launcher.spawn()?;

    let mut stopping: Option<Pid> = None;
    loop {
        let mut poll_set = PollSet::default();
        poll_set.add(&signal_fd, Interest::Read);
        poll_set.wait(if stopping.is_some() { Some(POLL_INTERVAL) } else { None });

        let mut received = Vec::new();
        signal_fd.read(false, &mut received);
        for signal in received.iter().map(|info| info.signal) {
            if signal == Signal::CHLD {
                continue;
            }
            let Some(pid) = pid_in(pid_file) else {
                say(&format!("pidproxy: cannot read a pid from {}", path_name(pid_file)));
                continue;
            };
            let _ = signals::send_to_process(pid, signal);
            if ENDING.contains(&signal) {
                stopping = Some(pid);
            }
        }

        let has_launcher_exited = matches!(children::take_any(), Change::Exited(..));
        let is_over = match stopping {
            Some(pid) => !servers::is_running(pid),
            None => has_launcher_exited,
        };
        if is_over {
            return Ok(());
        }
    }
}

fn say(line: &str) {
    let _ = descriptors::print(&format!("{line}\n"));
}
