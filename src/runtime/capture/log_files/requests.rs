//! Reads and empties log files for control clients. This runs in the writer, which may block.

use super::protocol::{FileRequest, LogOperation};
use crate::control::logs::{LogPiece, LogRange};
use crate::control::reply::{Refusal, Reply};
use crate::sys::safe_path::{SafePath, is_kind};
use crate::sys::{descriptors, reason};
use nix::fcntl::OFlag;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn answer(request: &FileRequest) -> Reply {
    let path = &request.path.path;
    let result = match request.operation {
        LogOperation::Read(range) => read(path, range).map(Reply::LogPiece),
        LogOperation::Clear => clear(path).map(|()| Reply::Done),
    };
    match result {
        Ok(reply) => reply,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Reply::Refused(Refusal::NoLog),
        Err(error) => Reply::Refused(Refusal::BadLog(reason(error))),
    }
}

fn read(path: &Path, range: LogRange) -> io::Result<LogPiece> {
    let mut file = open(path, OFlag::O_RDONLY)?;
    let metadata = file.metadata()?;
    let start = file.seek(SeekFrom::Start(range.start.min(metadata.len())))?;
    let mut bytes = Vec::new();
    file.take(range.length.min(LogRange::MAX_LENGTH)).read_to_end(&mut bytes)?;
    Ok(LogPiece { start, bytes, size: metadata.len(), inode: Some(metadata.ino()) })
}

fn clear(path: &Path) -> io::Result<()> {
    open(path, OFlag::O_WRONLY)?.set_len(0)
}

/// Opens only a regular file that is not lameduck's own output. Reading a FIFO would take its
/// reader's lines.
fn open(path: &Path, flags: OFlag) -> io::Result<File> {
    let path = SafePath::find(path, true)?;
    if !path.status()?.is_some_and(|status| is_kind(&status, libc::S_IFREG)) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let file = path.open(flags)?;
    if !file.metadata()?.is_file() || descriptors::is_standard_output(&file) {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(file)
}
