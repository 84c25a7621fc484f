//! Reaching a path that is to be written, without following a link that another user controls.
//!
//! lameduck may be root while its command is not, and the two may share a folder.

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, FileStat, Mode};
use nix::sys::statfs::{self, PROC_SUPER_MAGIC};
use nix::sys::statvfs::FsFlags;
use nix::unistd::{self, AccessFlags, Gid, Uid, UnlinkatFlags};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const MAX_LINKS: usize = 40;
/// Images link their logs to these, and then `chown -R` the folder.
const HARMLESS_TARGETS: [&str; 5] =
    ["/dev/stdout", "/dev/stderr", "/dev/null", "/proc/self/fd/1", "/proc/self/fd/2"];
const PRIVATE: Mode = Mode::S_IRUSR.union(Mode::S_IWUSR);
const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A name in an open folder, so that no later swap of a folder can lead elsewhere.
pub struct SafePath {
    folder: OwnedFd,
    name: Vec<u8>,
    /// The name is a link of `/proc`, which only the kernel can follow.
    is_magic: bool,
}

pub fn is_kind(status: &FileStat, kind: libc::mode_t) -> bool {
    status.st_mode & libc::S_IFMT == kind
}

/// The mode for a file whose group could not be set. The group gets no more rights than others.
pub fn without_group(mode: u32) -> u32 {
    let of_others = mode & 0o007;
    mode & (0o707 | (of_others << 3))
}

fn is_foreign(status: &FileStat) -> bool {
    let own_uid = unistd::geteuid().as_raw();
    status.st_uid != 0 && status.st_uid != own_uid
}

/// Whether another user can add names to the folder, or change them.
fn is_shared(folder: &OwnedFd) -> io::Result<bool> {
    let status = stat::fstat(folder)?;
    if !is_foreign(&status) && status.st_mode & 0o022 == 0 {
        return Ok(false);
    }
    // Kubernetes mounts its secrets read-only, as links in a folder with the mode 777.
    Ok(!statfs::fstatfs(folder)?.flags().contains(FsFlags::ST_RDONLY))
}

/// Refuses a link that another user could have made, or could have moved to where it is.
fn check_link(link: &FileStat, folder: &OwnedFd) -> io::Result<()> {
    if is_foreign(link) {
        return Err(io::Error::other("it leads through another user's link"));
    }
    // Only root has services with fewer rights than its own.
    if unistd::geteuid().is_root() && is_shared(folder)? {
        return Err(io::Error::other("it leads through a link that another user can replace"));
    }
    Ok(())
}

fn open_handle(folder: &OwnedFd, name: &[u8], flags: OFlag) -> nix::Result<OwnedFd> {
    fcntl::openat(folder, name, HANDLE | flags, Mode::empty())
}

/// A file's owner, group and mode.
#[derive(Clone, Copy)]
pub struct Permissions {
    uid: Uid,
    gid: Gid,
    mode: Mode,
}

impl Permissions {
    pub fn of(file: &File) -> io::Result<Self> {
        let status = stat::fstat(file)?;
        let mode = Mode::from_bits_truncate(status.st_mode & 0o777);
        Ok(Self { uid: status.st_uid.into(), gid: status.st_gid.into(), mode })
    }

    /// Permissions that let only lameduck's own user read and write.
    pub fn private() -> Self {
        Self { uid: unistd::geteuid(), gid: unistd::getegid(), mode: PRIVATE }
    }

    pub fn is_readable_by_all(self) -> bool {
        self.mode.contains(Mode::S_IROTH)
    }

    pub fn set_mode_of(self, file: &File) -> io::Result<()> {
        Ok(stat::fchmod(file, self.mode)?)
    }

    /// Sets as much as lameduck may. The owner comes last, since only an owner can change the rest.
    fn give_to(mut self, file: &File) {
        if unistd::fchown(file, None, Some(self.gid)).is_err() {
            self.mode = Mode::from_bits_truncate(without_group(self.mode.bits()));
        }
        let _ = self.set_mode_of(file);
        let _ = unistd::fchown(file, Some(self.uid), None);
    }
}

impl SafePath {
    /// With `follow`, the last name may be a link too.
    pub fn find(path: &Path, follow: bool) -> io::Result<Self> {
        let root = || fcntl::open(c"/", HANDLE, Mode::empty());
        let mut rest = path.as_os_str().as_bytes().to_vec();
        if rest.len() > libc::PATH_MAX as usize {
            return Err(Errno::ENAMETOOLONG.into());
        }

        let mut folder =
            if path.is_absolute() { root()? } else { fcntl::open(c".", HANDLE, Mode::empty())? };
        let mut links = 0;
        loop {
            let slash = memchr::memchr(b'/', &rest);
            let is_last = slash.is_none();
            // `after` is empty, or starts with the slash.
            let after = rest.split_off(slash.unwrap_or(rest.len()));
            let name = rest;
            if name.is_empty() && is_last {
                return Err(io::Error::other("it names a folder"));
            }
            if name.is_empty() {
                rest = after[1..].to_vec();
                continue;
            }

            let mut entry = match open_handle(&folder, &name, OFlag::O_NOFOLLOW) {
                Ok(entry) if follow || !is_last => entry,
                Err(errno) if !is_last => return Err(errno.into()),
                _ => return Ok(Self { folder, name, is_magic: false }),
            };

            let status = stat::fstat(&entry)?;
            let is_link = is_kind(&status, libc::S_IFLNK);
            if is_link {
                let target = fcntl::readlinkat(&entry, "")?;
                let is_in_proc = statfs::fstatfs(&folder)?.filesystem_type() == PROC_SUPER_MAGIC;
                // In a user namespace, even `/proc/self` may seem to belong to another user.
                let is_harmless = (is_in_proc && name == b"self")
                    || (is_last && HARMLESS_TARGETS.iter().any(|harmless| target == *harmless));
                if !is_harmless {
                    check_link(&status, &folder)?;
                }
                if !is_in_proc {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::ELOOP.into());
                    }
                    rest = [target.into_vec(), after].concat();
                    if rest.starts_with(b"/") {
                        folder = root()?;
                    }
                    continue;
                }
            }

            if is_last {
                return Ok(Self { folder, name, is_magic: is_link });
            }
            if is_link {
                entry = open_handle(&folder, &name, OFlag::empty())?;
            }
            folder = entry;
            rest = after[1..].to_vec();
        }
    }

    pub fn is_magic(&self) -> bool {
        self.is_magic
    }

    pub fn is_fifo(&self) -> bool {
        matches!(self.status(), Ok(Some(status)) if is_kind(&status, libc::S_IFIFO))
    }

    pub fn open(&self, flags: OFlag) -> io::Result<File> {
        self.open_with_mode(flags, Mode::from_bits_truncate(0o666))
    }

    /// Makes a new file. With `permissions`, nobody else can open it before it has those.
    pub fn create(&self, flags: OFlag, permissions: Option<Permissions>) -> io::Result<File> {
        let flags = flags | OFlag::O_CREAT | OFlag::O_EXCL;
        let Some(permissions) = permissions else {
            return self.open(flags);
        };
        let file = self.open_with_mode(flags, PRIVATE)?;
        permissions.give_to(&file);
        Ok(file)
    }

    fn open_with_mode(&self, flags: OFlag, mode: Mode) -> io::Result<File> {
        let mut flags = flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        flags.set(OFlag::O_NOFOLLOW, !self.is_magic);
        let file = fcntl::openat(&self.folder, &self.name[..], flags, mode)?;
        if stat::fstat(&file)?.st_nlink > 1 && is_shared(&self.folder)? {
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
        let at_path = self.status().ok().flatten().map(identity);
        let of_file = stat::fstat(file).ok().map(identity);
        at_path == of_file
    }

    /// Names whatever is there now, which is not followed and cannot be read or written.
    pub fn handle(&self) -> io::Result<OwnedFd> {
        Ok(open_handle(&self.folder, &self.name, OFlag::O_NOFOLLOW)?)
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

    /// Renames backup `number` to the next number, over whatever has that name.
    pub fn shift_backup(&self, number: u32) -> io::Result<()> {
        let old_name = self.backup(number);
        let new_name = self.backup(number + 1);
        Ok(fcntl::renameat(&self.folder, &old_name[..], &self.folder, &new_name[..])?)
    }

    /// Whether the file could be written, or else made. The check changes nothing.
    pub fn check_writable_file(path: &Path) -> io::Result<()> {
        let path = Self::find(path, true)?;
        match path.status()? {
            // Opening a FIFO would tell its reader that a writer has come and gone.
            Some(status) if is_kind(&status, libc::S_IFIFO) || path.is_magic => Ok(()),
            Some(_) => path.open(OFlag::O_WRONLY).map(drop),
            None => path.check_folder(),
        }
    }

    /// Whether a file could be made or removed here.
    pub fn check_folder(&self) -> io::Result<()> {
        let access = AccessFlags::W_OK | AccessFlags::X_OK;
        Ok(unistd::faccessat(&self.folder, c".", access, fcntl::AtFlags::empty())?)
    }
}
