//! The methods by name. Values are held as JSON, which has the same types as XML-RPC.

use super::params::Params;
use super::xml::Returned;
use crate::compat::supervisord::VERSION;
use crate::compat::supervisord::api::processes::{self, Outcome, Selection};
use crate::compat::supervisord::api::{Code, Fault, Name, ProcessInfo, Server, groups, logs};
use crate::control::logs::LogName;
use crate::sys::streams::Stream;
use serde::Serialize;
use serde_json::{Value, json};

const API_VERSION: &str = "3.0";
const MULTICALL: &str = "system.multicall";
const SEND_EVENT: &str = "supervisor.sendRemoteCommEvent";
/// Allows several calls for each program that a file can have.
const MAX_MULTICALL: usize = 4096;

/// These two methods are for lameduck's own supervisorctl, and are not listed. Each is a single
/// order, so it is carried out even if it stops its own caller.
pub const RESTART: &str = "lameduck.restartProcesses";
pub const REPLACE: &str = "lameduck.replaceProcessGroups";

pub type Answer = Result<Returned, Fault>;

struct Method {
    name: &'static str,
    /// The type of its result, and then those of its parameters.
    signature: &'static [&'static str],
    help: &'static str,
    call: fn(&Server, Params<'_>) -> Answer,
}

/// An older name of a method.
struct Alias {
    old: &'static str,
    current: &'static str,
}

const ALIASES: [Alias; 5] = [
    Alias { old: "supervisor.getVersion", current: "supervisor.getAPIVersion" },
    Alias { old: "supervisor.readMainLog", current: "supervisor.readLog" },
    Alias { old: "supervisor.readProcessLog", current: "supervisor.readProcessStdoutLog" },
    Alias { old: "supervisor.tailProcessLog", current: "supervisor.tailProcessStdoutLog" },
    Alias { old: "supervisor.clearProcessLog", current: "supervisor.clearProcessLogs" },
];

const METHODS: &[Method] = &[
    Method {
        name: "supervisor.getAPIVersion",
        signature: &["string"],
        help: "The version of this API.",
        call: |_, _| value(API_VERSION),
    },
    Method {
        name: "supervisor.getSupervisorVersion",
        signature: &["string"],
        help: "The version of supervisord whose behaviour is followed.",
        call: |_, _| value(VERSION),
    },
    Method {
        name: "supervisor.getIdentification",
        signature: &["string"],
        help: "The identifier from the file or the flag.",
        call: |server, _| value(&server.identifier),
    },
    Method {
        name: "supervisor.getState",
        signature: &["struct"],
        help: "The state of the server itself.",
        call: |_, _| value(json!({ "statecode": 1, "statename": "RUNNING" })),
    },
    Method {
        name: "supervisor.getPID",
        signature: &["int"],
        help: "The pid of the supervisor.",
        call: |server, _| value(server.pid),
    },
    Method {
        name: "supervisor.readLog",
        signature: &["string", "int", "int"],
        help: "A part of the main log, by offset and length.",
        call: |server, params| {
            value(logs::read(server, &LogName::Own, params.integer(0)?, params.integer(1)?)?)
        },
    },
    Method {
        name: "supervisor.clearLog",
        signature: &["boolean"],
        help: "Empties the main log.",
        call: |server, _| done(logs::clear(server, LogName::Own)),
    },
    Method {
        name: "supervisor.shutdown",
        signature: &["boolean"],
        help: "Begins the shutdown.",
        call: |server, _| done(server.shut_down()),
    },
    Method {
        name: "supervisor.restart",
        signature: &["boolean"],
        help: "Stops every program, reads the file again, and starts them.",
        call: |server, _| done(groups::replace(server, None)),
    },
    Method {
        name: "supervisor.reloadConfig",
        signature: &["array"],
        help: "The groups that the file has added, changed and removed. Nothing is applied.",
        call: |server, _| value([groups::changes(server)?]),
    },
    Method {
        name: "supervisor.addProcessGroup",
        signature: &["boolean", "string"],
        help: "Adds a group from the file.",
        call: |server, params| done(groups::add(server, params.text(0)?)),
    },
    Method {
        name: "supervisor.removeProcessGroup",
        signature: &["boolean", "string"],
        help: "Drops a group that is stopped.",
        call: |server, params| done(groups::remove(server, params.text(0)?)),
    },
    Method {
        name: "supervisor.getAllConfigInfo",
        signature: &["array"],
        help: "The keys of each program, as the file last had them.",
        call: |server, _| list(server.definitions()?, |text| text.parse().unwrap_or_default()),
    },
    Method {
        name: "supervisor.getProcessInfo",
        signature: &["struct", "string"],
        help: "The state of one program.",
        call: |server, params| value(server.program(params.text(0)?)?.info()),
    },
    Method {
        name: "supervisor.getAllProcessInfo",
        signature: &["array"],
        help: "The state of each program.",
        call: |server, _| list(ProcessInfo::of_all(&server.programs()?), |info| json!(info)),
    },
    Method {
        name: "supervisor.startProcess",
        signature: &["boolean", "string", "boolean"],
        help: "Starts a program, and by default waits until it is RUNNING.",
        call: |server, params| {
            on_named(server, params, |chosen| processes::start(server, chosen, params.switch(1)))
        },
    },
    Method {
        name: "supervisor.startProcessGroup",
        signature: &["array", "string", "boolean"],
        help: "Starts the programs of a group.",
        call: |server, params| {
            value(processes::start(server, &group(server, params)?, params.switch(1))?)
        },
    },
    Method {
        name: "supervisor.startAllProcesses",
        signature: &["array", "boolean"],
        help: "Starts every program.",
        call: |server, params| value(processes::start(server, &all(server)?, params.switch(0))?),
    },
    Method {
        name: "supervisor.stopProcess",
        signature: &["boolean", "string", "boolean"],
        help: "Stops a program, and by default waits until it has exited.",
        call: |server, params| {
            on_named(server, params, |chosen| processes::stop(server, chosen, params.switch(1)))
        },
    },
    Method {
        name: "supervisor.stopProcessGroup",
        signature: &["array", "string", "boolean"],
        help: "Stops the programs of a group.",
        call: |server, params| {
            value(processes::stop(server, &group(server, params)?, params.switch(1))?)
        },
    },
    Method {
        name: "supervisor.stopAllProcesses",
        signature: &["array", "boolean"],
        help: "Stops every program.",
        call: |server, params| value(processes::stop(server, &all(server)?, params.switch(0))?),
    },
    Method {
        name: "supervisor.signalProcess",
        signature: &["boolean", "string", "string"],
        help: "Sends a signal, by name or number, to a program.",
        call: |server, params| {
            on_named(server, params, |chosen| {
                processes::signal(server, chosen, &params.text_or_number(1)?)
            })
        },
    },
    Method {
        name: "supervisor.signalProcessGroup",
        signature: &["array", "string", "string"],
        help: "Sends a signal to the programs of a group.",
        call: |server, params| {
            value(processes::signal(server, &group(server, params)?, &params.text_or_number(1)?)?)
        },
    },
    Method {
        name: "supervisor.signalAllProcesses",
        signature: &["array", "string"],
        help: "Sends a signal to every program.",
        call: |server, params| {
            value(processes::signal(server, &all(server)?, &params.text_or_number(0)?)?)
        },
    },
    Method {
        name: "supervisor.sendProcessStdin",
        signature: &["boolean", "string", "string"],
        help: "Writes text to a program's standard input.",
        call: |server, params| {
            done(processes::write_input(server, params.text(0)?, params.text(1)?))
        },
    },
    Method {
        name: SEND_EVENT,
        signature: &["boolean", "string", "string"],
        help: "Sends the listeners a REMOTE_COMMUNICATION event with this type and data.",
        call: |server, params| {
            done(processes::send_event(server, params.text(0)?, params.text(1)?))
        },
    },
    Method {
        name: "supervisor.readProcessStdoutLog",
        signature: &["string", "string", "int", "int"],
        help: "A part of a program's output, by offset and length.",
        call: |server, params| read_log(server, params, Stream::Output),
    },
    Method {
        name: "supervisor.readProcessStderrLog",
        signature: &["string", "string", "int", "int"],
        help: "A part of a program's errors, by offset and length.",
        call: |server, params| read_log(server, params, Stream::Error),
    },
    Method {
        name: "supervisor.tailProcessStdoutLog",
        signature: &["array", "string", "int", "int"],
        help: "The end of a program's output, the log's size, and whether more had come.",
        call: |server, params| tail_log(server, params, Stream::Output),
    },
    Method {
        name: "supervisor.tailProcessStderrLog",
        signature: &["array", "string", "int", "int"],
        help: "The same for its errors.",
        call: |server, params| tail_log(server, params, Stream::Error),
    },
    Method {
        name: "supervisor.clearProcessLogs",
        signature: &["boolean", "string"],
        help: "Empties both logs of a program.",
        call: |server, params| done(logs::clear_both(server, &server.program(params.text(0)?)?)),
    },
    Method {
        name: "supervisor.clearAllProcessLogs",
        signature: &["array"],
        help: "Empties the logs of every program.",
        call: clear_all_logs,
    },
    Method {
        name: "system.listMethods",
        signature: &["array"],
        help: "The names of the methods.",
        call: |_, _| value(public_names()),
    },
    Method {
        name: "system.methodHelp",
        signature: &["string", "string"],
        help: "What a method does.",
        call: |_, params| value(described(params)?.help),
    },
    Method {
        name: "system.methodSignature",
        signature: &["array", "string"],
        help: "The types of a method's result and parameters.",
        call: |_, params| value(described(params)?.signature),
    },
    Method {
        name: MULTICALL,
        signature: &["array", "array"],
        help: "Makes several calls, one after the other.",
        call: multicall,
    },
    Method {
        name: RESTART,
        signature: &["struct", "array"],
        help: "Stops these programs, and then starts them.",
        call: |server, params| value(processes::restart(server, &params.texts(0)?)?),
    },
    Method {
        name: REPLACE,
        signature: &["boolean", "array"],
        help: "Stops these groups, and starts them as the file has them.",
        call: |server, params| done(groups::replace(server, Some(params.texts(0)?))),
    },
];

/// Answers a client of the server. Like supervisord, it refuses `supervisor.*` during the shutdown.
pub fn call(server: &Server, name: &str, params: &[Value]) -> Answer {
    if name.starts_with("supervisor.") && name != SEND_EVENT && find(name).is_some() {
        server.check_not_shutting_down()?;
    }
    call_at_any_time(server, name, params)
}

pub fn call_at_any_time(server: &Server, name: &str, params: &[Value]) -> Answer {
    let method = find(name).ok_or(Code::UnknownMethod)?;
    if params.len() >= method.signature.len() {
        return Err(Code::IncorrectParameters.into());
    }
    (method.call)(server, Params { values: params })
}

fn find(name: &str) -> Option<&'static Method> {
    let alias = ALIASES.iter().find(|alias| alias.old == name);
    let name = alias.map_or(name, |alias| alias.current);
    METHODS.iter().find(|method| method.name == name)
}

fn value(result: impl Serialize) -> Answer {
    Ok(Returned::Value(json!(result)))
}

fn list<T: 'static>(items: Vec<T>, convert: fn(T) -> Value) -> Answer {
    Ok(Returned::List(Box::new(items.into_iter().map(convert))))
}

fn done<T>(result: Result<T, Fault>) -> Answer {
    result?;
    value(true)
}

fn all(server: &Server) -> Result<Selection, Fault> {
    server.programs().map(Selection::Many)
}

fn group(server: &Server, params: Params<'_>) -> Result<Selection, Fault> {
    server.group(params.text(0)?).map(Selection::Many)
}

/// One program gives `true` or a fault. `GROUP:*` gives each program's outcome.
fn on_named(
    server: &Server,
    params: Params<'_>,
    operation: impl FnOnce(&Selection) -> Result<Vec<Outcome>, Fault>,
) -> Answer {
    let name = params.text(0)?;
    let outcomes = operation(&Selection::named(server, name)?)?;
    if matches!(Name::parse(name), Name::Group(_)) {
        return value(outcomes);
    }
    match outcomes.into_iter().find(|outcome| !outcome.is(Code::Success)) {
        Some(failed) => Err(Fault { code: failed.status, text: failed.description }),
        None => value(true),
    }
}

fn read_log(server: &Server, params: Params<'_>, stream: Stream) -> Answer {
    let log = logs::log_of(&server.program(params.text(0)?)?, stream);
    logs::read(server, &log, params.integer(1)?, params.integer(2)?)
        .map(|text| Returned::Value(text.into()))
}

fn tail_log(server: &Server, params: Params<'_>, stream: Stream) -> Answer {
    let log = logs::log_of(&server.program(params.text(0)?)?, stream);
    let tail = logs::tail(server, &log, params.integer(1)?, params.integer(2)?)?;
    value(json!([tail.text, tail.size, tail.has_overflowed]))
}

fn clear_all_logs(server: &Server, _: Params<'_>) -> Answer {
    let programs = server.programs()?;
    let mut outcomes = Vec::new();
    for program in &programs {
        let cleared = logs::clear_both(server, program);
        outcomes.push(Outcome::of(program, cleared));
    }
    value(outcomes)
}

fn public_names() -> Vec<&'static str> {
    let own =
        METHODS.iter().map(|method| method.name).filter(|name| ![RESTART, REPLACE].contains(name));
    let mut names: Vec<&str> = own.chain(ALIASES.map(|alias| alias.old)).collect();
    names.sort_unstable();
    names
}

fn described(params: Params<'_>) -> Result<&'static Method, Fault> {
    find(params.text(0)?).ok_or(Code::SignatureUnsupported.into())
}

/// As supervisord has it, a result is not wrapped in an array of its own.
fn multicall(server: &Server, params: Params<'_>) -> Answer {
    let calls = params.array(0)?;
    if calls.len() > MAX_MULTICALL {
        return Err(Code::BadArguments.with(format!("more than {MAX_MULTICALL} calls")));
    }

    let mut results = Vec::new();
    let mut size = 0;
    for one in calls {
        let params = one["params"].as_array().map_or(&[][..], Vec::as_slice);
        let answer = match one["methodName"].as_str() {
            None => Err(Code::IncorrectParameters.with("No methodName")),
            Some(MULTICALL) => {
                Err(Code::IncorrectParameters.with("Recursive system.multicall forbidden"))
            }
            Some(_) if size > logs::MAX_READ => {
                Err(Code::Failed.with("not called, since the reply has 64 MiB already"))
            }
            Some(name) => call(server, name, params),
        };
        let result = match answer {
            Ok(returned) => Value::from(returned),
            Err(fault) => json!(fault),
        };
        size += size_in_memory(&result) as u64;
        results.push(result);
    }
    Ok(Returned::Value(results.into()))
}

fn size_in_memory(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_in_memory).sum(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| name.len() + size_in_memory(member)).sum()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    size_of::<Value>() + contents
}
