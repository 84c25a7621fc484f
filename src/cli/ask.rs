//! Carries out a client's task: finds the server, asks it, and prints the reply.

use super::client::{ClientTask, Job, Server};
use crate::config::budget::READER_WAIT;
use crate::control::logs::Logs;
use crate::control::protocol::{Command, Processes, Query, Request};
use crate::control::reply::Reply;
use crate::control::{client, find};
use crate::output::logs::{self, Lines};
use crate::output::replies::{self, ReplyText};
use crate::output::{backlog, health};
use crate::sys::{self, descriptors, signals};
use crate::types::{Pid, shorten};

/// How many lines of output the status of a named service shows.
const LAST_LINES: usize = 10;
const MAX_LAST_LINE: usize = 300;

enum Error {
    /// The server could not be asked, or has refused.
    Failed(Vec<String>),
    /// Standard output could not be written.
    Output(String),
}

/// Returns the exit code.
pub fn ask(task: &ClientTask) -> Result<u8, String> {
    signals::unblock_all();
    match carry_out(task) {
        Ok(text) => {
            print(&text.output)?;
            Ok(complain(&text.warnings, &text.errors))
        }
        Err(Error::Failed(errors)) => Ok(complain(&[], &errors)),
        Err(Error::Output(why)) => Err(why),
    }
}

fn carry_out(task: &ClientTask) -> Result<ReplyText, Error> {
    let server = match &task.server {
        Server::Pid(pid) => *pid,
        Server::With(files) => {
            find::server(files).map_err(|why| Error::Failed(vec![why.to_string()]))?
        }
    };
    match &task.job {
        Job::Request(request) => request_text(server, request, task.as_json),
        Job::Health { names } => {
            let query = Query::Status { names: names.clone(), processes: Processes::No };
            Ok(match send(server, &Request::Query(query))? {
                Reply::Status(status) => health::text(&status, task.as_json),
                other => replies::text(&other, task.as_json),
            })
        }
        Job::Logs { names, follows: true } => follow(server, names, task.as_json),
        Job::Logs { names, follows: false } => {
            let recent = recent_output(server, names)?;
            let output = logs::text(&Lines::of(&recent), &recent, task.as_json);
            Ok(ReplyText { output, warnings: logs::warnings(&recent), errors: Vec::new() })
        }
    }
}

fn send(server: Pid, request: &Request) -> Result<Reply, Error> {
    client::send(server, request).map_err(|why| Error::Failed(vec![why]))
}

fn request_text(server: Pid, request: &Request, as_json: bool) -> Result<ReplyText, Error> {
    let reply = send(server, request)?;
    let mut text = replies::text(&reply, as_json);
    match (request, reply) {
        (Request::Command(Command::Restart { .. }), Reply::Outcomes(_))
            if client::have_files_changed(server) =>
        {
            text.warnings.push("the services file has changed; --reload applies that".into());
        }
        (Request::Query(Query::Status { names, .. }), Reply::Status(_))
            if !names.is_empty() && !as_json =>
        {
            if let Ok(recent) = recent_output(server, names) {
                text.output += &last_lines(recent);
            }
        }
        _ => {}
    }
    Ok(text)
}

fn last_lines(all: Logs) -> String {
    let mut text = String::new();
    for service in all.services {
        let of_service = Logs { services: vec![service], ..all };
        let mut lines = Lines::of(&of_service);
        let mut last = lines.split_off(lines.len().saturating_sub(LAST_LINES));
        for line in &mut last {
            shorten(&mut line.text, MAX_LAST_LINE);
        }
        if !last.is_empty() {
            text += &format!("\n{}", logs::text(&last, &of_service, false));
        }
    }
    text
}

fn recent_output(server: Pid, names: &[String]) -> Result<Logs, Error> {
    ask_for_logs(server, Query::Logs { names: names.into() })
}

fn ask_for_logs(server: Pid, query: Query) -> Result<Logs, Error> {
    match send(server, &Request::Query(query))? {
        Reply::Logs(logs) => Ok(logs),
        other => Err(Error::Failed(replies::text(&other, false).errors)),
    }
}

/// Polls until the server exits. That way a client that stalls costs the server nothing.
fn follow(server: Pid, names: &[String], as_json: bool) -> Result<ReplyText, Error> {
    let mut recent = recent_output(server, names)?;
    complain(&logs::warnings(&recent), &[]);
    let mut lines = Lines::default();
    loop {
        let new_lines = lines.add(&recent);
        print(&logs::text(&new_lines, &recent, as_json)).map_err(Error::Output)?;

        let query = Query::MoreLogs { names: names.into(), from: recent.next };
        recent = match ask_for_logs(server, query) {
            Ok(more) => more,
            Err(_) if !sys::servers::is_running(server) => {
                let output = logs::text(&lines.unfinished(), &recent, as_json);
                return Ok(ReplyText {
                    output,
                    warnings: vec!["it has exited".into()],
                    errors: Vec::new(),
                });
            }
            Err(error) => return Err(error),
        };
    }
}

/// Logs the warnings and errors, and returns the exit code.
pub fn complain(warnings: &[String], errors: &[String]) -> u8 {
    // The log expects signals to be blocked.
    signals::block_all();
    for warning in warnings {
        log::warn!("{warning}");
    }
    for error in errors {
        log::error!("{error}");
    }
    backlog::wait_for_reader(READER_WAIT);
    if errors.is_empty() { 0 } else { 1 }
}

/// With nothing to supervise, lameduck is an ordinary program that a signal may end.
pub fn print(text: &str) -> Result<(), String> {
    signals::unblock_all();
    descriptors::print(text)
        .map_err(|error| format!("cannot write to standard output: {}", sys::reason(error)))
}
