//! Reading a service's `env-file`s, by the rules that Docker Compose documents.

mod fault;
mod lines;
mod value;
mod variables;

use super::reason;
use super::safe_path::SafePath;
use crate::types::FilePath;
use fault::{Fault, LineFault};
use nix::fcntl::OFlag;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Read};
use variables::Variables;

const MAX_FILE_SIZE: usize = 1 << 20;

/// A later file sees the variables of an earlier one, and beats them.
pub fn read(files: &[FilePath]) -> Result<HashMap<String, OsString>, String> {
    if files.is_empty() {
        return Ok(HashMap::new());
    }
    let mut variables = Variables::new(std::env::vars_os().collect(), longest_variable());
    for file in files {
        let bytes =
            read_bytes(file).map_err(|error| format!("env-file {file}: {}", reason(error)))?;
        let describe = |LineFault { line, fault }| format!("env-file {file}, line {line}: {fault}");
        let text = decode(&bytes).map_err(describe)?;
        lines::read(&text, &mut variables).map_err(describe)?;
    }
    Ok(variables.into_assigned())
}

/// The length of the longest `NAME=value` that the kernel passes to a program.
fn longest_variable() -> usize {
    // SAFETY: no memory is involved.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    32 * usize::try_from(page_size).unwrap_or(4096) - 1
}

/// The file is read as lameduck's user, but the service may run as another user. So [`SafePath`]
/// refuses links that another user controls.
fn read_bytes(file: &FilePath) -> io::Result<Vec<u8>> {
    let opened = SafePath::find(&file.path, true)?.open(OFlag::O_RDONLY)?;
    let mut bytes = Vec::new();
    opened.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// The text, with every line ending as a newline.
fn decode(bytes: &[u8]) -> Result<String, LineFault> {
    let Some(chunk) = bytes.utf8_chunks().next() else {
        return Ok(String::new());
    };
    let text = chunk.valid().replace("\r\n", "\n").replace('\r', "\n");
    if let Some(offset) = text.find('\0') {
        return Err(Fault::Nul.after(&text[..offset]));
    }
    if !chunk.invalid().is_empty() {
        return Err(Fault::NotUtf8.after(&text));
    }
    Ok(text)
}
