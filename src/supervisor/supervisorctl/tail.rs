//! `tail`, of a log file or of the last prefixed output.

use super::server::UNEXPECTED;
use super::{FAILED, Session, say};
use crate::config::values;
use crate::control::protocol::{Query, Request};
use crate::control::reply::{Reply, Tail};
use crate::sys::safe_path::SafePath;
use crate::sys::{descriptors, reason};
use nix::fcntl::OFlag;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

const DEFAULT_BYTES: u64 = 1600;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub fn tail(session: &mut Session, arguments: &[&str]) -> Result<(), String> {
    let option = arguments.first().and_then(|it| it.strip_prefix('-'));
    let bytes = option.filter(|it| *it != "f").map_or(Ok(DEFAULT_BYTES), str::parse);
    let (name, stream) = match arguments[usize::from(option.is_some())..] {
        [name] => (name, "stdout"),
        [name, stream] => (name, stream),
        _ => ("", ""),
    };
    let (Ok(bytes), Ok(stream)) = (bytes, values::stream(stream.as_bytes())) else {
        session.fail(FAILED, "Error: tail takes [-f|-BYTES] NAME [stdout|stderr]");
        return Ok(());
    };
    let Some(program) = session
        .programs
        .iter()
        .find(|it| it.name == name || format!("{}:{}", it.group, it.name) == name)
    else {
        session.fail(FAILED, &format!("{name}: ERROR (no such process name)"));
        return Ok(());
    };
    let request = Request::Query(Query::Tail { name: program.name.clone(), stream });
    let mut shown = None;
    loop {
        // A file that has shrunk was rotated, and is shown from its start.
        let start =
            |end: u64| shown.map_or(end.saturating_sub(bytes), |it| if it <= end { it } else { 0 });
        let Reply::Tail(tail) = session.server.ask(request.clone())? else {
            return Err(UNEXPECTED.into());
        };
        let found = match tail {
            Tail::File(path) => read_from(path.as_ref(), start).ok(),
            Tail::Recent { bytes: recent, total: end } => Some((
                recent[recent.len().saturating_sub((end - start(end)) as usize)..].into(),
                end,
            )),
            Tail::Nowhere => None,
        };
        match found {
            Some((text, end)) => {
                descriptors::print(&String::from_utf8_lossy(&text)).map_err(reason)?;
                shown = Some(end);
            }
            None if shown.is_some() => shown = Some(0),
            None => {
                session.fail(FAILED, &format!("{name}: ERROR (no log file)"));
                return Ok(());
            }
        }
        if option != Some("f") {
            say("");
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

/// What the file holds from `start`, which is given its size, and that size.
fn read_from(path: &Path, start: impl Fn(u64) -> u64) -> io::Result<(Vec<u8>, u64)> {
    let (mut file, mut text) = (SafePath::find(path, true)?.open(OFlag::O_RDONLY)?, Vec::new());
    let end = file.seek(SeekFrom::End(0))?;
    let start = file.seek(SeekFrom::Start(start(end)))?;
    file.take(end - start).read_to_end(&mut text).map(|_| (text, end))
}
