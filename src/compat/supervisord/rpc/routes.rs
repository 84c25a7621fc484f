//! What each path serves: the calls, the tails of the logs, and the page of the states.

use super::connection::Request;
use super::http::{self, Head, Method, Status};
use super::{methods, xml};
use crate::compat::supervisord::api::logs::{self, Follower};
use crate::compat::supervisord::api::{Code, Fault, ProcessInfo, Server};
use crate::config::values;
use crate::control::logs::LogName;
use crate::sys::poll::Interest;
use crate::types::printable;
use nix::errno::Errno;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub const CALLS: &str = "/RPC2";
pub const PROGRAM_TAIL: &str = "/logtail/";
pub const MAIN_TAIL: &str = "/mainlogtail";
pub const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
/// A client has this long to take a reply, or the next piece of a tail.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Site<'a> {
    pub server: &'a Server,
    /// lameduck is about to exit, so the tails are to end.
    pub is_closing: AtomicBool,
}

pub fn is_endless(head: &Head) -> bool {
    head.path.starts_with(PROGRAM_TAIL) || head.path.starts_with(MAIN_TAIL)
}

pub fn answer(request: &Request, site: &Site<'_>) {
    let Head { method, path, query, .. } = &request.head;
    let result = match (method, path.as_str()) {
        (Method::Post, path) if path.starts_with(CALLS) => call(request, site.server),
        (Method::Get, _) if is_endless(&request.head) => follow(request, site),
        // On supervisord's page, `action=` starts or stops a program, and must not seem to work
        // here.
        (_, "/" | "/index.html") if query.contains("action=") => Err(Status::Forbidden),
        (Method::Get | Method::Head, "/" | "/index.html") => show_states(request, site.server),
        (Method::Post, _) | (_, CALLS) => Err(Status::MethodNotAllowed),
        _ => Err(Status::NotFound),
    };
    if let Err(status) = result {
        refuse(request, status);
    }
}

pub fn refuse(request: &Request, status: Status) {
    let _ = send(request, &http::error_response(status));
}

fn send(request: &Request, text: &str) -> nix::Result<()> {
    request.socket.write_all(text.as_bytes(), Some(Instant::now() + WRITE_TIMEOUT))
}

fn respond(request: &Request, content_type: &str, body: &str) {
    let head = http::response_head(Status::Ok, content_type, Some(body.len()));
    if send(request, &head).is_ok() && request.head.method != Method::Head {
        let _ = send(request, body);
    }
}

fn call(request: &Request, server: &Server) -> Result<(), Status> {
    let call = xml::parse_call(&request.body).or(Err(Status::BadRequest))?;
    let answer = methods::call(server, &call.method, &call.params);
    respond(request, "text/xml", &xml::response(answer));
    Ok(())
}

fn show_states(request: &Request, server: &Server) -> Result<(), Status> {
    server.check_not_shutting_down().or(Err(Status::Unavailable))?;
    let programs = server.programs().or(Err(Status::Unavailable))?;
    let lines = ProcessInfo::table(&ProcessInfo::of_all(&programs));
    let page: String = lines.iter().map(|line| printable(line) + "\n").collect();
    respond(request, http::TEXT, &page);
    Ok(())
}

/// `path` is `/mainlogtail`, `/logtail/NAME` or `/logtail/NAME/STREAM`.
pub fn follower(server: &Server, path: &str) -> Result<Follower, Fault> {
    let Some(rest) = path.strip_prefix(PROGRAM_TAIL) else {
        return Follower::new(server, LogName::Own);
    };
    let (name, stream) = rest.split_once('/').unwrap_or((rest, "stdout"));
    let stream = values::stream(stream.as_bytes()).map_err(|_| Code::BadName.with(stream))?;
    Follower::new(server, logs::log_of(&server.program(name)?, stream))
}

fn follow(request: &Request, site: &Site<'_>) -> Result<(), Status> {
    let mut follower = follower(site.server, &request.head.path).or(Err(Status::NotFound))?;
    let mut sent = send(request, &http::response_head(Status::Ok, http::TEXT, None));
    while sent.is_ok() && !site.is_closing.load(Relaxed) {
        let Ok(text) = follower.read(site.server) else {
            break;
        };
        sent = if text.is_empty() { pause(request) } else { send(request, &http::chunk(&text)) };
    }
    if sent.is_ok() {
        let _ = send(request, &http::chunk(""));
    }
    Ok(())
}

/// Waits for `FOLLOW_INTERVAL`. Fails if the client has hung up.
fn pause(request: &Request) -> nix::Result<()> {
    let until = Instant::now() + FOLLOW_INTERVAL;
    while request.socket.wait(Interest::Read, Some(until)).is_ok() {
        if request.socket.read_into(&mut Vec::new())? == 0 {
            return Err(Errno::EPIPE);
        }
    }
    Ok(())
}
