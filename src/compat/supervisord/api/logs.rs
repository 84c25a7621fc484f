//! Reading, following and clearing the logs.

use super::{Code, Fault, LOG_TIMEOUT, Program, Server, unexpected_reply};
use crate::control::logs::{LogName, LogPiece, LogRange};
use crate::control::protocol::{Query, Request, Write};
use crate::control::reply::Reply;
use crate::sys::streams::Stream;
use crate::types::Utf8Decoder;

/// More than a log has under the default rotation.
pub const MAX_READ: u64 = 64 << 20;
/// How many bytes of earlier output a new follower is shown.
const FOLLOW_HEAD: u64 = 1024;

pub fn log_of(program: &Program, stream: Stream) -> LogName {
    LogName::Service { name: program.service.name.clone(), stream }
}

fn ask(server: &Server, request: Request) -> Result<Reply, Fault> {
    match server.exchange(&request, Some(LOG_TIMEOUT))? {
        Reply::Refused(refusal) => Err(refusal.into()),
        reply => Ok(reply),
    }
}

fn piece(server: &Server, log: &LogName, range: LogRange) -> Result<LogPiece, Fault> {
    match ask(server, Request::Query(Query::ReadLog { log: log.clone(), range }))? {
        Reply::LogPiece(piece) => Ok(piece),
        _ => Err(unexpected_reply()),
    }
}

fn size(server: &Server, log: &LogName) -> Result<u64, Fault> {
    Ok(piece(server, log, LogRange::NOTHING)?.size)
}

struct Excerpt {
    text: String,
    /// The start of the range is no longer kept, as happens with output that goes to no file.
    is_cut: bool,
}

fn between(server: &Server, log: &LogName, mut start: u64, end: u64) -> Result<Excerpt, Fault> {
    if end.saturating_sub(start) > MAX_READ {
        return Err(Code::Failed.with("one call reads 64 MiB at most"));
    }
    let mut bytes = Vec::new();
    let mut is_cut = false;
    while start < end {
        let mut piece = piece(server, log, LogRange { start, length: end - start })?;
        is_cut |= piece.start > start;
        piece.bytes.truncate(end.saturating_sub(piece.start) as usize);
        if piece.bytes.is_empty() {
            break;
        }
        start = piece.start + piece.bytes.len() as u64;
        bytes.extend(piece.bytes);
    }
    Ok(Excerpt { text: String::from_utf8_lossy(&bytes).into(), is_cut })
}

/// A negative `offset` counts from the end, and a `length` of 0 means all the rest.
pub fn read(server: &Server, log: &LogName, offset: i64, length: i64) -> Result<String, Fault> {
    let size = size(server, log)?;
    if length < 0 || (offset < 0 && length > 0) {
        return Err(Code::BadArguments.into());
    }
    let start =
        if offset < 0 { size.saturating_sub(offset.unsigned_abs()) } else { offset.unsigned_abs() };
    let end =
        if length == 0 { size } else { size.min(start.saturating_add(length.unsigned_abs())) };
    let excerpt = between(server, log, start, end)?;
    // A client that reads page by page would take the shorter text for the end of the log.
    if excerpt.is_cut && length > 0 {
        return Err(Code::Failed.with("with no log file, only the last 64 KiB are kept"));
    }
    Ok(excerpt.text)
}

#[derive(Default)]
pub struct Tail {
    pub text: String,
    pub size: u64,
    /// The text lacks some of what has come since the given offset.
    pub has_overflowed: bool,
}

/// If anything has come since `offset`, returns the last `length` bytes, even those before
/// `offset`.
pub fn tail(server: &Server, log: &LogName, offset: i64, length: i64) -> Result<Tail, Fault> {
    let size = match size(server, log) {
        Err(fault) if fault.is(Code::NoFile) => return Ok(Tail::default()),
        size => size?,
    };
    let new_bytes = i128::from(size) - i128::from(offset);
    let shown = if new_bytes > 0 { length.max(0).unsigned_abs() } else { 0 };
    let Excerpt { text, is_cut } = between(server, log, size.saturating_sub(shown), size)?;
    let text_length = text.len() as i128;
    Ok(Tail {
        text,
        size,
        has_overflowed: new_bytes > i128::from(length) || (is_cut && new_bytes > text_length),
    })
}

pub fn clear(server: &Server, log: LogName) -> Result<(), Fault> {
    ask(server, Request::Write(Write::ClearLog(log))).map(drop)
}

/// A stream with no log is as good as cleared.
pub fn clear_both(server: &Server, program: &Program) -> Result<(), Fault> {
    for stream in Stream::BOTH {
        match clear(server, log_of(program, stream)) {
            Err(fault) if !fault.is(Code::NoFile) => return Err(fault),
            Ok(()) | Err(_) => {}
        }
    }
    Ok(())
}

pub struct Follower {
    log: LogName,
    position: u64,
    inode: Option<u64>,
    decoder: Utf8Decoder,
}

impl Follower {
    pub fn new(server: &Server, log: LogName) -> Result<Self, Fault> {
        let LogPiece { size, inode, .. } = piece(server, &log, LogRange::NOTHING)?;
        Ok(Self {
            log,
            position: size.saturating_sub(FOLLOW_HEAD),
            inode,
            decoder: Utf8Decoder::default(),
        })
    }

    /// Some of what has come since the last call. The text is empty if nothing has.
    pub fn read(&mut self, server: &Server) -> Result<String, Fault> {
        let range = LogRange { start: self.position, length: LogRange::MAX_LENGTH };
        let piece = match piece(server, &self.log, range) {
            // The file is being rotated.
            Err(fault) if fault.is(Code::NoFile) => return Ok(String::new()),
            piece => piece?,
        };
        if piece.inode != self.inode {
            self.inode = piece.inode;
            self.position = 0;
            return self.read(server);
        }
        if piece.size < self.position {
            self.position = 0;
            return Ok("==> File truncated <==\n".into());
        }
        self.position = piece.start + piece.bytes.len() as u64;
        Ok(self.decoder.decode(&piece.bytes))
    }
}
