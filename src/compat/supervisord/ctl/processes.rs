//! `start`, `stop`, `restart`, `signal` and `clear`. Each name is dealt with in full before the
//! next.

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

/// What is said of a fault, and the exit code that it causes.
struct KnownFault {
    code: Code,
    words: &'static str,
    exit_code: u8,
}

#[rustfmt::skip]
const FAULTS: [KnownFault; 8] = [
    KnownFault { code: Code::BadName, words: "no such process", exit_code: FAILED },
    KnownFault { code: Code::NoFile, words: "no such file", exit_code: FAILED },
    KnownFault { code: Code::NotExecutable, words: "file is not executable", exit_code: FAILED },
    KnownFault { code: Code::AlreadyStarted, words: "already started", exit_code: FAILED },
    KnownFault { code: Code::BadSignal, words: "bad signal name", exit_code: FAILED },
    KnownFault { code: Code::SpawnError, words: "spawn error", exit_code: NOT_RUNNING },
    KnownFault { code: Code::AbnormalTermination, words: "abnormal termination", exit_code: NOT_RUNNING },
    KnownFault { code: Code::NotRunning, words: "not running", exit_code: NOT_RUNNING },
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
            self.report_one(session, outcome);
        }
    }

    fn report_one(&self, session: &mut Session, outcome: &Outcome) {
        let name = Name::join(&outcome.group, &outcome.name);
        if outcome.is(Code::Success) {
            say(&format!("{name}: {}", self.done));
            return;
        }
        if outcome.is(Code::BadName) && outcome.name == "*" {
            session.fail(self.usage_code, &format!("{}: ERROR (no such group)", outcome.group));
            return;
        }
        let Some(fault) = FAULTS.iter().find(|fault| outcome.is(fault.code)) else {
            session.fail(FAILED, &format!("{name}: ERROR ({})", outcome.description));
            return;
        };

        let line = format!("{name}: ERROR ({})", fault.words);
        if self.harmless == Some(fault.code) {
            say(&line);
        } else {
            session.fail(fault.exit_code, &line);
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
            stop(session, arguments)?;
            start(session, arguments)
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
