//! `--logs`: from chunks of output to lines with times.

use super::json_line;
use crate::control::logs::{Chunk, Logs, NotKept, ServiceLog};
use crate::sys::streams::Stream;
use crate::types::printable;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// A line that is longer is shown in parts.
const MAX_UNFINISHED: usize = 64 << 10;

pub struct Line {
    time: SystemTime,
    service: String,
    pub text: String,
}

/// Puts lines together, over as many replies as they take.
#[derive(Default)]
pub struct Lines {
    unfinished: BTreeMap<Origin, Unfinished>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Origin {
    service: String,
    stream: Stream,
}

struct Unfinished {
    time: SystemTime,
    bytes: Vec<u8>,
    /// The last reply has added to the line.
    is_growing: bool,
}

impl Lines {
    /// Returns the lines that are now whole, or have stopped growing, oldest first.
    pub fn add(&mut self, logs: &Logs) -> Vec<Line> {
        let mut chunks: Vec<(&ServiceLog, &Chunk)> = Vec::new();
        for service in &logs.services {
            chunks.extend(service.chunks.iter().map(|chunk| (service, chunk)));
        }
        chunks.sort_by_key(|(_, chunk)| chunk.cursor);

        let mut lines = Vec::new();
        for (service, chunk) in chunks {
            let origin = Origin { service: service.name.clone(), stream: chunk.stream };
            self.add_chunk(origin, chunk, &mut lines);
        }

        for (origin, mut start) in std::mem::take(&mut self.unfinished) {
            if start.is_growing && start.bytes.len() < MAX_UNFINISHED {
                start.is_growing = false;
                self.unfinished.insert(origin, start);
            } else {
                lines.push(Line::new(&origin, &start));
            }
        }
        lines.sort_by_key(|line| line.time);
        lines
    }

    /// All the lines of one reply, finished or not.
    pub fn of(logs: &Logs) -> Vec<Line> {
        let mut assembler = Self::default();
        let mut lines = assembler.add(logs);
        lines.extend(assembler.unfinished());
        lines
    }

    pub fn unfinished(&self) -> Vec<Line> {
        self.unfinished.iter().map(|(origin, start)| Line::new(origin, start)).collect()
    }

    fn add_chunk(&mut self, origin: Origin, chunk: &Chunk, lines: &mut Vec<Line>) {
        let begin =
            |bytes: &[u8]| Unfinished { time: chunk.time, bytes: bytes.into(), is_growing: true };
        let mut start = self.unfinished.remove(&origin);
        if chunk.follows_gap {
            if let Some(before_gap) = &start {
                lines.push(Line::new(&origin, before_gap));
            }
            start = Some(begin(b"[...]"));
        }

        for piece in chunk.bytes.split_inclusive(|&byte| byte == b'\n') {
            let mut line = start.take().unwrap_or_else(|| begin(b""));
            line.bytes.extend(piece);
            line.is_growing = true;
            if piece.ends_with(b"\n") {
                lines.push(Line::new(&origin, &line));
            } else {
                start = Some(line);
            }
        }

        if let Some(start) = start {
            self.unfinished.insert(origin, start);
        }
    }
}

impl Line {
    fn new(origin: &Origin, from: &Unfinished) -> Self {
        let text = String::from_utf8_lossy(&from.bytes).trim_end_matches(['\r', '\n']).into();
        Self { time: from.time, service: origin.service.clone(), text }
    }

    fn time(&self) -> String {
        humantime::format_rfc3339_millis(self.time.max(SystemTime::UNIX_EPOCH)).to_string()
    }

    /// Tabs stay, since tracebacks are indented with them.
    fn shown_text(&self) -> String {
        Vec::from_iter(self.text.split('\t').map(printable)).join("\t")
    }
}

pub fn text(lines: &[Line], logs: &Logs, as_json: bool) -> String {
    let name_widths = logs.services.iter().map(|service| printable(&service.name).chars().count());
    let width = name_widths.max().unwrap_or(0).min(32);
    let show = |line: &Line| {
        if as_json {
            let fields =
                json!({ "time": line.time(), "service": line.service, "message": line.text });
            json_line(&fields) + "\n"
        } else {
            format!("{} {:width$} | {}\n", line.time(), printable(&line.service), line.shown_text())
        }
    };
    lines.iter().map(show).collect()
}

/// One sentence for each service with a stream that lameduck never sees.
pub fn warnings(logs: &Logs) -> Vec<String> {
    let mut warnings = Vec::new();
    if logs.bytes_waiting > 0 {
        warnings.push(format!(
            "the newest lines may be missing: {} bytes are waiting for a reader or a log file",
            logs.bytes_waiting
        ));
    }
    for ServiceLog { name, not_kept, .. } in &logs.services {
        let mut warn = |streams: &str, why: NotKept| {
            warnings.push(format!(
                "the {streams} of \"{name}\" cannot be shown: {}",
                why_not_kept(why)
            ));
        };
        match *not_kept {
            [Some(output), Some(errors)] if output == errors => warn("output and errors", output),
            [output, errors] => {
                if let Some(why) = output {
                    warn("output", why);
                }
                if let Some(why) = errors {
                    warn("errors", why);
                }
            }
        }
    }
    warnings
}

fn why_not_kept(why: NotKept) -> &'static str {
    match why {
        NotKept::Discarded => "the stream is discarded",
        NotKept::Terminal => "the stream is a terminal",
        NotKept::Inherited => "the stream is lameduck's own, so see the container's log",
        NotKept::Protocol => "a listener answers its events there",
    }
}
