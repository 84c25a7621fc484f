//! The options that shape the log. They are read first, so that later errors obey them.

use super::options::{LOG_FORMAT, QUIET, VERBOSE};
use super::typed::{LOG_FILTER, Typed};
use crate::config::values;
use crate::config::values::Parsed;
use crate::config::{LogFormat, LogSettings};
use log::LevelFilter;

fn parse_format(text: &[u8]) -> Parsed<LogFormat> {
    match values::keyword(text).as_str() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("neither text nor json"),
    }
}

pub fn format(typed: &Typed) -> Result<LogFormat, String> {
    Ok(typed
        .one(&LOG_FORMAT, parse_format)?
        .unwrap_or(LogFormat::Text))
}

/// For when the flags themselves cannot be read.
pub fn format_by_variable() -> Option<LogFormat> {
    parse_format(std::env::var_os(LOG_FORMAT.variable()?)?.as_encoded_bytes()).ok()
}

pub fn settings(typed: &Typed) -> Result<LogSettings, String> {
    let by_flag = typed.has_flag(&VERBOSE) || typed.has_flag(&QUIET);
    let verbosity = match typed.one(&VERBOSE, count)? {
        _ if typed.is_on(&QUIET)? && (typed.has_flag(&QUIET) || !by_flag) => -1,
        Some(count) => count,
        None => peers_verbosity(typed),
    };
    let level = match verbosity {
        ..0 => LevelFilter::Error,
        0 => LevelFilter::Info,
        1 => LevelFilter::Debug,
        2.. => LevelFilter::Trace,
    };
    let filter = typed.variable(LOG_FILTER).filter(|_| !by_flag);
    let filter = filter.map(|text| String::from_utf8_lossy(values::trim(text)).into_owned());
    if let Some(filter) = &filter {
        // env_logger would complain with `eprintln!`, which can block or panic.
        env_filter::Builder::new().try_parse(filter).map_err(|_| {
            format!("bad value for {LOG_FILTER}: not a filter; try {LOG_FILTER}=debug")
        })?;
    }
    Ok(LogSettings {
        format: format(typed)?,
        level,
        filter,
    })
}

fn count(text: &[u8]) -> Parsed<i32> {
    let number = values::exit_code(text).map(i32::from);
    number
        .or(values::switch(text).map(i32::from))
        .or(Err("not a count"))
}

/// tini's usual level is 1.
fn peers_verbosity(typed: &Typed) -> i32 {
    let read = |name: &str| count(typed.variable(name)?).ok();
    let tini = read("TINI_VERBOSITY").map(|level| level - 1);
    tini.or(read("DUMB_INIT_DEBUG")).unwrap_or(0)
}
