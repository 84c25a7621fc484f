//! Values written for people to read.

use std::ffi::OsString;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A limit as it would be typed: `25s`, `1m 30s`, `500ms`, `none`.
pub struct Limit(pub Option<Duration>);

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Some(limit)) = self else {
            return out.write_str("none");
        };
        let whole_millis = Duration::from_millis(limit.as_millis() as u64);
        humantime::format_duration(whole_millis).fmt(out)
    }
}

/// A measured time, to the millisecond: `1.204s`.
pub struct Seconds(pub Duration);

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(time) = self;
        write!(out, "{}.{:03}s", time.as_secs(), time.subsec_millis())
    }
}

/// Escapes whatever could end a line, steer a terminal or reorder the text around it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unprintable(letter) {
            let _ = write!(safe, "{}", letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

pub fn is_unprintable(letter: char) -> bool {
    let breaks_or_reorders = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    breaks_or_reorders || letter.is_control() || is_invisible(letter)
}

/// Cuts `text` to at most `bytes` bytes, and marks the cut.
pub fn shorten(text: &mut String, bytes: usize) {
    const MARK: &str = "...";
    if text.len() <= bytes {
        return;
    }
    let mut end = bytes.saturating_sub(MARK.len());
    while !text.is_char_boundary(end) {
        end -= 1;
    }
    text.truncate(end);
    text.push_str(MARK);
}

/// The program that `argv` runs. By mistake the first word may be a whole command line or
/// `NAME=value`, so it is cut where a secret could begin.
pub fn program_name(argv: &[OsString]) -> String {
    let program = argv.first().map(|word| word.to_string_lossy());
    up_to_value(&program.unwrap_or_default())
}

/// A path from a services file. A variable may hold a secret, so a path that has one is not shown.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FilePath {
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    pub has_variable: bool,
}

/// serde refuses a path that is not UTF-8, but takes any `OsString`.
pub mod path_as_bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_variable {
            out.write_str("(from a variable)")
        } else {
            write!(out, "\"{}\"", path_name(&self.path))
        }
    }
}

/// Cuts `word` after its first `=` or white space, where a secret could begin.
pub fn up_to_value(word: &str) -> String {
    up_to(word, |letter| letter == '=' || letter.is_whitespace())
}

/// A path for a message, cut short if a URL or a file's contents were given by mistake.
pub fn path_name(path: &Path) -> String {
    up_to(&path.to_string_lossy(), |letter| letter == '\n')
}

/// Cuts `word` after the first letter that `ends_name` accepts, or after a URL's `://`, and marks
/// the cut.
fn up_to(word: &str, ends_name: impl Fn(char) -> bool) -> String {
    let mut name = word.split_inclusive(ends_name).next().unwrap_or_default();
    if let Some(scheme_end) = name.find("://") {
        name = &name[..scheme_end + "://".len()];
    }
    let mark = if name.len() < word.len() { "..." } else { "" };
    format!("{name}{mark}")
}

pub fn cannot_run(argv: &[OsString], cause: &str) -> String {
    let hint = argv.first().map_or("", |word| invisible_hint(word.as_encoded_bytes()));
    format!("cannot run \"{}\": {cause}{hint}", program_name(argv))
}

/// A hint to append to an error if `typed` holds an invisible character, as text pasted from a web
/// page often does.
pub fn invisible_hint(typed: &[u8]) -> &'static str {
    match String::from_utf8_lossy(typed).chars().find(|&letter| is_invisible(letter)) {
        Some('\u{a0}' | '\u{2007}' | '\u{202f}') => "; it holds a no-break space, so retype it",
        Some(_) => "; it holds an invisible character, so retype it",
        None => "",
    }
}

fn is_invisible(letter: char) -> bool {
    (letter.is_whitespace() && !letter.is_ascii())
        || matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}')
}

pub fn cannot_use(option: &str, path: &Path, cause: &str) -> String {
    format!("cannot use {option} {}: {cause}", path_name(path))
}

/// Turns a stream of bytes into text, although a letter may be split between two pieces.
#[derive(Default)]
pub struct Utf8Decoder {
    unfinished: Vec<u8>,
}

impl Utf8Decoder {
    pub fn decode(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(piece);

        let invalid_tail = match bytes.utf8_chunks().last() {
            Some(chunk) => chunk.invalid(),
            None => &[],
        };
        // An error with no length means that the input ended in the middle of a letter.
        let is_unfinished =
            str::from_utf8(invalid_tail).is_err_and(|error| error.error_len().is_none());
        if is_unfinished {
            self.unfinished = bytes.split_off(bytes.len() - invalid_tail.len());
        }
        String::from_utf8_lossy(&bytes).into()
    }
}
