//! Reading a service's `env-file`.

use super::reason;
use super::safe_path::SafePath;
use crate::types::FilePath;
use nix::fcntl::OFlag;
use std::io::{self, Read};

const MAX_SIZE: u64 = 1 << 20;

/// It is read as lameduck's user for a service that may be another, so the rules for links hold.
/// An error names a line only by its number, since the line may hold a secret.
pub fn read(file: &FilePath) -> Result<Vec<(String, String)>, String> {
    let text = read_text(file).map_err(|error| format!("env-file {file}: {}", reason(error)))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let text = hide_dollars(&text);
    let bad_line = |line: &str| {
        let number = text.find(line.trim()).map_or(0, |at| text[..at].matches('\n').count()) + 1;
        format!("env-file {file}, line {number}: not NAME=value; put a value with spaces in quotes")
    };
    let variables = dotenvy::from_read_iter(text.as_bytes()).map(|item| match item {
        Err(dotenvy::Error::LineParse(line, _)) => Err(bad_line(&line)),
        item => item
            .map(|(name, value)| (name, value.replace('\0', "$")))
            .map_err(|_| format!("env-file {file} cannot be read")),
    });
    variables.collect()
}

/// dotenvy would take the `$` in a password for a variable, and cuts `$MY_NAME` at the underscore.
/// So a NUL, which the file cannot hold, stands in for each `$` but those of `${NAME}` and `\$`.
fn hide_dollars(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut hidden = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let name = piece.strip_prefix('{').and_then(|it| it.split_once('}')).map_or("", |it| it.0);
        let is_name =
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        hidden.push(if is_name || hidden.ends_with('\\') { '$' } else { '\0' });
        hidden += piece;
    }
    hidden
}

fn read_text(file: &FilePath) -> io::Result<String> {
    let text = io::read_to_string(
        SafePath::find(&file.path, true)?.open(OFlag::O_RDONLY)?.take(MAX_SIZE + 1),
    )?;
    match text.len() as u64 {
        ..=MAX_SIZE if !text.contains('\0') => Ok(text),
        ..=MAX_SIZE => Err(io::Error::other("it holds a NUL character")),
        _ => Err(io::Error::other("it is larger than 1 MiB")),
    }
}
