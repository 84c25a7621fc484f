//! `--report`: keeping the report at its path, with whatever the command wrote there.

use crate::output::backlog;
use crate::output::report::{HALLMARK, LARGEST, Report};
use crate::sys::descriptors;
use crate::sys::safe_path::SafePath;
use crate::sys::streams::Stream;
use nix::fcntl::OFlag;
use std::io::{self, Read, Write};
use std::path::Path;

pub struct ReportFile<'p> {
    path: &'p Path,
    /// What it held after the last write.
    written: Vec<u8>,
    message: Vec<u8>,
}

impl<'p> ReportFile<'p> {
    /// Writes the first report, or for a termination log only checks that it could.
    pub fn open(path: &'p Path, report: &Report) -> io::Result<Self> {
        let mut file = Self {
            path,
            written: Vec::new(),
            message: Vec::new(),
        };
        if !file.is_termination_log() {
            file.write(report, false)?;
        } else {
            let place = SafePath::find(path, true)?;
            match place.status()? {
                Some(_) => drop(place.open(OFlag::O_WRONLY)?),
                None => place.check_folder()?,
            }
        }
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    /// Kubernetes shows the end of the container's log only if this file is empty.
    fn is_termination_log(&self) -> bool {
        self.path.ends_with("termination-log")
    }

    pub fn update(&mut self, report: &Report) -> io::Result<()> {
        match self.is_termination_log() && !report.is_of_request() {
            true => Ok(()),
            false => self.write(report, true),
        }
    }

    /// In place, since a bind-mounted file cannot be renamed over. A kill at any instant leaves
    /// the old line or the new one, padded with spaces at worst.
    fn write(&mut self, report: &Report, keeps_text: bool) -> io::Result<()> {
        let line = |message: &[u8]| {
            (report.to_json(String::from_utf8_lossy(message).trim()) + "\n").into_bytes()
        };
        let streams = [
            ("/dev/stdout", Stream::Output),
            ("/dev/stderr", Stream::Error),
        ];
        if let Some((_, stream)) = streams.into_iter().find(|it| self.path == Path::new(it.0)) {
            backlog::write(stream, &line(b""));
            return Ok(());
        }
        let place = SafePath::find(self.path, true)?;
        let mut file = place.open(OFlag::O_WRONLY | OFlag::O_CREAT)?;
        let before = file.metadata()?;
        // It may be the command's log file, which must not be overwritten.
        if !before.is_file() || descriptors::is_standard_output(&file) {
            return place
                .open(OFlag::O_WRONLY | OFlag::O_APPEND)?
                .write_all(&line(b""));
        }
        let mut found = Vec::new();
        if let (Ok(readable), true) = (place.open(OFlag::O_RDONLY), keeps_text) {
            readable.take(2 * LARGEST as u64).read_to_end(&mut found)?;
        }
        self.take_message(&found);
        self.written = line(&self.message);
        let mut padded = self.written.clone();
        padded.resize(
            padded.len().max(before.len().min(LARGEST as u64) as usize),
            b' ',
        );
        file.write_all(&padded)?;
        file.set_len(self.written.len() as u64)
    }

    /// The command may have replaced the file, added to it, or written into it.
    fn take_message(&mut self, found: &[u8]) {
        let alike = |pair: &(&u8, &u8)| pair.0 == pair.1;
        let start = match found.starts_with(b"{\"outcome\":")
            && found.windows(HALLMARK.len()).any(|it| it == HALLMARK)
        {
            true if self.written.is_empty() => found
                .iter()
                .position(|&it| it == b'\n')
                .unwrap_or(found.len()),
            true => found.iter().zip(&self.written).take_while(alike).count(),
            false => 0,
        };
        let mut text = &found[start..];
        if found.len() == self.written.len() {
            let kept = text
                .iter()
                .rev()
                .zip(self.written.iter().rev())
                .take_while(alike);
            text = &text[..text.len() - kept.count()];
        }
        if start == 0 && !text.is_empty() {
            self.message.clear();
        }
        self.message.extend(text);
        self.message.truncate(LARGEST);
    }
}
