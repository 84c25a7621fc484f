//! Where a service's output and errors go.

use super::error::ValueError;
use super::value::{Input, Value, field};
use super::values::{self, Parsed};
use crate::sys::reason;
use crate::sys::safe_path::SafePath;
use crate::sys::streams::Stream;
use crate::types::FilePath;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const DEFAULT_MAX_SIZE: u64 = 10 << 20;
pub const DEFAULT_BACKUPS: u32 = 5;
pub const MAX_BACKUPS: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    /// The bytes go unchanged to lameduck's stdout or stderr.
    Plain(Stream),
    Prefixed(Stream),
    File(LogFile),
    Discard,
    /// The service's errors go wherever its output goes, in the order written.
    Joined,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogFile {
    pub path: FilePath,
    /// With `None`, the file is never rotated.
    pub max_size: Option<u64>,
    pub backups: u32,
}

impl LogFile {
    fn from_table(input: Input<'_>) -> Result<Self, ValueError> {
        let [file, max_size, backups] = input.fields(["file", "max-size", "backups"])?;
        let Some(file) = file else {
            let why = r#"the table needs a key such as file = "/var/log/app.log""#;
            return Err(ValueError::with_advice(why));
        };

        let backups = field("backups", backups, values::count)?.unwrap_or(DEFAULT_BACKUPS);
        if backups > MAX_BACKUPS {
            return Err(ValueError::with_advice(format!("backups: more than {MAX_BACKUPS}")));
        }
        let max_size = field("max-size", max_size, values::size)?.unwrap_or(Some(DEFAULT_MAX_SIZE));
        let path = file.path()?;
        Self::check_path(&path.path)?;
        Ok(Self { path, max_size, backups })
    }

    pub fn check_writable(&self) -> Result<(), String> {
        SafePath::check_writable_file(&self.path.path)
            .map_err(|error| format!("cannot write the log file {}: {}", self.path, reason(error)))
    }

    /// Bounds the path, because each of its parts is opened, for each service, before the start.
    pub fn check_path(path: &Path) -> Parsed<()> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.len() > 4096 || memchr::memchr_iter(b'/', bytes).count() > 100 {
            return Err("the path has more than 4,096 bytes or 100 slashes");
        }
        Ok(())
    }
}

impl Destination {
    pub fn file(&self) -> Option<&LogFile> {
        match self {
            Self::File(file) => Some(file),
            Self::Plain(_) | Self::Prefixed(_) | Self::Discard | Self::Joined => None,
        }
    }

    /// Whether the stream has to pass through a pipe that lameduck reads.
    pub fn is_captured(&self) -> bool {
        matches!(self, Self::Prefixed(_) | Self::File(_))
    }

    /// The value of the key for the service's `stream`.
    pub fn parse(input: Input<'_>, stream: Stream) -> Result<Self, ValueError> {
        if matches!(input.value, Value::Table(_)) {
            return LogFile::from_table(input).map(Self::File);
        }
        let path = input.path()?;
        LogFile::check_path(&path.path)?;
        Ok(match values::keyword(path.path.as_os_str().as_encoded_bytes()).as_str() {
            "plain" => Self::Plain(stream),
            "prefixed" => Self::Prefixed(stream),
            "stdout" => Self::Plain(Stream::Output),
            "stderr" => Self::Plain(Stream::Error),
            "discard" => Self::Discard,
            "joined" if stream == Stream::Error => Self::Joined,
            "joined" => {
                return Err(ValueError::with_advice(r#"to join the two, write errors = "joined""#));
            }
            word if word.contains('/') => Self::File(LogFile {
                path,
                max_size: Some(DEFAULT_MAX_SIZE),
                backups: DEFAULT_BACKUPS,
            }),
            _ => {
                return Err(ValueError::with_advice(
                    "not plain, prefixed, stdout, stderr, discard, joined or a path with a /, such as ./app.log",
                ));
            }
        })
    }
}
