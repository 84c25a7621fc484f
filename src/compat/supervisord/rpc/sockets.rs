//! A socket that the file asks for. lameduck binds it, and never accepts on it.

use super::auth::Password;
use crate::compat::supervisord::file::{HttpServer, ServerAddress};
use crate::sys::safe_path::{SafePath, is_kind, without_group};
use crate::sys::socket_file::SocketFile;
use crate::sys::users::Account;
use crate::sys::{reason, stream_socket, tcp};
use crate::types::path_name;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

pub struct Socket {
    pub listener: OwnedFd,
    pub password: Option<Password>,
    pub url: String,
    file: Option<BoundFile>,
}

/// A Unix socket's file, and the path that it was made at.
struct BoundFile {
    path: PathBuf,
    file: SocketFile,
}

struct Listening {
    listener: OwnedFd,
    file: SocketFile,
}

impl Socket {
    pub fn bind(server: &HttpServer, start_folder: &Path) -> io::Result<Self> {
        let password = server.credentials.as_ref().map(Password::new);
        match &server.address {
            ServerAddress::Unix { file, mode, owner } => {
                let path = start_folder.join(&file.path);
                let Listening { listener, file } = bind_path(&path, *mode, owner.as_ref())?;
                Ok(Self {
                    listener,
                    password,
                    url: format!("unix://{}", path.display()),
                    file: Some(BoundFile { path, file }),
                })
            }
            ServerAddress::Tcp { address, host } => {
                let listener = tcp::listen(&[*address])?.into();
                Ok(Self {
                    listener,
                    password,
                    url: format!("http://{host}:{}", address.port()),
                    file: None,
                })
            }
        }
    }

    /// False if the socket's file has been deleted or replaced.
    pub fn is_reachable(&self) -> bool {
        self.file.as_ref().is_none_or(|bound| bound.file.is_at(&bound.path))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        stream_socket::stop_listening(&self.listener);
    }
}

fn bind_path(path: &Path, mode: u32, owner: Option<&Account>) -> io::Result<Listening> {
    // An empty file, as from a `touch` in a Dockerfile, is removed like a stale socket.
    let stale = SafePath::find(path, false)?;
    let is_empty_file = stale
        .status()?
        .is_some_and(|status| is_kind(&status, libc::S_IFREG) && status.st_size == 0);
    if is_empty_file {
        stale.remove()?;
    }

    let (listener, file) = SocketFile::bind(path, mode)?;
    listener.set_nonblocking(true)?;
    if let Some(owner) = owner {
        if let Err(error) = file.set_owner(owner.uid, owner.gid) {
            log::warn!(
                "cannot change the owner of {}, so its group is shut out: {}",
                path_name(path),
                reason(error)
            );
            drop(listener);
            drop(file);
            return bind_path(path, without_group(mode), None);
        }
        // Whoever has connected by now did so before the group was right, and is hung up on.
        while listener.accept().is_ok() {}
    }
    Ok(Listening { listener: listener.into(), file })
}
