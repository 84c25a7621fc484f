//! The pidfile by which supervisorctl, scripts and listeners find lameduck.

use crate::config::values;
use crate::sys::safe_path::SafePath;
use crate::sys::{files, own_pid, reason};
use crate::types::{Pid, path_name};
use nix::fcntl::OFlag;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct PidFile {
    /// The path that was last wanted, whether or not it could be written.
    wanted: Option<PathBuf>,
    /// `None` for a file such as `/dev/null`, which must not be removed.
    file: Option<SafePath>,
}

impl PidFile {
    pub fn reconcile(&mut self, wanted: Option<PathBuf>) {
        if wanted == self.wanted {
            return;
        }
        self.remove();
        if let Some(path) = &wanted {
            match write(path) {
                Ok(file) => self.file = file,
                Err(error) => log::warn!("cannot make {}: {}", path_name(path), reason(error)),
            }
        }
        self.wanted = wanted;
    }

    fn remove(&mut self) {
        if let Some(file) = self.file.take() {
            let _ = file.remove();
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        self.remove();
    }
}

pub fn pid_in(file: &Path) -> Option<Pid> {
    if !file.is_file() {
        return None;
    }
    values::pid(&files::read_start(file, 32).ok()?).ok()
}

fn write(path: &Path) -> io::Result<Option<SafePath>> {
    let path = SafePath::find(path, true)?;
    let mut file = path.open(OFlag::O_WRONLY | OFlag::O_CREAT)?;
    if !file.metadata()?.is_file() || !path.is_name_of(&file) {
        return Ok(None);
    }
    file.set_len(0)?;
    file.write_all(format!("{}\n", own_pid()).as_bytes())?;
    Ok(Some(path))
}
