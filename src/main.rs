//! Blocks signals, parses the options, and runs the task that they name.

// Rust's own start-up would run before signals are blocked, and abort where there is no /dev/null.
#![no_main]

use lameduck::cli::ask::{ask, complain, print};
use lameduck::cli::env::Env;
use lameduck::cli::{self, OWN_ERROR, Task};
use lameduck::compat::supervisord::{self, Facade};
use lameduck::config::Faults;
use lameduck::config::budget::READER_WAIT;
use lameduck::output::{backlog, explain, logger};
use lameduck::runtime;
use lameduck::sys::{self, descriptors, signals};
use lameduck::types::{Pid, Signal};
use std::ffi::{OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

// musl's allocator maps and unmaps memory so often that it slows the start.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[unsafe(no_mangle)]
extern "C" fn main(_: c_int, argv: *const *const c_char, envp: *const *const c_char) -> c_int {
    // From here on a signal waits until it is read, so none is lost.
    signals::block_all();
    descriptors::fill_closed_streams();
    runtime::reserve_memory();
    let parent = sys::parent_pid();

    // SAFETY: the C runtime passes a list that ends in null and lasts as long as the process.
    let argv = unsafe { sys::c_strings(argv) };
    // SAFETY: the same holds for the environment.
    let environ = unsafe { sys::c_strings(envp) };
    let argv: Vec<&OsStr> = argv.map(OsStr::from_bytes).collect();
    let env = Env::new(environ);

    let exit_code = match supervisord::run(&argv, &env, parent) {
        Some(Ok(code)) => code,
        Some(Err(faults)) => {
            report(&faults, &argv, &env);
            supervisord::OWN_ERROR
        }
        None => match parse_and_run(&argv, &env, parent) {
            Ok(code) => code,
            Err(faults) => {
                report(&faults, &argv, &env);
                OWN_ERROR
            }
        },
    };
    c_int::from(exit_code)
}

fn report(faults: &Faults, argv: &[&OsStr], env: &Env<'_>) {
    let format = cli::error_format(argv, env);
    for line in faults.lines() {
        logger::log_fatal(format, &line);
    }
    backlog::wait_for_reader(READER_WAIT);
}

fn parse_and_run(argv: &[&OsStr], env: &Env<'_>, parent: Pid) -> Result<u8, Faults> {
    let task = cli::parse(argv, env)?;
    Ok(run(task, parent)?)
}

fn run(task: Task, parent: Pid) -> Result<u8, String> {
    match task {
        Task::Print(text) => {
            print(&text)?;
            Ok(0)
        }
        Task::Explain(config) => {
            print(&explain::explain(&config))?;
            Ok(0)
        }
        Task::Probe(check) => match runtime::healthcheck(&check) {
            Ok(()) => Ok(0),
            Err(why) => Ok(complain(&[], &[format!("probe failed: {why}")])),
        },
        Task::Control(task) => ask(&task),
        Task::Supervise(config, settings) => {
            let result = runtime::supervise(config, Facade::new(settings), parent, || {})?;
            if result.interrupted {
                // The calling shell then knows that Ctrl-C ended it, and stops its script too.
                signals::die_of(Signal::INT);
            }
            Ok(result.code)
        }
    }
}
