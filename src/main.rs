//! options -> plan -> supervise -> exit code.

// Rust's own start-up would ignore SIGPIPE, and run before signals are blocked.
#![no_main]

use lameduck::cli;
use lameduck::cli::{OWN_ERROR, Task, Typed};
use lameduck::config::{LogFormat, budget};
use lameduck::output::{backlog, explain, logger};
use lameduck::sys;
use lameduck::sys::{descriptors, signals};
use lameduck::types::process::Pid;
use lameduck::types::signal::Signal;
use lameduck::{control, runtime as supervisor};
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[unsafe(no_mangle)]
extern "C" fn main(argc: c_int, argv: *const *const c_char, envp: *const *const c_char) -> c_int {
    // From here on a signal waits until it is read, so none is lost.
    signals::block_all();
    descriptors::fill_closed_streams();
    // `std::env::args` is empty here on musl, and `vars` would copy the whole environment.
    let text = |list: *const *const c_char, index: usize| {
        // SAFETY: the C runtime ends each list of C strings with a null, and none is read past that.
        unsafe {
            (*list.add(index))
                .as_ref()
                .map(|start| CStr::from_ptr(start).to_bytes())
        }
    };
    let arguments = (0..argc as usize).map_while(|index| text(argv, index));
    let arguments: Vec<&OsStr> = arguments.map(OsStr::from_bytes).collect();
    run(&arguments, (0..).map_while(|index| text(envp, index))).into()
}

fn run<'e>(arguments: &[&OsStr], environment: impl Iterator<Item = &'e [u8]>) -> u8 {
    let parent = sys::parent_pid();
    let (format, result) = match Typed::read(arguments, environment) {
        Ok(typed) => (cli::logging::format(&typed).ok(), carry_out(typed, parent)),
        Err(message) => (cli::logging::format_by_variable(), Err(message)),
    };
    result.unwrap_or_else(|message| {
        logger::refuse(format.unwrap_or(LogFormat::Text), &message);
        backlog::wait_for_reader(budget::READER_WAIT);
        OWN_ERROR
    })
}

fn carry_out(typed: Typed, parent: Pid) -> Result<u8, String> {
    if let Some(text) = cli::information(&typed) {
        return print(&text);
    }
    logger::install(&cli::logging::settings(&typed)?);
    let task = cli::task(&typed)?;
    drop(typed);
    match task {
        Task::Explain(config) => print(&explain::explain(&config)),
        Task::Probe(check) => Ok(supervisor::probe(&check)
            .map_or_else(|why| fail(&format!("probe failed: {why}")), |()| 0)),
        Task::Ask(pid, errand) => {
            signals::unblock_all();
            control::ask(pid, &errand).map_or_else(|why| Ok(fail(&why)), |answer| print(&answer))
        }
        Task::Supervise(config) => {
            let ending = supervisor::supervise(&config, parent)?;
            if ending.interrupted {
                // The calling shell then knows that Ctrl-C ended it, and stops its script too.
                signals::die_of(Signal::INT);
            }
            Ok(ending.code)
        }
    }
}

fn fail(why: &str) -> u8 {
    // The log expects signals to be blocked.
    signals::block_all();
    log::error!("{why}");
    backlog::wait_for_reader(budget::READER_WAIT);
    1
}

/// With nothing to supervise, lameduck is an ordinary program that a signal may end.
fn print(text: &str) -> Result<u8, String> {
    signals::unblock_all();
    descriptors::print(text)
        .map(|()| 0)
        .map_err(|error| format!("cannot write to standard output: {}", sys::reason(&error)))
}
