//! Why a command line is refused, and what may have been meant.

use super::flags::parse;
use super::options;
use super::options::{Opt, Takes};
use crate::types::text::{invisible_hint, up_to_value};
use clap::error::ErrorKind;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// A long option with one dash would pass for a cluster of letters.
pub fn check_dashes(word: &OsStr) -> Result<(), String> {
    let name = word.as_bytes().split(|&byte| byte == b'=').next();
    let long = name.and_then(|name| name.strip_prefix(b"-"));
    match options::all().find(|option| long == Some(option.long.as_bytes())) {
        Some(option) => Err(format!(
            "unknown option '-{0}'; did you mean --{0}?",
            option.long
        )),
        None => Ok(()),
    }
}

/// In words of its own, since clap's would repeat a value.
pub fn of(arguments: &[&OsStr], kind: ErrorKind) -> String {
    let good = (1..arguments.len()).rfind(|&count| parse(&arguments[..count]).is_ok());
    let word = good.map_or("".into(), |count| arguments[count].to_string_lossy());
    let named = word.split('=').next().unwrap_or_default();
    let long = named
        .trim_start_matches('-')
        .split(' ')
        .next()
        .unwrap_or_default();
    let is_short = |option: &Opt| {
        !named.starts_with("--") && option.short.is_some_and(|it| named.ends_with(it))
    };
    let known = options::all().find(|option| option.long == long || is_short(option));
    match known.filter(|_| kind != ErrorKind::UnknownArgument) {
        Some(option) if matches!(option.takes, Takes::One(..) | Takes::Many(..)) => {
            return format!(
                "--{0} needs a value; try --{0} {1}",
                option.long,
                option.example()
            );
        }
        Some(option) => return format!("--{} takes no value", option.long),
        None => {}
    }
    // By spelling alone, --timeout is closest to --hook-timeout.
    let longer = options::all().find(|option| option.long.ends_with(&format!("-{long}")));
    // One slip leaves the start and the end as they were.
    let likeness = |option: &&Opt| {
        let (typed, meant) = (long.bytes(), option.long.bytes());
        let start = typed
            .clone()
            .zip(meant.clone())
            .take_while(|it| it.0 == it.1)
            .count();
        start
            + typed
                .rev()
                .zip(meant.rev())
                .take_while(|it| it.0 == it.1)
                .count()
    };
    let closest = options::all()
        .max_by_key(likeness)
        .filter(|it| 2 * likeness(it) > long.len().max(4));
    let advice = match (invisible_hint(named.as_bytes()), longer.or(closest)) {
        ("", _) if known.is_some() && named.contains(' ') => {
            "; an option and its value are two words".into()
        }
        ("", Some(similar)) => format!("; did you mean --{}?", similar.long),
        ("", None) => "; see lameduck --help".into(),
        (hidden, _) => String::from(hidden),
    };
    // In a cluster of letters, the rest may be a value.
    let is_known = |letter: char| options::all().any(|it| it.short == Some(letter));
    let letter = long
        .chars()
        .find(|&it| !is_known(it))
        .filter(|_| !named.starts_with("--"));
    let shown = letter.map_or(up_to_value(&word), |letter| format!("-{letter}"));
    format!("unknown option '{shown}'{advice}")
}
