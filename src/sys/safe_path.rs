//! Reaching a path that is to be written, without following another user's links.
//!
//! lameduck may be root while its command is not, and the two may share a folder.

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, FileStat, Mode};
use nix::sys::statfs::{self, PROC_SUPER_MAGIC};
use nix::unistd::{self, AccessFlags, UnlinkatFlags};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const MAX_LINKS: usize = 40;
/// Images link their logs to these, and then `chown -R` the folder.
const HARMLESS_TARGETS: [&str; 3] = ["/dev/stdout", "/dev/stderr", "/dev/null"];
const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A name in an open folder, so that no later swap of a folder can lead elsewhere.
pub struct SafePath {
    folder: OwnedFd,
    name: Vec<u8>,
    /// It is a link of `/proc`, which only the kernel can follow.
    is_magic: bool,
}

pub fn is_kind(status: &FileStat, kind: libc::mode_t) -> bool {
    status.st_mode & libc::S_IFMT == kind
}

fn is_anothers(status: &FileStat) -> bool {
    ![0, unistd::geteuid().as_raw()].contains(&status.st_uid)
}

impl SafePath {
    /// With `follow`, the last name may be a link too.
    pub fn find(path: &Path, follow: bool) -> io::Result<Self> {
        let open = |folder: &OwnedFd, name: &[u8], flags: OFlag| {
            fcntl::openat(folder, name, HANDLE | flags, Mode::empty())
        };
        let root = || fcntl::open(c"/", HANDLE, Mode::empty());
        let mut rest = path.as_os_str().as_bytes().to_vec();
        let mut folder =
            if path.is_absolute() { root()? } else { fcntl::open(c".", HANDLE, Mode::empty())? };
        let mut links = 0;
        loop {
            let mut halves = rest.splitn(2, |&byte| byte == b'/');
            let (name, after) =
                (halves.next().unwrap_or_default().to_vec(), halves.next().map(<[u8]>::to_vec));
            let entry = open(&folder, &name, OFlag::O_NOFOLLOW);
            let status = entry.as_ref().ok().and_then(|it| stat::fstat(it).ok());
            let link =
                status.filter(|it| is_kind(it, libc::S_IFLNK) && (follow || after.is_some()));
            let is_harmless = || {
                let target = entry.as_ref().ok().and_then(|it| fcntl::readlinkat(it, "").ok());
                after.is_none()
                    && target.is_some_and(|target| HARMLESS_TARGETS.iter().any(|it| target == *it))
            };
            if link.as_ref().is_some_and(is_anothers) && !is_harmless() {
                return Err(io::Error::other("it leads through another user's link"));
            }
            let is_magic =
                link.is_some() && statfs::fstatfs(&folder)?.filesystem_type() == PROC_SUPER_MAGIC;
            rest = match after {
                _ if link.is_some() && !is_magic => {
                    links += 1;
                    let mut target = fcntl::readlinkat(entry?, "")?.into_vec();
                    if links > MAX_LINKS {
                        return Err(Errno::ELOOP.into());
                    } else if target.starts_with(b"/") {
                        folder = root()?;
                    }
                    target.extend(after.iter().flat_map(|after| b"/".iter().chain(after)));
                    target
                }
                None if name.is_empty() => return Err(io::Error::other("it names a folder")),
                None => {
                    return Ok(Self { folder, name, is_magic });
                }
                Some(after) if name.is_empty() => after,
                Some(after) => {
                    folder = if is_magic { open(&folder, &name, OFlag::empty())? } else { entry? };
                    after
                }
            };
        }
    }

    pub fn open(&self, flags: OFlag) -> io::Result<File> {
        let mut flags = flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        flags.set(OFlag::O_NOFOLLOW, !self.is_magic);
        let file =
            fcntl::openat(&self.folder, &self.name[..], flags, Mode::from_bits_truncate(0o666))?;
        let folder = stat::fstat(&self.folder)?;
        let is_shared = is_anothers(&folder) || folder.st_mode & 0o022 != 0;
        if is_shared && stat::fstat(&file)?.st_nlink > 1 {
            return Err(io::Error::other("it is a hard link in a shared folder"));
        }
        Ok(file.into())
    }

    /// `None` if nothing is there.
    pub fn status(&self) -> io::Result<Option<FileStat>> {
        match stat::fstatat(&self.folder, &self.name[..], fcntl::AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => Ok(None),
            status => Ok(Some(status?)),
        }
    }

    /// Whether this path still leads to `file`, which may have been moved or deleted.
    pub fn is_name_of(&self, file: &File) -> bool {
        let identity = |status: FileStat| (status.st_dev, status.st_ino);
        self.status().ok().flatten().map(identity) == stat::fstat(file).ok().map(identity)
    }

    /// Only of a socket with no other name, since another user could have swapped it.
    pub fn set_owner(&self, uid: u32, gid: u32) -> io::Result<()> {
        let handle =
            fcntl::openat(&self.folder, &self.name[..], HANDLE | OFlag::O_NOFOLLOW, Mode::empty())?;
        let status = stat::fstat(&handle)?;
        if !is_kind(&status, libc::S_IFSOCK) || status.st_nlink != 1 {
            return Err(io::Error::other("it has been replaced"));
        }
        Ok(unistd::fchownat(
            &handle,
            "",
            Some(uid.into()),
            Some(gid.into()),
            fcntl::AtFlags::AT_EMPTY_PATH,
        )?)
    }

    pub fn remove(&self) -> io::Result<()> {
        Ok(unistd::unlinkat(&self.folder, &self.name[..], UnlinkatFlags::NoRemoveDir)?)
    }

    /// Number 0 is the file itself, and the others are `NAME.1` and so on.
    fn backup(&self, number: u32) -> Vec<u8> {
        let suffix = if number == 0 { String::new() } else { format!(".{number}") };
        [&self.name, suffix.as_bytes()].concat()
    }

    pub fn has_backup(&self, number: u32) -> bool {
        stat::fstatat(&self.folder, &self.backup(number)[..], fcntl::AtFlags::AT_SYMLINK_NOFOLLOW)
            .is_ok()
    }

    /// Renames it to the next number, over whatever has that.
    pub fn shift_backup(&self, number: u32) -> io::Result<()> {
        Ok(fcntl::renameat(
            &self.folder,
            &self.backup(number)[..],
            &self.folder,
            &self.backup(number + 1)[..],
        )?)
    }

    /// Whether the file could be written, or else made. It changes nothing.
    pub fn check_writable(&self) -> io::Result<()> {
        match self.status()? {
            // Opening a FIFO would tell its reader that a writer has come and gone.
            Some(status) if is_kind(&status, libc::S_IFIFO) || self.is_magic => Ok(()),
            Some(_) => self.open(OFlag::O_WRONLY).map(drop),
            None => self.check_folder(),
        }
    }

    /// Whether a file could be made or removed here.
    pub fn check_folder(&self) -> io::Result<()> {
        let access = AccessFlags::W_OK | AccessFlags::X_OK;
        Ok(unistd::faccessat(&self.folder, c".", access, fcntl::AtFlags::empty())?)
    }
}
