//! Starting, stopping and signalling programs, and writing to them.

use super::{Code, Fault, Name, Program, Server, unexpected_reply};
use crate::compat::supervisord::state::State;
use crate::config::values;
use crate::control::protocol::{Command, NamedSignal, Request, SignalScope, Write};
use crate::control::reply::{Failure, Reply};
use crate::types::SpawnErrorKind;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// In JSON one byte may become six, and a request is limited to 256 KiB.
const MAX_INPUT_PER_REQUEST: usize = 32 << 10;

/// The programs that a call is about.
pub enum Selection {
    /// The call fails if the operation does not apply to this program.
    One(Box<Program>),
    /// Programs that the operation does not apply to are passed over.
    Many(Vec<Program>),
}

/// What became of one program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub group: String,
    pub status: i32,
    pub description: String,
}

/// What a restart did.
#[derive(Default, Serialize, Deserialize)]
pub struct Restarts {
    pub stops: Vec<Outcome>,
    pub starts: Vec<Outcome>,
}

impl Outcome {
    pub fn new(group: &str, name: &str, result: Result<(), Fault>) -> Self {
        let Fault { code, text } = match result {
            Ok(()) => Fault { code: Code::Success as i32, text: "OK".into() },
            Err(fault) => fault,
        };
        Self { name: name.into(), group: group.into(), status: code, description: text }
    }

    pub fn of(program: &Program, result: Result<(), Fault>) -> Self {
        Self::new(&program.group, program.name_in_group(), result)
    }

    /// The outcome of a call about `name`. A whole group has the name `*`.
    pub fn of_name(name: &str, result: Result<(), Fault>) -> Self {
        match Name::parse(name) {
            Name::Process { group, process } => Self::new(group, process, result),
            Name::Group(group) => Self::new(group, "*", result),
        }
    }

    pub fn is(&self, code: Code) -> bool {
        self.status == code as i32
    }
}

impl Selection {
    pub fn named(server: &Server, name: &str) -> Result<Self, Fault> {
        match Name::parse(name) {
            Name::Process { .. } => Ok(Self::One(Box::new(server.program(name)?))),
            Name::Group(group) => server.group(group).map(Self::Many),
        }
    }

    fn programs(&self) -> &[Program] {
        match self {
            Self::One(program) => std::slice::from_ref(program),
            Self::Many(programs) => programs,
        }
    }

    /// The programs for which `applies` holds. If it fails for `One`, returns the fault
    /// `objection`.
    fn filter(
        &self,
        applies: impl Fn(&Program) -> bool,
        objection: Code,
    ) -> Result<Vec<&Program>, Fault> {
        match self {
            Self::One(program) if !applies(program) => Err(objection.with(&program.service.name)),
            _ => Ok(self.programs().iter().filter(|program| applies(program)).collect()),
        }
    }
}

fn names_of<'a>(programs: impl IntoIterator<Item = &'a Program>) -> Vec<String> {
    programs.into_iter().map(|program| program.service.name.clone()).collect()
}

fn successes(programs: &[&Program]) -> Vec<Outcome> {
    programs.iter().map(|program| Outcome::of(program, Ok(()))).collect()
}

/// With `waits`, returns once each program is RUNNING or has failed.
pub fn start(server: &Server, selection: &Selection, waits: bool) -> Result<Vec<Outcome>, Fault> {
    let programs = selection.filter(|program| !program.state.is_started(), Code::AlreadyStarted)?;
    let names = names_of(programs.iter().copied());
    let command = if waits { Command::Start { names } } else { Command::Spawn { names } };
    order_starts(server, &programs, command)
}

fn order_starts(
    server: &Server,
    programs: &[&Program],
    command: Command,
) -> Result<Vec<Outcome>, Fault> {
    if programs.is_empty() {
        return Ok(Vec::new());
    }
    let Reply::Outcomes(outcomes) = server.ask(Request::Command(command))? else {
        return Err(unexpected_reply());
    };
    let mut failures = HashMap::new();
    for outcome in outcomes {
        if let Err(failure) = outcome.result {
            failures.insert(outcome.service.name, failure);
        }
    }

    let afterwards = server.programs()?;
    let outcome = |program: &&Program| {
        let name = &program.service.name;
        let now = afterwards.iter().find(|now| now.service.name == *name);
        let result = match (failures.get(name), now.and_then(why_it_cannot_run)) {
            (Some(Failure::Shutdown | Failure::Cancelled), _) => {
                Err(Code::AbnormalTermination.with(name))
            }
            (_, Some(fault)) => Err(fault),
            (Some(_), None) => Err(Code::SpawnError.with(name)),
            (None, None) => Ok(()),
        };
        Outcome::of(program, result)
    };
    Ok(programs.iter().map(outcome).collect())
}

fn why_it_cannot_run(program: &Program) -> Option<Fault> {
    let error = program.service.cannot_run.as_ref()?;
    Some(match error.kind {
        SpawnErrorKind::NotFound => Code::NoFile.with(&error.message),
        SpawnErrorKind::NotExecutable => Code::NotExecutable.with(&error.message),
        SpawnErrorKind::Other => Code::SpawnError.with(&program.service.name),
    })
}

/// With `waits`, returns once each program has exited.
pub fn stop(server: &Server, selection: &Selection, waits: bool) -> Result<Vec<Outcome>, Fault> {
    // A program that has exited is not running, but must not come back either.
    let needs_stop = |program: &&Program| program.state.is_started() || program.will_restart();
    let names = names_of(selection.programs().iter().filter(needs_stop));
    if !names.is_empty() {
        let command = if waits { Command::Stop { names } } else { Command::BeginStop { names } };
        server.ask(Request::Command(command))?;
    }
    let stopped = selection.filter(|program| program.state.is_started(), Code::NotRunning)?;
    Ok(successes(&stopped))
}

/// A restart is one order, so that a program can restart itself although its client stops with it.
pub fn restart(server: &Server, names: &[String]) -> Result<Restarts, Fault> {
    let mut restarts = Restarts::default();
    let mut selections = Vec::new();
    for name in names {
        let selection = if name == "all" {
            server.programs().map(Selection::Many)
        } else {
            Selection::named(server, name)
        };
        match selection {
            Ok(selection) => {
                match selection.filter(|program| program.state.is_started(), Code::NotRunning) {
                    Ok(running) => restarts.stops.extend(successes(&running)),
                    Err(fault) => restarts.stops.push(Outcome::of_name(name, Err(fault))),
                }
                selections.push(selection);
            }
            Err(fault) if fault.is(Code::BadName) => {
                let outcome = Outcome::of_name(name, Err(fault));
                restarts.stops.push(outcome.clone());
                restarts.starts.push(outcome);
            }
            Err(fault) => return Err(fault),
        }
    }

    let programs: Vec<&Program> = selections.iter().flat_map(Selection::programs).collect();
    let command = Command::Restart { names: names_of(programs.iter().copied()), rolling: false };
    let unknown_names = restarts.starts;
    restarts.starts = order_starts(server, &programs, command)?;
    restarts.starts.extend(unknown_names);
    Ok(restarts)
}

pub fn signal(
    server: &Server,
    selection: &Selection,
    signal_name: &str,
) -> Result<Vec<Outcome>, Fault> {
    let programs = selection.filter(Program::has_process, Code::NotRunning);
    let Ok(signal) = values::signal(signal_name.as_bytes()) else {
        let fault = Code::BadSignal.with(signal_name);
        return match selection {
            Selection::One(_) => Err(fault),
            Selection::Many(_) => Ok(programs?
                .iter()
                .map(|program| Outcome::of(program, Err(fault.clone())))
                .collect()),
        };
    };

    // Each program gets its own order, since a joint order is refused if any program has just
    // exited.
    let mut outcomes = Vec::new();
    for program in programs? {
        let signals = vec![NamedSignal { name: program.service.name.clone(), signal }];
        let command = Command::Signal { signals, scope: SignalScope::MainProcess };
        let sent = server.ask(Request::Command(command));
        outcomes.push(Outcome::of(program, sent.map(drop)));
    }
    Ok(outcomes)
}

pub fn write_input(server: &Server, name: &str, mut text: &str) -> Result<(), Fault> {
    let program = server.program(name)?;
    if !program.has_process() || program.state == State::Stopping {
        return Err(Code::NotRunning.with(name));
    }
    while !text.is_empty() {
        let end = (0..=MAX_INPUT_PER_REQUEST)
            .rfind(|&end| text.is_char_boundary(end))
            .unwrap_or(text.len());
        let (piece, rest) = text.split_at(end);
        server.ask(Request::Write(Write::Input {
            name: program.service.name.clone(),
            text: piece.into(),
        }))?;
        text = rest;
    }
    Ok(())
}

pub fn send_event(server: &Server, kind: &str, text: &str) -> Result<(), Fault> {
    server.ask(Request::Write(Write::Event { kind: kind.into(), text: text.into() })).map(drop)
}
