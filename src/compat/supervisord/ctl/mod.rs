//! `supervisorctl`: its actions, words and exit codes, on the methods of the API.

mod files;
mod find;
mod link;
mod processes;
mod status;
mod tail;

use super::api::{Code, Fault};
use super::file::ServerPlace;
use crate::sys::{descriptors, signals};
use crate::types::printable;
use clap::Parser;
use find::{Absent, Wanted};
use link::Link;
use std::path::{Path, PathBuf};

const FAILED: u8 = 1;
const BAD_ARGUMENTS: u8 = 2;
const NOT_ALL_UP: u8 = 3;
const UNKNOWN: u8 = 4;
const NOT_RUNNING: u8 = 7;

struct Action {
    name: &'static str,
    /// Empty if the action takes no arguments.
    usage: &'static str,
    /// With `None`, the exit code tells why there is no server.
    code_without_server: Option<u8>,
    perform: fn(&mut Session, &[&str]) -> Result<(), Fault>,
}

#[rustfmt::skip]
const ACTIONS: &[Action] = &[
    Action { name: "status", usage: "[NAME]...", code_without_server: Some(UNKNOWN), perform: status::status },
    Action { name: "start", usage: "NAME...", code_without_server: None, perform: processes::start },
    Action { name: "stop", usage: "NAME...", code_without_server: None, perform: processes::stop },
    Action { name: "restart", usage: "NAME...", code_without_server: None, perform: processes::restart },
    Action { name: "signal", usage: "SIGNAL NAME...", code_without_server: None, perform: processes::signal },
    Action { name: "pid", usage: "[NAME]...", code_without_server: None, perform: status::pid },
    Action { name: "tail", usage: "[-f|-BYTES] NAME [stdout|stderr]", code_without_server: None, perform: tail::tail },
    Action { name: "maintail", usage: "[-f|-BYTES]", code_without_server: None, perform: tail::maintail },
    Action { name: "clear", usage: "NAME...", code_without_server: None, perform: processes::clear },
    Action { name: "fg", usage: "NAME", code_without_server: None, perform: tail::fg },
    Action { name: "avail", usage: "", code_without_server: Some(FAILED), perform: files::avail },
    Action { name: "reread", usage: "", code_without_server: Some(FAILED), perform: files::reread },
    Action { name: "update", usage: "[GROUP]...", code_without_server: Some(FAILED), perform: files::update },
    Action { name: "add", usage: "GROUP...", code_without_server: Some(FAILED), perform: files::add },
    Action { name: "remove", usage: "GROUP...", code_without_server: Some(FAILED), perform: files::remove },
    Action { name: "reload", usage: "", code_without_server: Some(FAILED), perform: files::reload },
    Action { name: "shutdown", usage: "", code_without_server: Some(FAILED), perform: shutdown },
    Action { name: "version", usage: "", code_without_server: None, perform: version },
];

/// lameduck in supervisorctl's place. The action `help` lists the others.
#[derive(Parser)]
#[command(name = "supervisorctl", infer_long_args = true, args_override_self = true)]
pub struct Flags {
    /// The file that names the server's socket, port or pidfile
    #[arg(short, long, value_name = "FILE")]
    configuration: Option<PathBuf>,
    /// The server, as unix://PATH or http://HOST:PORT
    #[arg(short, long, value_name = "URL")]
    serverurl: Option<String>,
    /// After the action, read more from standard input
    #[arg(short, long)]
    interactive: bool,
    /// The name that the server asks for
    #[arg(short, long, allow_hyphen_values = true)]
    username: Option<String>,
    /// The password that the server asks for
    #[arg(short, long, allow_hyphen_values = true)]
    password: Option<String>,
    #[arg(short = 'r', long, hide = true)]
    history_file: Option<PathBuf>,
    /// An action and its arguments. With none, they are read from standard input
    #[arg(trailing_var_arg = true)]
    action: Vec<String>,
}

/// One action's talk with the server.
struct Session {
    link: Link,
    code: u8,
}

impl Session {
    fn fail(&mut self, code: u8, line: &str) {
        self.code = code;
        say(line);
    }
}

/// `all` stands for every other name.
fn names<'a>(arguments: &'a [&'a str]) -> &'a [&'a str] {
    if arguments.contains(&"all") { &["all"] } else { arguments }
}

fn say(line: &str) {
    let _ = descriptors::print(&(printable(line) + "\n"));
}

pub fn run(flags: Flags, program: &Path) -> Result<u8, String> {
    let mut place = match &flags.configuration {
        Some(file) => ServerPlace::read(file)?,
        // The server may have been given another file, and be found all the same.
        None => super::default_file(program)
            .and_then(|file| ServerPlace::read(&file).ok())
            .unwrap_or_default(),
    };
    place.username = flags.username.or(place.username);
    place.password = flags.password.or(place.password);
    let wanted = Wanted { url: flags.serverurl, file: flags.configuration, place };

    signals::unblock_all();
    if flags.action.is_empty() {
        perform("status", &wanted);
    } else {
        let code = perform(&flags.action.join(" "), &wanted);
        if !flags.interactive {
            return Ok(code);
        }
    }

    loop {
        let _ = descriptors::print("supervisor> ");
        let Some(line) = read_line() else {
            break;
        };
        if matches!(line.trim(), "quit" | "exit") {
            break;
        }
        perform(&line, &wanted);
    }
    say("");
    Ok(0)
}

/// `None` at the end of the input.
fn read_line() -> Option<String> {
    std::io::stdin().lines().next()?.ok()
}

/// Returns the exit code.
fn perform(line: &str, wanted: &Wanted) -> u8 {
    let words = Vec::from_iter(line.split_whitespace());
    let Some((&name, arguments)) = words.split_first() else {
        return 0;
    };
    if name == "help" {
        for action in ACTIONS {
            say(format!("{} {}", action.name, action.usage).trim_end());
        }
        say("A NAME is NAME, GROUP:NAME, GROUP:* or all.");
        return 0;
    }

    let Some(action) = ACTIONS.iter().find(|action| action.name == name) else {
        say(&format!("*** Unknown syntax: {line}"));
        return FAILED;
    };
    if action.usage.is_empty() && !arguments.is_empty() {
        say(&format!("Error: {name} accepts no arguments"));
        return FAILED;
    }

    let mut session = match find::find(wanted) {
        Ok(link) => Session { link, code: 0 },
        Err(absent) => {
            say(absent.message());
            return match absent {
                Absent::NeedsPassword => FAILED,
                Absent::Refused(_) | Absent::Denied(_) => {
                    action.code_without_server.unwrap_or(UNKNOWN)
                }
                Absent::NoSuchFile(_) => action.code_without_server.unwrap_or(NOT_RUNNING),
            };
        }
    };
    match (action.perform)(&mut session, arguments) {
        Ok(()) => {}
        Err(fault) if fault.is(Code::ShutdownState) => {
            session.fail(FAILED, "ERROR: supervisor shutting down")
        }
        Err(fault) => session.fail(FAILED, &format!("ERROR: {}", fault.text)),
    }
    session.code
}

fn shutdown(session: &mut Session, _: &[&str]) -> Result<(), Fault> {
    match session.link.order("supervisor.shutdown", &[]) {
        Ok(()) => say("Shut down"),
        Err(fault) if fault.is(Code::ShutdownState) => say("ERROR: already shutting down"),
        Err(fault) => return Err(fault),
    }
    Ok(())
}

fn version(session: &mut Session, _: &[&str]) -> Result<(), Fault> {
    say(&session.link.call::<String>("supervisor.getSupervisorVersion", &[])?);
    Ok(())
}
