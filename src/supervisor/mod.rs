//! lameduck under the names `supervisord` and `supervisorctl`: their flags, words and exit codes.

mod supervisorctl;
mod supervisord;

use crate::cli::env::Env;
use crate::config::Faults;
use crate::sys::{self, descriptors, signals};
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
    match Path::new(argv.first()?).file_name()?.to_str()? {
        "supervisord" => {
            Some(with_flags(argv, |flags| supervisord::run(flags, argv[0].as_ref(), env, parent)))
        }
        "supervisorctl" => {
            Some(with_flags(argv, |flags| Ok(supervisorctl::run(flags, argv[0].as_ref())?)))
        }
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
    signals::unblock_all();
    descriptors::print(text).map(|()| 0).map_err(sys::reason)
}

/// The file that is used with no `-c`. `program` is the path that lameduck was called by.
fn default_file(program: &Path) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| program.parent() == Some("".as_ref()));
    let found = folders.and_then(|it| {
        std::env::split_paths(&it).map(|it| it.join(program)).find(|it| it.is_file())
    });
    let prefix =
        found.as_deref().unwrap_or(program).parent()?.parent().unwrap_or("".as_ref()).to_owned();
    let folders = [
        prefix.join("etc"),
        prefix,
        "".into(),
        "etc".into(),
        "/etc".into(),
        "/etc/supervisor".into(),
    ];
    folders.into_iter().map(|it| it.join("supervisord.conf")).find(|it| it.exists())
}
