//! The command line, as clap reads it.

use super::options;
use super::options::Opt;
use clap::ArgMatches;
use clap::error::ErrorKind;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// clap is told only of the options that some word may name. All of them would triple the memory
/// that lameduck keeps.
pub fn parse(arguments: &[&OsStr]) -> Result<ArgMatches, ErrorKind> {
    // After an option, `--` can be its value.
    let ends_options = |pair: &[&OsStr]| pair[1] == "--" && !pair[0].as_bytes().starts_with(b"-");
    let end = arguments.windows(2).position(ends_options);
    let words = &arguments[..end.unwrap_or(arguments.len())];
    let is_named = |option: &Opt| words.iter().any(|word| names(word.as_bytes(), option));
    options::definition(&is_named)
        .try_get_matches_from_mut(arguments)
        .map_err(|error| error.kind())
}

fn names(word: &[u8], option: &Opt) -> bool {
    match word {
        [b'-', b'-', rest @ ..] => rest.starts_with(option.long.as_bytes()),
        [b'-', letters @ ..] => option.short.is_some_and(|it| letters.contains(&(it as u8))),
        _ => false,
    }
}
