//! lameduck in the place of supervisord, supervisorctl and pidproxy.
//!
//! `file/` turns supervisord's format into services and policies. `Facade` is what a run shows to
//! the tools that were written for supervisord. `api/` has supervisord's operations, on the control
//! protocol, and `ctl/` and `rpc/` are two fronts on those.

mod api;
mod ctl;
mod facade;
pub mod file;
mod listeners;
mod log;
mod pid_file;
mod pidproxy;
mod rpc;
mod server;
mod state;

pub use facade::Facade;

use crate::cli::ask;
use crate::cli::env::Env;
use crate::config::Faults;
use crate::sys::program;
use crate::types::Pid;
use clap::Parser;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The exit code for a bad flag or file.
pub const OWN_ERROR: u8 = 2;
/// The version whose behaviour is followed. Scripts compare it.
const VERSION: &str = "4.2.5";

/// `None` if lameduck was called by any other name.
pub fn run(argv: &[&OsStr], env: &Env<'_>, parent: Pid) -> Option<Result<u8, Faults>> {
    let (program, arguments) = argv.split_first()?;
    let program = Path::new(program);
    match program.file_name()?.to_str()? {
        "supervisord" => Some(with_flags(argv, |flags| server::run(flags, program, env, parent))),
        "supervisorctl" => Some(with_flags(argv, |flags| Ok(ctl::run(flags, program)?))),
        "pidproxy" => Some(Ok(pidproxy::run(arguments))),
        _ => None,
    }
}

fn with_flags<Flags: Parser>(
    argv: &[&OsStr],
    run: impl FnOnce(Flags) -> Result<u8, Faults>,
) -> Result<u8, Faults> {
    match Flags::try_parse_from(argv) {
        Ok(flags) => run(flags),
        Err(error) if error.use_stderr() => {
            let first_line =
                error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1);
            Err(format!("{first_line}; try --help").into())
        }
        Err(help) => Ok(print(&help.to_string())?),
    }
}

fn print(text: &str) -> Result<u8, String> {
    ask::print(text).map(|()| 0)
}

/// The file that is used with no `-c`. `program` is the path that lameduck was called by.
fn default_file(program: &Path) -> Option<PathBuf> {
    let candidates = program::candidates(program.as_os_str(), std::env::var_os("PATH").as_deref());
    let found = candidates.into_iter().find(|path| path.is_file());
    let bin = found.as_deref().unwrap_or(program).parent()?;
    let prefix = bin.parent().unwrap_or("".as_ref());
    let folders = [
        &prefix.join("etc"),
        prefix,
        "".as_ref(),
        "etc".as_ref(),
        "/etc".as_ref(),
        "/etc/supervisor".as_ref(),
    ];
    folders.into_iter().map(|folder| folder.join("supervisord.conf")).find(|path| path.exists())
}
