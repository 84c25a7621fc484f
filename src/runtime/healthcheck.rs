//! `--probe`: one check, for a HEALTHCHECK.

use super::health::Probe;
use super::scan::Scanner;
use super::signal_sender::SignalSender;
use crate::config::{Argv, Check};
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
use crate::types::{Limit, Signal, SignalSet, Target};
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(5);

/// `Err` says why it did not pass.
pub fn healthcheck(check: &Check) -> Result<(), String> {
    run_once(check).map_err(|(CheckError::Failed(why) | CheckError::NotRun(why))| why)
}

fn run_once(check: &Check) -> CheckResult {
    let (began, mut signal_fd) = (Instant::now(), SignalFd::open(SignalSet::FULL).map_err(reason)?);
    if let Check::Exec(argv) = check {
        return run(argv, &mut signal_fd, began);
    }
    let mut probe = Probe::start(check, TIMEOUT, Duration::ZERO);
    loop {
        let mut poll_set = PollSet::default();
        probe.register(&mut poll_set);
        wait(&mut signal_fd, &mut poll_set, probe.deadline().saturating_sub(began.elapsed()))?;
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
    ending.map_or(Ok(()), |signal| Err(format!("cut short by {signal}")))
}

/// Whatever the check leaves running is killed.
fn run(argv: &Argv, signal_fd: &mut SignalFd, began: Instant) -> CheckResult {
    let mut scanner = Scanner::new(false, None);
    let cannot_run = |cause: String| crate::types::cannot_run(argv, &cause);
    let spawned = spawn::spawn(&Launch::new(argv, Streams::Output), &StartFolder::default());
    let mut spawned = spawned.map_err(|error| cannot_run(reason(error)))?;
    let result = loop {
        if let Change::Exited(_, status) = children::take(spawned.pid) {
            let failure = spawned.result().and_then(|it| it.failure);
            break failure
                .map_or(engine::result_of_exit(status), |cause| Err(cannot_run(cause).into()));
        }
        let time_left = TIMEOUT.checked_sub(began.elapsed());
        let time_left = time_left.ok_or_else(|| format!("no answer in {}", Limit(Some(TIMEOUT))));
        if let Err(why) = time_left.and_then(|time| wait(signal_fd, &mut PollSet::default(), time))
        {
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
