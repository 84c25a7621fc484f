//! clap's errors in one line each. clap's own text repeats the value, which may be a secret.

use super::args::{definition, value_name};
use crate::types::{invisible_hint, up_to_value};
use clap::Arg;
use clap::error::{ContextKind, Error, ErrorKind};
use std::error::Error as _;
use std::ffi::OsStr;

/// A good value for `arg`.
pub fn example(arg: &Arg) -> &'static str {
    match value_name(arg) {
        Some("DURATION") if arg.get_id() == "ready_interval" => "2s",
        Some("DURATION" | "DURATION|none") => "30s",
        Some("SIGNAL") => "TERM",
        Some("SIGNAL,...|none") => "TERM,INT",
        Some("FROM:TO") => "TERM:QUIT",
        Some("NAME:SIGNAL") => "nginx:HUP",
        Some("NAME") => "worker",
        Some("CHECK") => "tcp:8080",
        Some("COMMAND") => "\"deregister --now\"",
        Some("[IP]:PORT") => ":8081",
        Some("PORT") => "8080",
        Some("USER[:GROUP]") => "65534:65534",
        Some("FILE") => "/etc/lameduck.toml",
        Some("PATH") if arg.get_id() == "report" => "/tmp/report.json",
        Some("PATH") => "/tmp/ready",
        Some("CODE") => "143",
        Some("force|ignore") => "ignore",
        Some("text|json") => "json",
        Some(_) | None => "1",
    }
}

pub fn of_flag(error: &Error, argv: &[&OsStr]) -> String {
    if let Some(long) = long_with_one_dash(argv) {
        return format!("unknown option '-{long}'; did you mean --{long}?");
    }
    if error.kind() == ErrorKind::UnknownArgument {
        return unknown_option(error);
    }
    let Some(arg) = offender(error) else {
        return unknown_option(error);
    };

    let flag = arg.get_long().unwrap_or_default();
    let example = example(&arg);
    match error.kind() {
        ErrorKind::TooManyValues => format!("--{flag} takes no value"),
        ErrorKind::ValueValidation => {
            format!("bad value for --{flag}: {}; try --{flag} {example}", cause(error))
        }
        _ => format!("--{flag} needs a value; try --{flag} {example}"),
    }
}

fn context(error: &Error, kind: ContextKind) -> String {
    error.get(kind).map(ToString::to_string).unwrap_or_default()
}

/// The option that the error starts with, which clap writes as `--grace <DURATION>`.
pub(super) fn offender(error: &Error) -> Option<Arg> {
    let written = context(error, ContextKind::InvalidArg);
    let long = written.strip_prefix("--")?.split([' ', '.']).next();
    definition().get_arguments().find(|arg| arg.get_long() == long).cloned()
}

pub(super) fn cause(error: &Error) -> String {
    let value = context(error, ContextKind::InvalidValue);
    match error.source() {
        Some(why) if !value.starts_with("--") => {
            format!("{why}{}", invisible_hint(value.as_bytes()))
        }
        _ => "it is missing".into(),
    }
}

/// clap reads `-grace` as a cluster of short options, and fails somewhere inside it.
fn long_with_one_dash(argv: &[&OsStr]) -> Option<String> {
    let definition = definition();
    let (index, long) = argv.iter().enumerate().skip(1).find_map(|(index, word)| {
        let name = word.to_str()?.strip_prefix('-')?.split('=').next();
        let mut longs = definition.get_arguments().filter_map(Arg::get_long);
        Some((index, String::from(longs.find(|&long| Some(long) == name)?)))
    })?;

    // The word is at fault only if all is well before it, and the command has not begun.
    let before = definition.try_get_matches_from(&argv[..index]).ok()?;
    if before.contains_id("command") || argv[index - 1] == "--" {
        return None;
    }
    Some(long)
}

fn unknown_option(error: &Error) -> String {
    let typed = context(error, ContextKind::InvalidArg);
    // By spelling alone, clap takes --timeout for --hook-timeout. Here the most used option wins.
    let suffix = format!("-{}", typed.trim_start_matches('-'));
    let longer = definition()
        .get_arguments()
        .filter_map(Arg::get_long)
        .find(|long| long.ends_with(&suffix))
        .map(|long| format!("--{long}"));
    let similar = longer.unwrap_or_else(|| context(error, ContextKind::SuggestedArg));
    let advice = match invisible_hint(typed.as_bytes()) {
        "" if offender(error).is_some() => "; an option and its value are two words".into(),
        "" if similar.is_empty() => "; see lameduck --help".into(),
        "" => format!("; did you mean {similar}?"),
        hint => String::from(hint),
    };
    format!("unknown option '{}'{advice}", up_to_value(&typed))
}
