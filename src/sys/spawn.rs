//! Starting a program as a shell would find it, or saying why it cannot be started.

pub use super::vfork::{Launch, Streams};

use super::vfork::run;
use super::{program, reason};
use crate::process::Pid;
use nix::errno::Errno;
use nix::unistd;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Debug)]
pub struct Failure {
    pub code: u8,
    pub cause: String,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self {
            code: CANNOT_RUN,
            cause: reason(&error),
        }
    }
}

/// Returns once the program is running, or is known not to be.
pub fn spawn(launch: Launch<'_>) -> Result<Pid, Failure> {
    let inherited_path = std::env::var_os("PATH");
    let own_path = launch.env.iter().find(|(name, _)| name == "PATH");
    let search_path = own_path
        .map(|(_, path)| OsStr::new(path))
        .or(inherited_path.as_deref());
    let name = launch
        .words
        .first()
        .map_or(OsStr::new(""), OsString::as_os_str);
    let workdir = launch.workdir.unwrap_or(Path::new(""));
    if let Some(Err(errno)) = launch
        .workdir
        .map(|folder| unistd::access(&folder.join("."), unistd::AccessFlags::X_OK))
    {
        let cause = format!(
            "workdir \"{}\": {}",
            workdir.display(),
            reason(&errno.into())
        );
        return Err(Failure {
            code: CANNOT_RUN,
            cause,
        });
    }
    let mut first_failure = None;
    for candidate in program::candidates(name, search_path) {
        let seen_from_here = workdir.join(&candidate);
        match unistd::access(&seen_from_here, unistd::AccessFlags::F_OK) {
            Ok(()) => {}
            Err(Errno::ENOENT | Errno::ENOTDIR) => continue,
            Err(_) if candidate != name => continue,
            Err(errno) => return Err(io::Error::from(errno).into()),
        }
        let mut result = run(&candidate, launch)?;
        if result == Err(Errno::ENOEXEC) && program::is_bare_script(&seen_from_here) {
            let mut words = vec!["/bin/sh".into(), candidate.into()];
            words.extend_from_slice(&launch.words[1..]);
            result = run(
                Path::new("/bin/sh"),
                Launch {
                    words: &words,
                    ..launch
                },
            )?;
        }
        match result {
            Ok(pid) => return Ok(pid),
            Err(errno) => first_failure.get_or_insert(program::diagnose(&seen_from_here, errno)),
        };
        // Like a shell, look further along PATH only past what may not be executed.
        if result != Err(Errno::EACCES) {
            break;
        }
    }
    Err(match first_failure {
        Some(cause) => Failure {
            code: CANNOT_RUN,
            cause,
        },
        None if name.as_bytes().contains(&b'/') => Failure {
            code: NOT_FOUND,
            cause: "not found".into(),
        },
        None => Failure {
            code: NOT_FOUND,
            cause: "not found in PATH".into(),
        },
    })
}
