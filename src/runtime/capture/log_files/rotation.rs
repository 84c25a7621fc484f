//! Appending to one log file, which is rotated between two lines before it grows past its size.

use crate::config::output::LogFile;
use crate::sys::safe_path::{Permissions, SafePath};
use crate::sys::{descriptors, streams};
use nix::fcntl::OFlag;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

/// How long to wait for whoever moved the file away to create a new one. logrotate creates one
/// next, and if it finds a file at the path already, it moves that file aside, lines and all.
const REPLACEMENT_WAIT: Duration = Duration::from_millis(500);
const APPEND: OFlag = OFlag::O_WRONLY.union(OFlag::O_APPEND);

pub struct RotatingFile {
    pub spec: LogFile,
    open: Option<Open>,
    /// The permissions of the last regular file at the path. A file that is made there gets them.
    permissions: Option<Permissions>,
    /// Until this time, lameduck leaves it to another process to create the file.
    awaits_replacement_until: Option<Instant>,
    /// Why the file could not be rotated, until that has been reported.
    pub rotation_error: Option<io::Error>,
}

struct Open {
    path: SafePath,
    file: File,
    kind: Kind,
    is_mid_line: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Regular,
    /// A regular file that could not be rotated.
    Growing,
    /// A pipe with a name, whose reader may come and go.
    Fifo,
    /// A pipe that `/dev/stdout` or its like leads to.
    Pipe,
    /// A device, or a file that lameduck's own output goes to.
    Other,
}

pub enum WriteError {
    /// The pipe or the device has no room.
    Full,
    /// The file is about to be replaced, or is leased.
    NotYet,
    NoReader,
    Failed(io::Error),
}

impl From<io::Error> for WriteError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl RotatingFile {
    pub fn new(spec: LogFile) -> Self {
        Self {
            spec,
            open: None,
            permissions: None,
            awaits_replacement_until: None,
            rotation_error: None,
        }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.open.as_ref().map(|open| open.file.as_fd())
    }

    /// Opens the file so that not everybody can read it. A file that only its group can read stays so.
    pub fn open_privately(&mut self) -> Result<(), WriteError> {
        self.permissions = Some(Permissions::private());
        self.ensure_open()?;
        if let Some(open) = &self.open
            && open.kind == Kind::Regular
            && Permissions::of(&open.file)?.is_readable_by_all()
        {
            // Only the owner can change the mode. If that fails, the file is used anyway.
            let _ = Permissions::private().set_mode_of(&open.file);
        }
        Ok(())
    }

    /// Looks the whole path up again, and makes the file at once if it is missing.
    pub fn reopen(&mut self) {
        // The old file stays open until the new one is open, so that a FIFO's reader sees no end.
        let old = self.close();
        self.awaits_replacement_until = None;
        if self.ensure_open().is_err() {
            self.open = old;
        }
    }

    fn close(&mut self) -> Option<Open> {
        let open = self.open.take()?;
        if matches!(open.kind, Kind::Regular | Kind::Growing) {
            self.permissions = Permissions::of(&open.file).ok();
        }
        Some(open)
    }

    fn ensure_open(&mut self) -> Result<(), WriteError> {
        if let Some(open) = &self.open {
            if matches!(open.kind, Kind::Pipe | Kind::Other) || open.path.is_name_of(&open.file) {
                return Ok(());
            }
            self.close();
            self.awaits_replacement_until = Some(Instant::now() + REPLACEMENT_WAIT);
        }

        let is_awaited = self.awaits_replacement_until.is_some_and(|until| Instant::now() < until);
        match self.open_path(!is_awaited) {
            Ok(open) => self.open = Some(open),
            // The new file's maker may not have given it its owner and mode yet.
            Err(WriteError::Failed(_)) if is_awaited => return Err(WriteError::NotYet),
            // The next reader may make the FIFO anew.
            Err(WriteError::NoReader) => {
                self.awaits_replacement_until = Some(Instant::now() + REPLACEMENT_WAIT);
                return Err(WriteError::NoReader);
            }
            Err(error) => return Err(error),
        }
        self.awaits_replacement_until = None;
        Ok(())
    }

    fn open_path(&self, may_create: bool) -> Result<Open, WriteError> {
        let path = SafePath::find(&self.spec.path.path, true)?;
        let opened = match path.open(APPEND) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_create => {
                path.create(APPEND, self.permissions)
            }
            opened => opened,
        };
        let file = opened.map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::AlreadyExists => WriteError::NotYet,
            _ if error.raw_os_error() == Some(libc::ENXIO) && path.is_fifo() => {
                WriteError::NoReader
            }
            _ => WriteError::Failed(error),
        })?;

        let file_type = file.metadata()?.file_type();
        let is_named = !path.is_magic() && !descriptors::is_standard_output(&file);
        let kind = match (file_type.is_fifo(), is_named) {
            (true, true) => Kind::Fifo,
            (true, false) => Kind::Pipe,
            (false, true) if file_type.is_file() => Kind::Regular,
            (false, _) => Kind::Other,
        };
        Ok(Open { path, file, kind, is_mid_line: false })
    }

    /// How many more bytes the file takes before it is rotated.
    pub fn room(&mut self) -> Result<u64, WriteError> {
        self.ensure_open()?;
        match (&self.open, self.spec.max_size) {
            // Something else may have emptied the file, so its size is not remembered.
            (Some(open), Some(max_size)) if open.kind == Kind::Regular => {
                Ok(max_size.saturating_sub(open.file.metadata()?.len()))
            }
            _ => Ok(u64::MAX),
        }
    }

    /// Writes some of `bytes`, or rotates. Returns how many it wrote.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, WriteError> {
        let room = self.room()?;
        let Some(open) = &mut self.open else {
            return Ok(0);
        };

        let fitting = &bytes[..bytes.len().min(room.try_into().unwrap_or(usize::MAX))];
        let length = match memchr::memrchr(b'\n', fitting) {
            // Others may write to the same pipe.
            _ if matches!(open.kind, Kind::Fifo | Kind::Pipe) => streams::first_lines(bytes).len(),
            _ if fitting.len() == bytes.len() => bytes.len(),
            Some(newline) => newline + 1,
            // The line cannot be kept in one file.
            None if open.is_mid_line || Some(room) == self.spec.max_size => fitting.len(),
            None => 0,
        };
        if length == 0 {
            self.rotate();
            return Ok(0);
        }

        let written = open.file.write(&bytes[..length]).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => WriteError::Full,
            io::ErrorKind::BrokenPipe if open.kind == Kind::Fifo => WriteError::NoReader,
            _ => WriteError::Failed(error),
        })?;
        open.is_mid_line = bytes[..written].last().is_some_and(|&byte| byte != b'\n');
        Ok(written)
    }

    /// Ends a line that will never be finished, so that the next one is not joined to it.
    pub fn end_line(&mut self) {
        if let Some(open) = &mut self.open
            && open.is_mid_line
        {
            open.is_mid_line = open.file.write_all(b"\n").is_err();
        }
    }

    fn rotate(&mut self) {
        let Some(open) = &mut self.open else {
            return;
        };
        let result = match self.spec.backups {
            0 => open.file.set_len(0),
            backups => shift_backups(&open.path, backups),
        };
        match result {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                // A file that grows too large is better than lines that are lost.
                open.kind = Kind::Growing;
                self.rotation_error = Some(error);
            }
            Ok(()) | Err(_) => {
                self.close();
            }
        }
    }
}

/// Renames the file and each of its backups to the next number.
fn shift_backups(path: &SafePath, max_backups: u32) -> io::Result<()> {
    // Backups past a gap are older still, and stay as they are.
    let last = (1..max_backups).take_while(|&number| path.has_backup(number)).last().unwrap_or(0);
    for number in (0..=last).rev() {
        path.shift_backup(number)?;
    }
    Ok(())
}
