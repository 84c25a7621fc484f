//! One check, run to its end: for `--probe`, and in a child for a check that may block.

use super::health::Probe;
use super::scan::Scanner;
use super::signal_sender::SignalSender;
use crate::config::{Addresses, Check, Endpoint};
use crate::engine;
use crate::engine::{CheckError, CheckResult};
use crate::sys::children;
use crate::sys::children::Change;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::reason;
use crate::sys::signals::SignalFd;
use crate::sys::spawn;
use crate::sys::spawn::{Launch, Streams};
use crate::sys::unix::{self, UnixSocket};
use crate::types::{Limit, Signal, SignalSet, Target};
use std::net::ToSocketAddrs;
use std::path::Path;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(5);
const NO_LIMIT: Duration = Duration::from_secs(u32::MAX as u64);

/// Runs the check once. `Err` says why it did not pass.
pub fn healthcheck(check: &Check) -> Result<(), String> {
    run_once(check).map_err(message_of)
}

fn message_of(error: CheckError) -> String {
    match error {
        CheckError::Failed(why) | CheckError::NotRun(why) => why,
    }
}

/// Runs a check in a child, because looking up a name or a path could block lameduck. The caller
/// enforces the time limit. `Err` says why the check failed.
pub(super) fn in_child(check: Option<&Check>, workdir: Option<&Path>) -> Result<(), String> {
    let result = match check {
        Some(Check::Unix(path)) => {
            if let Some(workdir) = workdir {
                let _ = std::env::set_current_dir(workdir);
            }
            connect(path).map_err(|errno| reason(errno).into())
        }
        Some(check) => look_up(check).and_then(|addresses| probe(check, addresses, NO_LIMIT, None)),
        None => Ok(()),
    };
    result.map_err(message_of)
}

fn connect(path: &Path) -> nix::Result<()> {
    let address = unix::address(path.as_os_str().as_encoded_bytes())?;
    UnixSocket::connect(&address)?;
    Ok(())
}

fn look_up(check: &Check) -> Result<Addresses, CheckError> {
    match check.endpoint() {
        Some(Endpoint::Name(host, port)) => {
            let found = (&**host, *port).to_socket_addrs();
            Ok(found.map_err(|error| format!("{host}: {}", reason(error)))?.collect())
        }
        _ => Ok(check.addresses().into()),
    }
}

fn run_once(check: &Check) -> CheckResult {
    let mut signal_fd = SignalFd::open(SignalSet::FULL).map_err(reason)?;
    if check.needs_process() {
        run(check, &mut signal_fd)
    } else {
        probe(check, check.addresses().into(), TIMEOUT, Some(&mut signal_fd))
    }
}

fn probe(
    check: &Check,
    addresses: Addresses,
    timeout: Duration,
    mut signal_fd: Option<&mut SignalFd>,
) -> CheckResult {
    let began = Instant::now();
    let mut probe = Probe::start(check, addresses, timeout, Duration::ZERO);
    loop {
        let mut poll_set = PollSet::default();
        probe.register(&mut poll_set);
        let time_left = probe.deadline().saturating_sub(began.elapsed());
        match &mut signal_fd {
            Some(signal_fd) => wait(signal_fd, &mut poll_set, time_left)?,
            None => poll_set.wait(Some(time_left)),
        }
        if let Some(result) = probe.advance(&poll_set, began.elapsed()) {
            return result;
        }
    }
}

fn wait(signal_fd: &mut SignalFd, poll_set: &mut PollSet, timeout: Duration) -> Result<(), String> {
    poll_set.add(&*signal_fd, Interest::Read);
    poll_set.wait(Some(timeout));
    let mut received = Vec::new();
    if poll_set.is_ready(&*signal_fd) {
        signal_fd.read(false, &mut received);
    }
    let mut signals = received.iter().map(|received| received.signal);
    let ending = signals.find(|&signal| matches!(signal, Signal::TERM | Signal::INT | Signal::HUP));
    match ending {
        Some(signal) => Err(format!("cut short by {signal}")),
        None => Ok(()),
    }
}

/// Runs the check as a process, and kills whatever it leaves running.
fn run(check: &Check, signal_fd: &mut SignalFd) -> CheckResult {
    let began = Instant::now();
    let mut scanner = Scanner::new(false, None);
    let folder = StartFolder::default();
    let cannot_run = |cause: String| match check.argv() {
        Some(argv) => crate::types::cannot_run(argv, &cause),
        None => cause,
    };

    let spawned = match check.argv() {
        Some(argv) => spawn::spawn(&Launch::new(argv, Streams::Output), &folder),
        None => spawn::fork(&folder, None, &[], || in_child(Some(check), None)),
    };
    let mut spawned = spawned.map_err(|error| cannot_run(reason(error)))?;

    let result = loop {
        if let Change::Exited(_, status) = children::take(spawned.pid) {
            break match spawned.result().and_then(|result| result.failure) {
                Some(failure) => Err(cannot_run(failure.message).into()),
                None => engine::result_of_exit(status),
            };
        }
        let Some(time_left) = TIMEOUT.checked_sub(began.elapsed()) else {
            break Err(format!("no answer in {}", Limit(Some(TIMEOUT))).into());
        };
        if let Err(why) = wait(signal_fd, &mut PollSet::default(), time_left) {
            break Err(why.into());
        }
    };

    let mut sender = SignalSender::new(scanner.adopts_orphans());
    sender.send(Target::Group(spawned.pid.as_pgid()), Signal::KILL);
    for process in scanner.all_descendants() {
        sender.send(Target::Leader(process.pid), Signal::KILL);
    }
    result
}
