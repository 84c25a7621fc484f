//! The pidfile and the socket by which supervisorctl, scripts and listeners find lameduck.
//!
//! The socket takes no request. Connecting to it only tells lameduck's pid.

use crate::config::SupervisorOptions;
use crate::engine::ServiceSet;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::safe_path::{SafePath, is_kind};
use crate::sys::socket_file::SocketFile;
use crate::sys::{own_pid, reason};
use crate::types::path_name;
use nix::fcntl::OFlag;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct PidFile {
    /// The path that was last wanted, whether or not it could be written.
    wanted: Option<PathBuf>,
    /// `None` for one such as `/dev/null`, which must not be removed.
    file: Option<SafePath>,
    socket: Option<Socket>,
}

struct Socket {
    listener: UnixListener,
    _file: SocketFile,
}

impl PidFile {
    /// The programs can run without the socket, so only a second server is an error.
    pub fn open(options: &SupervisorOptions) -> Result<Self, String> {
        let mut pid_file = Self::default();
        if let Some(path) = &options.socket {
            match listen(path) {
                Ok(socket) => pid_file.socket = Some(socket),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(format!(
                        "another program is already listening on {}",
                        path_name(path)
                    ));
                }
                Err(error) => warn(path, error),
            }
        }
        Ok(pid_file)
    }

    /// Under lameduck's own name, the file is there only while an event listener is.
    pub fn reconcile(&mut self, options: &SupervisorOptions, services: &ServiceSet) {
        let is_needed = options.is_supervisord || services.specs().any(|spec| spec.is_listener());
        let wanted = if is_needed { options.pid_file.clone() } else { None };
        if wanted == self.wanted {
            return;
        }
        self.remove();
        if let Some(path) = &wanted {
            match write(path) {
                Ok(file) => self.file = file,
                Err(error) => warn(path, error),
            }
        }
        self.wanted = wanted;
    }

    fn remove(&mut self) {
        if let Some(file) = self.file.take() {
            let _ = file.remove();
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(socket) = &self.socket {
            poll_set.add(&socket.listener, Interest::Read);
        }
    }

    pub fn on_ready(&self, poll_set: &PollSet) {
        if let Some(socket) = &self.socket
            && poll_set.is_ready(&socket.listener)
        {
            let _ = socket.listener.accept();
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        self.remove();
    }
}

fn warn(path: &Path, error: io::Error) {
    log::warn!("cannot make {}: {}", path_name(path), reason(error));
}

fn listen(path: &Path) -> io::Result<Socket> {
    // A file that is no socket is left over too, as from a `touch` in a Dockerfile.
    let file = SafePath::find(path, false)?;
    if file.status()?.is_some_and(|status| is_kind(&status, libc::S_IFREG) && status.st_size == 0) {
        file.remove()?;
    }
    let (listener, file) = SocketFile::bind(path, 0o600)?;
    listener.set_nonblocking(true)?;
    Ok(Socket { listener, _file: file })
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
