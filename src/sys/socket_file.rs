//! The file of a Unix socket that lameduck listens on. Another user may be able to swap it.

use super::safe_path::{SafePath, is_kind};
use super::unix::{self, UnixSocket};
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::socket::UnixAddr;
use nix::sys::stat::{self, FileStat};
use nix::unistd;
use std::fs::Permissions;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

/// The file is removed when this is dropped.
pub struct SocketFile {
    path: SafePath,
    status: FileStat,
}

impl SocketFile {
    /// Replaces a stale socket, which is one that nothing listens on.
    pub fn bind(name: &Path, mode: u32) -> io::Result<(UnixListener, Self)> {
        let path = SafePath::find(name, false)?;
        let is_socket = path.status()?.is_some_and(|status| is_kind(&status, libc::S_IFSOCK));
        if is_socket
            && UnixSocket::connect(&UnixAddr::new(name)?).err() == Some(Errno::ECONNREFUSED)
        {
            path.remove()?;
        }
        let listener = unix::with_mode(mode, || UnixListener::bind(name))?;
        let status = path.status()?.ok_or(Errno::ENOENT)?;
        Ok((listener, Self { path, status }))
    }

    fn is_same(&self, status: &FileStat) -> bool {
        is_kind(status, libc::S_IFSOCK)
            && (status.st_dev, status.st_ino) == (self.status.st_dev, self.status.st_ino)
    }

    /// Whether `name` still leads to this file.
    pub fn is_at(&self, name: &Path) -> bool {
        let status = SafePath::find(name, false).and_then(|path| path.status());
        matches!(status, Ok(Some(status)) if self.is_same(&status))
    }

    fn handle(&self) -> io::Result<OwnedFd> {
        let handle = self.path.handle()?;
        let status = stat::fstat(&handle)?;
        if !self.is_same(&status) || status.st_nlink != 1 {
            return Err(io::Error::other("it has been replaced"));
        }
        Ok(handle)
    }

    pub fn set_owner(&self, uid: u32, gid: u32) -> io::Result<()> {
        let handle = self.handle()?;
        Ok(unistd::fchownat(
            &handle,
            "",
            Some(uid.into()),
            Some(gid.into()),
            AtFlags::AT_EMPTY_PATH,
        )?)
    }

    /// A socket cannot be opened, and only `/proc` can change the mode of a mere handle.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let handle = self.handle()?;
        std::fs::set_permissions(
            format!("/proc/self/fd/{}", handle.as_raw_fd()),
            Permissions::from_mode(mode),
        )
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if matches!(self.path.status(), Ok(Some(status)) if self.is_same(&status)) {
            let _ = self.path.remove();
        }
    }
}
