//! `supervisorctl`: its actions, as orders to a running lameduck.

mod files;
mod processes;
mod program;
mod server;
mod status;
mod tail;

use super::VERSION;
use crate::config::ServerPlace;
use crate::sys::{self, descriptors, signals};
use crate::types::{Signal, printable};
use clap::Parser;
use program::Program;
use server::{Server, Wanted};
use std::path::{Path, PathBuf};

const FAILED: u8 = 1;
const BAD_ARGUMENTS: u8 = 2;
const NOT_ALL_UP: u8 = 3;
const UNKNOWN: u8 = 4;
const NOT_RUNNING: u8 = 7;

type Action = fn(&mut Session, &[&str]) -> Result<(), String>;

/// Each with its arguments, and the exit code if there is no server.
#[rustfmt::skip]
const ACTIONS: [(&str, &str, Option<u8>, Action); 14] = [
    ("status", "[NAME]...", Some(UNKNOWN), status::status),
    ("start", "NAME...", None, processes::start),
    ("stop", "NAME...", None, processes::stop),
    ("restart", "NAME...", None, processes::restart),
    ("signal", "SIGNAL NAME...", None, processes::signal),
    ("pid", "[NAME]...", None, status::pid),
    ("tail", "[-f|-BYTES] NAME [stdout|stderr]", None, tail::tail),
    ("reread", "", Some(FAILED), files::reread),
    ("update", "[GROUP]...", Some(FAILED), files::update),
    ("add", "GROUP...", Some(FAILED), files::add),
    ("remove", "GROUP...", Some(FAILED), files::remove),
    ("reload", "", Some(FAILED), files::reload),
    ("shutdown", "", Some(FAILED), shutdown),
    ("version", "", None, |_, _| { say(VERSION); Ok(()) }),
];

/// lameduck in supervisorctl's place. The action `help` lists the others.
#[derive(Parser)]
#[command(name = "supervisorctl", infer_long_args = true, args_override_self = true)]
pub struct Flags {
    /// The file that names the server's socket or pidfile
    #[arg(short, long, value_name = "FILE")]
    configuration: Option<PathBuf>,
    /// The server's socket, as unix://PATH
    #[arg(short, long, value_name = "URL")]
    serverurl: Option<String>,
    /// After the action, read more from standard input
    #[arg(short, long)]
    interactive: bool,
    #[arg(short, long, hide = true)]
    username: Option<String>,
    #[arg(short, long, hide = true)]
    password: Option<String>,
    #[arg(short = 'r', long, hide = true)]
    history_file: Option<PathBuf>,
    /// An action and its arguments. With none, they are read from standard input
    #[arg(trailing_var_arg = true)]
    action: Vec<String>,
}

/// One action's talk with the server.
struct Session {
    server: Server,
    /// As last asked for, in the order that they start.
    programs: Vec<Program>,
    code: u8,
}

/// What a name on the command line stands for.
struct Chosen {
    programs: Vec<Program>,
    /// `all`, `GROUP:` or `GROUP:*`. Those that the action does not apply to are then passed over.
    is_many: bool,
}

impl Session {
    fn fail(&mut self, code: u8, line: &str) {
        self.code = code;
        say(line);
    }

    /// If there is no such process or group, it says so and fails with the first or the second code.
    fn choose(&mut self, name: &str, codes: [u8; 2]) -> Option<Chosen> {
        let (group, process) = name.split_once(':').unwrap_or((name, name));
        let is_many = name == "all" || matches!(process, "" | "*");
        let wanted = if group == process { group } else { name };
        let is_chosen = |it: &&Program| {
            name == "all" || if is_many { it.group == group } else { it.name == wanted }
        };
        let programs = Vec::from_iter(self.programs.iter().filter(is_chosen).cloned());
        match (programs.is_empty() && name != "all", is_many) {
            (false, _) => return Some(Chosen { programs, is_many }),
            (true, false) => self.fail(codes[0], &format!("{name}: ERROR (no such process)")),
            (true, true) => self.fail(codes[1], &format!("{group}: ERROR (no such group)")),
        }
        None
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
    let place = match &flags.configuration {
        Some(file) => ServerPlace::read(file)?,
        // The server may have been given another file, and be found all the same.
        None => super::default_file(program)
            .and_then(|it| ServerPlace::read(&it).ok())
            .unwrap_or_default(),
    };
    let wanted = Wanted { url: flags.serverurl, file: flags.configuration, place };
    signals::unblock_all();
    let perform = |line: &str| perform(line, &wanted);
    let code = perform(
        if flags.action.is_empty() { "status".into() } else { flags.action.join(" ") }.as_str(),
    );
    if !flags.interactive && !flags.action.is_empty() {
        return Ok(code);
    }
    let prompts = std::iter::repeat_with(|| descriptors::print("supervisor> "));
    let lines = prompts.zip(std::io::stdin().lines()).map_while(|it| it.1.ok());
    lines.take_while(|it| !matches!(it.trim(), "quit" | "exit")).for_each(|it| _ = perform(&it));
    say("");
    Ok(0)
}

fn perform(line: &str, wanted: &Wanted) -> u8 {
    let words = Vec::from_iter(line.split_whitespace());
    let Some((&name, arguments)) = words.split_first() else {
        return 0;
    };
    let Some(&(_, usage, if_absent, action)) = ACTIONS.iter().find(|it| it.0 == name) else {
        if name == "help" {
            ACTIONS.iter().for_each(|it| say(format!("{} {}", it.0, it.1).trim_end()));
            say("A NAME is NAME, GROUP:NAME, GROUP:* or all.");
            return 0;
        }
        let is_supervisorctls = ["avail", "clear", "fg", "maintail", "open"].contains(&name);
        say(&format!(
            "*** {}: {line}",
            if is_supervisorctls { "lameduck does not have this action" } else { "Unknown syntax" }
        ));
        return FAILED;
    };
    if usage.is_empty() && !arguments.is_empty() {
        say(&format!("Error: {name} accepts no arguments"));
        return FAILED;
    }
    match Server::find(wanted) {
        Ok((server, programs)) => {
            let mut session = Session { server, programs, code: 0 };
            if let Err(why) = action(&mut session, arguments) {
                session.fail(FAILED, &format!("ERROR: {why}"));
            }
            session.code
        }
        Err(absent) => {
            say(&absent.why);
            if_absent.unwrap_or(if absent.has_refused { UNKNOWN } else { NOT_RUNNING })
        }
    }
}

fn shutdown(session: &mut Session, _: &[&str]) -> Result<(), String> {
    signals::send_to_process(session.server.0, Signal::TERM).map_err(sys::reason)?;
    say("Shut down");
    Ok(())
}
