//! `start`, `stop`, `restart`, `signal` and `clear`. Each name is dealt with in full before the next.

use super::{BAD_ARGUMENTS, FAILED, NOT_RUNNING, Session, names, say};
use crate::compat::supervisord::api::processes::{Outcome, Restarts};
use crate::compat::supervisord::api::{Code, Fault, Name};
use crate::compat::supervisord::rpc::methods;
use serde_json::Value;

struct Verb {
    action: &'static str,
    /// What is said of a success.
    done: &'static str,
    method_for_one: &'static str,
    method_for_all: &'static str,
    /// A fault that leaves the exit code alone, since the program is as it was meant to become.
    harmless: Option<Code>,
    /// The exit code for no name, or an unknown group.
    usage_code: u8,
}

const START: Verb = Verb {
    action: "start",
    done: "started",
    method_for_one: "supervisor.startProcess",
    method_for_all: "supervisor.startAllProcesses",
    harmless: Some(Code::AlreadyStarted),
    usage_code: BAD_ARGUMENTS,
};
const STOP: Verb = Verb {
    action: "stop",
    done: "stopped",
    method_for_one: "supervisor.stopProcess",
    method_for_all: "supervisor.stopAllProcesses",
    harmless: Some(Code::NotRunning),
    usage_code: FAILED,
};
const SIGNAL: Verb = Verb {
    action: "signal",
    done: "signalled",
    method_for_one: "supervisor.signalProcess",
    method_for_all: "supervisor.signalAllProcesses",
    harmless: None,
    usage_code: FAILED,
};
const CLEAR: Verb = Verb {
    action: "clear",
    done: "cleared",
    method_for_one: "supervisor.clearProcessLogs",
    method_for_all: "supervisor.clearAllProcessLogs",
    harmless: None,
    usage_code: FAILED,
};

/// What is said of each fault, and its exit code.
const FAULTS: [(Code, &str, u8); 8] = [
    (Code::BadName, "no such process", FAILED),
    (Code::NoFile, "no such file", FAILED),
    (Code::NotExecutable, "file is not executable", FAILED),
    (Code::AlreadyStarted, "already started", FAILED),
    (Code::BadSignal, "bad signal name", FAILED),
    (Code::SpawnError, "spawn error", NOT_RUNNING),
    (Code::AbnormalTermination, "abnormal termination", NOT_RUNNING),
    (Code::NotRunning, "not running", NOT_RUNNING),
];

impl Verb {
    /// `extra` goes after the name in each call.
    fn apply(
        &self,
        session: &mut Session,
        arguments: &[&str],
        extra: &[Value],
    ) -> Result<(), Fault> {
        if arguments.is_empty() {
            session
                .fail(self.usage_code, &format!("Error: {} requires a process name", self.action));
        }
        for &name in names(arguments) {
            let result = if name == "all" {
                session.link.call(self.method_for_all, extra)
            } else {
                session.link.call(self.method_for_one, &[&[name.into()], extra].concat())
            };
            let outcomes = match result {
                Ok(list @ Value::Array(_)) => serde_json::from_value(list).unwrap_or_default(),
                Err(fault) if fault.is(Code::ShutdownState) => return Err(fault),
                single => vec![Outcome::of_name(name, single.map(drop))],
            };
            self.report(session, &outcomes);
        }
        Ok(())
    }

    fn report(&self, session: &mut Session, outcomes: &[Outcome]) {
        for outcome in outcomes {
            let name = Name::join(&outcome.group, &outcome.name);
            match FAULTS.into_iter().find(|(code, ..)| outcome.is(*code)) {
                None if outcome.is(Code::Success) => say(&format!("{name}: {}", self.done)),
                None => session.fail(FAILED, &format!("{name}: ERROR ({})", outcome.description)),
                Some((Code::BadName, ..)) if outcome.name == "*" => {
                    session.fail(
                        self.usage_code,
                        &format!("{}: ERROR (no such group)", outcome.group),
                    );
                }
                Some((code, words, _)) if Some(code) == self.harmless => {
                    say(&format!("{name}: ERROR ({words})"))
                }
                Some((_, words, exit_code)) => {
                    session.fail(exit_code, &format!("{name}: ERROR ({words})"))
                }
            }
        }
    }
}

pub fn start(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    START.apply(session, arguments, &[])
}

pub fn stop(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    STOP.apply(session, arguments, &[])
}

pub fn clear(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    CLEAR.apply(session, arguments, &[])
}

pub fn restart(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    if arguments.is_empty() {
        session.fail(FAILED, "Error: restart requires a process name");
        return Ok(());
    }
    match session.link.call::<Restarts>(methods::RESTART, &[names(arguments).into()]) {
        Ok(restarts) => {
            STOP.report(session, &restarts.stops);
            START.report(session, &restarts.starts);
            Ok(())
        }
        // The server is supervisord itself.
        Err(fault) if fault.is(Code::UnknownMethod) => {
            stop(session, arguments).and_then(|()| start(session, arguments))
        }
        Err(fault) => Err(fault),
    }
}

pub fn signal(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    match arguments {
        [signal, names @ ..] if !names.is_empty() => {
            SIGNAL.apply(session, names, &[Value::from(*signal)])
        }
        _ => {
            session.fail(FAILED, "Error: signal requires a signal name and a process name");
            Ok(())
        }
    }
}
