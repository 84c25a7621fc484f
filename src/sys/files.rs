//! Files named in options.

use super::descriptors;
use nix::fcntl::{self, FcntlArg, OFlag};
use nix::sys::stat;
use nix::unistd::{self, AccessFlags};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Reads up to `most` bytes. A FIFO that nobody has open for writing reads as empty.
pub fn read_start(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)?;
    fcntl::fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut contents = Vec::new();
    file.take(most as u64).read_to_end(&mut contents)?;
    Ok(contents)
}

/// Replaces the contents of `path` in place, since a bind-mounted file cannot be renamed over.
/// A kill at any instant leaves the old line or the new one, padded with spaces at worst.
pub fn overwrite_line(path: &Path, line: &str) -> io::Result<()> {
    let open = |options: &mut OpenOptions| {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        options
            .write(true)
            .create(true)
            .custom_flags(flags)
            .open(path)
    };
    let mut file = open(&mut OpenOptions::new())?;
    let before = file.metadata()?;
    let mut text = format!("{line}\n").into_bytes();
    if !before.is_file() || is_standard_stream(&file) {
        return open(OpenOptions::new().append(true))?.write_all(&text);
    }
    let length = text.len();
    text.resize(length.max(before.len().min(4096) as usize), b' ');
    file.write_all(&text)?;
    file.set_len(length as u64)
}

/// `/dev/stdout` may lead to the command's log file, which must not be overwritten.
fn is_standard_stream(file: &File) -> bool {
    let identity = |status: stat::FileStat| (status.st_dev, status.st_ino);
    let this = stat::fstat(file).map(identity);
    let mut streams = descriptors::standard_streams().into_iter();
    streams.any(|fd| fd.as_raw_fd() > 0 && stat::fstat(fd).map(identity) == this)
}

/// Makes an empty file, and never writes through a link.
pub fn create_marker(path: &Path) -> io::Result<()> {
    remove_marker(path)?;
    File::create_new(path).map(drop)
}

/// Whether `path` is an empty file. Anything else there is somebody's, and is an error.
fn has_marker(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
        Ok(found) if found.is_symlink() => Err(io::Error::other("it is a link")),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        Ok(found) if found.len() > 0 => Err(io::Error::other("it is not empty")),
        Ok(_) => Ok(true),
    }
}

pub fn remove_marker(path: &Path) -> io::Result<()> {
    match has_marker(path)? {
        true => fs::remove_file(path),
        false => Ok(()),
    }
}

/// Checks that a marker could be kept at `path`, and changes nothing.
pub fn check_marker_place(path: &Path) -> io::Result<()> {
    has_marker(path)?;
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::Error::other("it names a folder"));
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let access = AccessFlags::W_OK | AccessFlags::X_OK;
    Ok(unistd::access(folder.unwrap_or(Path::new(".")), access)?)
}
