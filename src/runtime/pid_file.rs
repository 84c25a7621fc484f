//! The pidfile and the socket by which supervisorctl, scripts and listeners find lameduck.
//!
//! The socket takes no request. Connecting to it only tells lameduck's pid.

use super::sockets::SocketFile;
use crate::config::SupervisorOptions;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::safe_path::SafePath;
use crate::sys::{own_pid, reason};
use crate::types::path_name;
use nix::fcntl::OFlag;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;

pub struct PidFile {
    /// `None` for one such as `/dev/null`, which must not be removed.
    file: Option<SafePath>,
    socket: Option<(UnixListener, SocketFile)>,
}

impl PidFile {
    /// The programs can run without either, so only a second server is an error.
    pub fn open(options: &SupervisorOptions) -> Result<Self, String> {
        let warn = |path: &Path, error: io::Error| {
            log::warn!("cannot make {}: {}", path_name(path), reason(error))
        };
        let socket = match options.socket.as_ref().map(|it| (it, listen(it))) {
            Some((path, Err(error))) if error.kind() == io::ErrorKind::AddrInUse => {
                return Err(format!("another program is already listening on {}", path_name(path)));
            }
            bound => bound.and_then(|(path, socket)| socket.map_err(|it| warn(path, it)).ok()),
        };
        let file = options
            .pid_file
            .as_ref()
            .and_then(|path| write(path).map_err(|it| warn(path, it)).ok()?);
        Ok(Self { file, socket })
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.socket.iter().for_each(|it| poll_set.add(&it.0, Interest::Read));
    }

    pub fn on_ready(&self, poll_set: &PollSet) {
        self.socket.iter().filter(|it| poll_set.is_ready(&it.0)).for_each(|it| drop(it.0.accept()));
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(SafePath::remove);
    }
}

fn listen(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    // A file that is no socket is left over too, as from a `touch` in a Dockerfile.
    let file = SafePath::find(path, false)?;
    if file
        .status()?
        .is_some_and(|it| crate::sys::safe_path::is_kind(&it, libc::S_IFREG) && it.st_size == 0)
    {
        file.remove()?;
    }
    let socket = SocketFile::bind(path, 0o600)?;
    socket.0.set_nonblocking(true).map(|()| socket)
}

fn write(path: &Path) -> io::Result<Option<SafePath>> {
    let path = SafePath::find(path, true)?;
    let mut file = path.open(OFlag::O_WRONLY | OFlag::O_CREAT)?;
    if !file.metadata()?.is_file() || !path.is_name_of(&file) {
        return Ok(None);
    }
    file.set_len(0)?;
    file.write_all(format!("{}\n", own_pid()).as_bytes()).map(|()| Some(path))
}
