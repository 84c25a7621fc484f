//! `--report`: keeping the report at its path, with whatever the command wrote there.

use crate::output::backlog;
use crate::output::report::{MARKER, MAX_SIZE, Report};
use crate::sys::descriptors;
use crate::sys::folder::StartFolder;
use crate::sys::reason;
use crate::sys::safe_path::SafePath;
use crate::sys::streams::Stream;
use crate::types::cannot_use;
use nix::fcntl::OFlag;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub struct ReportFile {
    path: PathBuf,
    report: Report,
    is_stale: bool,
    has_warned: bool,
    /// What the file held after the last write.
    written: Vec<u8>,
    /// What the command has written to the file.
    message: Vec<u8>,
}

impl ReportFile {
    /// Writes the first report. For a termination log, only checks that the file is writable.
    pub fn open(path: PathBuf) -> Result<Self, String> {
        let mut file = Self {
            path,
            report: Report::default(),
            is_stale: false,
            has_warned: false,
            written: Vec::new(),
            message: Vec::new(),
        };
        let result = if file.is_termination_log() {
            SafePath::check_writable_file(&file.path)
        } else {
            file.write(false)
        };
        result.map_err(|error| file.error(error))?;
        Ok(file)
    }

    fn error(&self, error: io::Error) -> String {
        cannot_use("--report", &self.path, &reason(error))
    }

    /// Kubernetes shows the end of a crashed container's log only if this file is empty.
    fn is_termination_log(&self) -> bool {
        self.path.ends_with("termination-log")
    }

    /// `change` returns whether it changed anything.
    pub fn update(&mut self, change: impl FnOnce(&mut Report) -> bool) {
        self.is_stale |= change(&mut self.report);
    }

    pub fn flush(&mut self, folder: &StartFolder) {
        if !self.is_stale {
            return;
        }
        self.is_stale = false;
        if self.is_termination_log() && !self.report.was_signalled() {
            return;
        }

        let Err(error) = folder.visit(|| self.write(true)) else {
            return;
        };
        if !self.has_warned {
            self.has_warned = true;
            log::warn!("{}", self.error(error));
        }
    }

    /// Which of lameduck's own streams the path names, if any.
    fn own_stream(&self) -> Option<Stream> {
        if self.path == Path::new("/dev/stdout") {
            Some(Stream::Output)
        } else if self.path == Path::new("/dev/stderr") {
            Some(Stream::Error)
        } else {
            None
        }
    }

    /// Writes in place, since a bind-mounted file cannot be renamed over. A kill at any instant
    /// leaves the old line or the new one, padded with spaces at worst.
    fn write(&mut self, keeps_text: bool) -> io::Result<()> {
        if let Some(stream) = self.own_stream() {
            backlog::write(stream, &self.line(b""));
            return Ok(());
        }

        let path = SafePath::find(&self.path, true)?;
        let mut file = path.open(OFlag::O_WRONLY | OFlag::O_CREAT)?;
        let before = file.metadata()?;
        // The file may be the command's log file, which must not be overwritten.
        if !before.is_file() || descriptors::is_standard_output(&file) {
            return path.open(OFlag::O_WRONLY | OFlag::O_APPEND)?.write_all(&self.line(b""));
        }

        let mut found = Vec::new();
        match path.open(OFlag::O_RDONLY) {
            Ok(readable) if keeps_text => {
                readable.take(2 * MAX_SIZE as u64).read_to_end(&mut found)?;
            }
            Ok(_) | Err(_) => {}
        }
        self.take_message(&found);

        self.written = self.line(&self.message);
        let old_length = before.len().min(MAX_SIZE as u64) as usize;
        let mut padded = self.written.clone();
        padded.resize(padded.len().max(old_length), b' ');
        file.write_all(&padded)?;
        file.set_len(self.written.len() as u64)
    }

    fn line(&self, message: &[u8]) -> Vec<u8> {
        (self.report.to_json(String::from_utf8_lossy(message).trim()) + "\n").into_bytes()
    }

    /// Picks the command's text out of the file. The command may have replaced, extended or
    /// overwritten the report.
    fn take_message(&mut self, found: &[u8]) {
        let has_report = found.starts_with(b"{\"outcome\":")
            && found.windows(MARKER.len()).any(|window| window == MARKER);
        let start = if !has_report {
            0
        } else if self.written.is_empty() {
            // The first line is the report of an earlier run.
            found.iter().take_while(|&&byte| byte != b'\n').count()
        } else {
            common_prefix_length(found, &self.written)
        };

        let mut text = &found[start..];
        if found.len() == self.written.len() {
            text = &text[..text.len() - common_suffix_length(text, &self.written)];
        }

        if start == 0 && !text.is_empty() {
            self.message.clear();
        }
        self.message.extend(text);
        self.message.truncate(MAX_SIZE);
    }
}

fn common_prefix_length(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

fn common_suffix_length(left: &[u8], right: &[u8]) -> usize {
    left.iter().rev().zip(right.iter().rev()).take_while(|(left, right)| left == right).count()
}
