//! `tail`, `maintail` and `fg`.

use super::link::Tail;
use super::{FAILED, Session, read_line, say, status};
use crate::compat::supervisord::api::{Code, Fault};
use crate::compat::supervisord::rpc::client::{FOLLOW_INTERVAL, MAIN_TAIL, PROGRAM_TAIL};
use crate::compat::supervisord::state::State;
use crate::config::values;
use crate::sys::streams::Stream;
use crate::sys::{descriptors, reason};
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const DEFAULT_BYTES: u32 = 1600;
const HOW_TO_LEAVE: &str = "==> Press Ctrl-C to exit <==";

/// How much of a log is wanted.
enum Extent {
    Last(u32),
    Follow,
}

/// One log, as the server knows it.
struct Log<'a> {
    name: &'a str,
    read_method: &'a str,
    /// The parameters that come before the offset and the length.
    params: Vec<Value>,
    tail_path: String,
}

/// Takes `-f` or `-BYTES` off the front. `None` if some other option is there.
fn take_extent(arguments: &mut &[&str]) -> Option<Extent> {
    let Some(option) = arguments.first().and_then(|first| first.strip_prefix('-')) else {
        return Some(Extent::Last(DEFAULT_BYTES));
    };
    *arguments = &arguments[1..];
    match option {
        "f" => Some(Extent::Follow),
        digits => digits.parse().ok().map(Extent::Last),
    }
}

fn tail_path(name: &str, stream: Stream) -> String {
    format!("{PROGRAM_TAIL}{name}/{}", stream.name())
}

pub fn tail(session: &mut Session, mut arguments: &[&str]) -> Result<(), Fault> {
    let extent = take_extent(&mut arguments);
    let stream = match arguments {
        [_name] => Some(Stream::Output),
        [_name, stream] => values::stream(stream.as_bytes()).ok(),
        _ => None,
    };
    let (Some(extent), Some(&name), Some(stream)) = (extent, arguments.first(), stream) else {
        session.fail(FAILED, "Error: tail takes [-f|-BYTES] NAME [stdout|stderr]");
        return Ok(());
    };
    let read_method = match stream {
        Stream::Output => "supervisor.readProcessStdoutLog",
        Stream::Error => "supervisor.readProcessStderrLog",
    };
    let log =
        Log { name, read_method, params: vec![name.into()], tail_path: tail_path(name, stream) };
    show(session, log, extent)
}

pub fn maintail(session: &mut Session, mut arguments: &[&str]) -> Result<(), Fault> {
    let extent = take_extent(&mut arguments);
    let (Some(extent), []) = (extent, arguments) else {
        session.fail(FAILED, "Error: maintail takes [-f|-BYTES]");
        return Ok(());
    };
    let log = Log {
        name: "supervisord",
        read_method: "supervisor.readLog",
        params: Vec::new(),
        tail_path: MAIN_TAIL.into(),
    };
    show(session, log, extent)
}

fn show(session: &mut Session, log: Log<'_>, extent: Extent) -> Result<(), Fault> {
    let name = log.name;
    match print_log(session, log, extent) {
        Err(fault) if fault.is(Code::NoFile) => {
            session.fail(FAILED, &format!("{name}: ERROR (no log file)"))
        }
        Err(fault) if fault.is(Code::BadName) => {
            session.fail(FAILED, &format!("{name}: ERROR (no such process name)"))
        }
        other => return other,
    }
    Ok(())
}

fn print_log(session: &Session, mut log: Log<'_>, extent: Extent) -> Result<(), Fault> {
    match extent {
        Extent::Last(bytes) => {
            let offset = -i64::from(bytes);
            log.params.extend([Value::from(offset), 0.into()]);
            let text: String = session.link.call(log.read_method, &log.params)?;
            print(&(text + "\n"))
        }
        Extent::Follow => {
            let tail = session.link.follow(&log.tail_path)?;
            say(HOW_TO_LEAVE);
            follow(vec![tail], &AtomicBool::new(false))
        }
    }
}

fn print(text: &str) -> Result<(), Fault> {
    descriptors::print(text).map_err(|error| Code::Failed.with(reason(error)))
}

/// Prints what comes until `is_over` is set, or the server has gone.
fn follow(mut tails: Vec<Tail<'_>>, is_over: &AtomicBool) -> Result<(), Fault> {
    while !is_over.load(Relaxed) {
        let mut is_idle = true;
        for tail in &mut tails {
            let Ok(text) = tail.read() else {
                return Ok(());
            };
            is_idle &= text.is_empty();
            print(&text)?;
        }
        if is_idle {
            std::thread::sleep(FOLLOW_INTERVAL / 2);
        }
    }
    Ok(())
}

pub fn fg(session: &mut Session, arguments: &[&str]) -> Result<(), Fault> {
    let objection = match arguments {
        [] => "no process name supplied",
        [name] => match status::program(session, name)? {
            None => "bad process name supplied",
            Some(info) if info.state != State::Running as i32 => "process not running",
            Some(_) => return attach(session, name),
        },
        _ => "too many process names supplied",
    };
    session.fail(FAILED, &format!("ERROR: {objection}"));
    Ok(())
}

/// Shows the program's output, and passes it each line that is typed.
fn attach(session: &Session, name: &str) -> Result<(), Fault> {
    say(HOW_TO_LEAVE);
    let tails = Stream::BOTH
        .iter()
        .filter_map(|&stream| session.link.follow(&tail_path(name, stream)).ok())
        .collect();
    let is_over = AtomicBool::new(false);
    let result = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, || follow(tails, &is_over))
            .map_err(|error| Code::Failed.with(reason(error)))?;
        let result = pass_input(session, name);
        is_over.store(true, Relaxed);
        result
    });
    match result {
        Err(fault) if fault.is(Code::NotRunning) => say("Process got killed"),
        other => other?,
    }
    say("Exiting foreground");
    Ok(())
}

fn pass_input(session: &Session, name: &str) -> Result<(), Fault> {
    while let Some(line) = read_line() {
        session.link.order("supervisor.sendProcessStdin", &[name.into(), (line + "\n").into()])?;
    }
    Ok(())
}
