//! Appending to one log file, which is rotated between two lines before it grows past its size.

use crate::config::output::LogFile;
use crate::sys::descriptors;
use crate::sys::safe_path::SafePath;
use nix::fcntl::OFlag;
use std::fs::File;
use std::io::{self, Write};

pub struct RotatingFile<'a> {
    pub spec: &'a LogFile,
    open: Option<Open>,
    /// Why it could not be rotated, until that has been reported.
    pub rotation_error: Option<io::Error>,
}

struct Open {
    path: SafePath,
    file: File,
    /// Whether it is to be rotated, as only a regular file of its own is.
    is_rotated: bool,
    is_mid_line: bool,
}

impl<'a> RotatingFile<'a> {
    pub fn new(spec: &'a LogFile) -> Self {
        Self { spec, open: None, rotation_error: None }
    }

    /// How many more bytes it takes before it is rotated.
    pub fn room(&mut self) -> io::Result<u64> {
        self.open.take_if(|it| it.is_rotated && !it.path.is_name_of(&it.file));
        if self.open.is_none() {
            let path = SafePath::find(&self.spec.path.path, true)?;
            let file = path.open(OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT)?;
            let is_rotated = file.metadata()?.is_file()
                && path.is_name_of(&file)
                && !descriptors::is_standard_output(&file);
            self.open = Some(Open { path, file, is_rotated, is_mid_line: false });
        }
        // Something else may have emptied it, so its size is not remembered.
        match self.open.as_ref().filter(|it| it.is_rotated).zip(self.spec.max_size) {
            Some((open, max_size)) => Ok(max_size.saturating_sub(open.file.metadata()?.len())),
            None => Ok(u64::MAX),
        }
    }

    /// Writes some of `bytes`, or rotates. Returns how many it wrote.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.room()?;
        let Some(open) = &mut self.open else {
            return Ok(0);
        };
        let fitting = &bytes[..bytes.len().min(room.try_into().unwrap_or(usize::MAX))];
        let length = match memchr::memrchr(b'\n', fitting) {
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
        let written = open.file.write(&bytes[..length])?;
        open.is_mid_line = bytes[..written].last().is_some_and(|&it| it != b'\n');
        Ok(written)
    }

    /// So that the next line is not joined to one that will never be finished.
    pub fn end_line(&mut self) {
        if let Some(open) = self.open.as_mut().filter(|it| it.is_mid_line) {
            open.is_mid_line = open.file.write_all(b"\n").is_err();
        }
    }

    fn rotate(&mut self) {
        let Some(open) = &mut self.open else {
            return;
        };
        let result = match self.spec.backups {
            0 => open.file.set_len(0),
            backups => {
                // Backups past a gap are older still, and stay as they are.
                let is_taken = |number: &u32| open.path.has_backup(*number);
                let last = (1..backups).take_while(is_taken).last().unwrap_or(0);
                (0..=last).rev().try_for_each(|number| open.path.shift_backup(number))
            }
        };
        match result {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                // A file that grows too large is better than lines that are lost.
                (open.is_rotated, self.rotation_error) = (false, Some(error));
            }
            _ => self.open = None,
        }
    }
}
