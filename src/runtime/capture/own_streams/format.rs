//! How a service's line appears in lameduck's output: unchanged, behind a prefix, or as JSON.

use super::batch::Batch;
use crate::output::{json_line, logger, short_name};
use crate::runtime::capture::MAX_UNFINISHED_LINE;
use crate::sys::streams::{self, MAX_LINE, Stream};

/// Cyan, yellow, green, magenta and blue. Red would look like an error.
const COLOURS: [u8; 5] = [36, 33, 32, 35, 34];

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    Plain,
    Prefixed(String),
    /// Holds the JSON fields that all of the stream's lines have.
    Json(String),
}

impl Format {
    /// `colour` is any number that identifies the service, or `None` for no colour.
    pub fn prefixed(name: &str, width: usize, colour: Option<usize>) -> Self {
        let prefix = format!("{:width$} |", short_name(name));
        Self::Prefixed(match colour {
            Some(number) => format!("\x1b[{}m{prefix}\x1b[0m ", COLOURS[number % COLOURS.len()]),
            None => prefix + " ",
        })
    }

    pub fn json(name: &str, stream: Stream) -> Self {
        let stream = stream.name();
        Self::Json(format!(r#""service":{},"stream":"{stream}""#, json_line(&short_name(name))))
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    /// Adds the whole lines of `text`, or with `is_last` all of it. Returns what is left.
    pub fn add<'t>(&self, text: &'t [u8], is_last: bool, batch: &mut Batch) -> &'t [u8] {
        match self {
            Self::Plain => add_plain(text, is_last, batch),
            Self::Prefixed(prefix) => {
                split(text, MAX_LINE - prefix.len() - 1, is_last, |line, end| {
                    batch.push(prefix.as_bytes()).push(line);
                    if end != End::Newline {
                        batch.push(b"\n");
                    }
                    batch.end_line(line.len());
                })
            }
            Self::Json(fields) => {
                let head = format!(r#"{{"time":"{}",{fields},"message":"#, logger::timestamp());
                split(text, MAX_LINE - head.len() - 32, is_last, |line, end| {
                    add_json(&head, line, end, batch)
                })
            }
        }
    }
}

/// Lines go into the batch in pieces that a pipe takes whole, which saves finding each line's end.
fn add_plain<'t>(text: &'t [u8], is_last: bool, batch: &mut Batch) -> &'t [u8] {
    let finished = memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1);
    let takes_all = is_last || text.len() - finished >= MAX_UNFINISHED_LINE;
    let (mut lines, unfinished) = text.split_at(if takes_all { text.len() } else { finished });
    while !lines.is_empty() {
        let piece = streams::first_lines(lines);
        batch.push(piece).end_line(piece.len());
        lines = &lines[piece.len()..];
    }
    unfinished
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The line's last byte is its newline.
    Newline,
    /// The line is too long, and goes on in the next one.
    Split,
    /// The line has no newline, and nothing more will come.
    Last,
}

/// A line of more than `room` bytes would not go through a pipe in one piece, and is split.
#[inline(always)]
fn split(text: &[u8], room: usize, is_last: bool, mut each: impl FnMut(&[u8], End)) -> &[u8] {
    let mut start = 0;
    let mut newlines = memchr::memchr_iter(b'\n', text);
    loop {
        let newline = newlines.next();
        while newline.unwrap_or(text.len()) - start > room {
            let length = char_start(&text[start..], room);
            each(&text[start..][..length], End::Split);
            start += length;
        }
        let Some(newline) = newline else {
            break;
        };
        each(&text[start..=newline], End::Newline);
        start = newline + 1;
    }
    if is_last && start < text.len() {
        each(&text[start..], End::Last);
        return &[];
    }
    &text[start..]
}

/// `at`, or the start of the UTF-8 character that it is in.
fn char_start(text: &[u8], at: usize) -> usize {
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    (at - 3..=at).rfind(|&index| !is_continuation(text[index])).unwrap_or(at)
}

fn add_json(head: &str, line: &[u8], end: End, batch: &mut Batch) {
    let text = if end == End::Newline { &line[..line.len() - 1] } else { line };
    let tail: &[u8] = if end == End::Split { b",\"partial\":true}\n" } else { b"}\n" };

    let needs_no_escape = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if text.iter().all(needs_no_escape) {
        batch.push(head.as_bytes()).push(b"\"").push(text).push(b"\"").push(tail);
        batch.end_line(line.len());
        return;
    }

    let message = json_line(&String::from_utf8_lossy(text));
    if head.len() + message.len() + tail.len() <= MAX_LINE {
        batch.push(head.as_bytes()).push(message.as_bytes()).push(tail);
        batch.end_line(line.len());
        return;
    }

    // Escapes have made the line too long.
    let (first, second) = line.split_at(char_start(line, line.len() / 2));
    add_json(head, first, End::Split, batch);
    add_json(head, second, end, batch);
}
